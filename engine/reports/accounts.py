"""What each worker says of its own work. It is for people, and no judge may read it."""

from collections.abc import Iterator

from engine.journal.state import RunState
from engine.reports.styled import Line, Row, bold, dim
from engine.text import one_line, printable

UNVERIFIED = "unverified: its own words"

_MOST_TASKS = 4
_MOST_LINES = 8  # of one account
_LONGEST_LINE = 600


def accounts(state: RunState) -> dict[str, str]:
    """Return the account of each task that has one, by the task's id."""
    return {task.id: task.account for task in state.tasks.values() if task.account}


def account_rows(state: RunState) -> Iterator[Row]:
    """Yield the last screen's rows, once the run has ended."""
    found = accounts(state) if state.ended else {}
    for name, account in list(found.items())[:_MOST_TASKS]:
        whose: Line = [bold(one_line(name, 60)), " "] if state.mode == "multi" else []
        yield "worker", [*whose, dim(f"({UNVERIFIED})")]
        lines = [line for line in printable(account).splitlines() if line.strip()]
        if len(lines) > _MOST_LINES:  # Caveats tend to come last.
            lines = [lines[0], "[…]", *lines[2 - _MOST_LINES :]]
        for line in lines:
            yield "", [dim("| "), one_line(line, _LONGEST_LINE)]
    if len(found) > _MOST_TASKS:
        yield "", [dim(f"and {len(found) - _MOST_TASKS} more: engine status --json")]
