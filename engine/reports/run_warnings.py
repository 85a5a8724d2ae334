"""The warnings about a run as a whole, as every report words them."""

from engine.journal.state import NOTHING_CHANGED, RunState
from engine.reports.evidence import changed_nothing
from engine.text import one_line


def other_warnings(state: RunState) -> list[str]:
    """Return the warnings that the headline does not give."""
    said = NOTHING_CHANGED if changed_nothing(state) else None
    return [*merge_warnings(state), *(each for each in state.warnings if each != said)]


def merge_warnings(state: RunState) -> list[str]:
    """Return a warning if the revision's `--merge` brought nothing in."""
    parent = state.started.parent
    if parent is None or parent.contained_ref is None:
        return []
    return [
        f"The change contains {one_line(parent.contained_ref)} already, so nothing was merged. "
        "If your copy of it is out of date, run `git fetch` (`git pull` for a local branch), and "
        "revise again."
    ]
