"""A run's status as a heading, and the sentence that goes with it."""

from engine.journal.failures import Code
from engine.journal.grants import change_depends_on
from engine.journal.state import NOTHING_CHANGED, RunState
from engine.reports.evidence import changed_nothing
from engine.text import listing, one_line


def status_title(status: str, code: Code | None) -> str:
    """Return the status for people, who take `budget` to be about money."""
    return "out of time" if (status, code) == ("budget", "time_limit") else status


def headline(state: RunState, *, live: bool) -> str:
    """Return the reason for the run's status. A pass has one only if it must be qualified."""
    if changed_nothing(state):
        return NOTHING_CHANGED
    status, reason = state.standing(live=live)
    paths = change_depends_on(state) if status == "passed" else []
    if not paths:
        return reason
    named = listing([one_line(path, 100) for path in paths], 4)
    caveat = f"the checks pass only because these settings, scripts or data changed: {named}"
    return f"{reason}; {caveat}" if reason else caveat
