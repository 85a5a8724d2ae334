"""Which commits hold a run's work, whether or not it passed."""

import attrs

from engine.journal.state import Round, RunState, TaskState
from engine.reports.selection import Selection
from engine.text import listing, one_line


@attrs.frozen
class Work:
    old: str
    new: str
    title: str


def work_of(state: RunState, selection: Selection) -> list[Work]:
    """Unless a part is selected: the delivery, then the last work of each task that it lacks."""
    everything = selection == Selection()
    found = []
    if everything and state.delivered:
        passed = listing([task.id for task in state.tasks.values() if task.merged])
        found.append(Work(state.started.base, state.head, f"passed: {passed}"))
    for task in state.tasks.values():
        rounds = [each for each in task.rounds if selection.holds(task.id, each.attempt)]
        saved = next((each for each in reversed(rounds) if each.commit), None)
        if saved and saved.commit and not (everything and task.merged):
            found.append(Work(saved.onto, saved.commit, _title(task, saved)))
    return found


def _title(task: TaskState, saved: Round) -> str:
    status, reason = task.standing, task.reason
    if saved.ended and (saved.ended.status == "failed" or saved is not task.last):
        status, reason = saved.ended.status, saved.ended.reason
    masked = " (its secrets are masked)" if saved.withheld else ""
    why = f": {reason}" if reason else ""
    return one_line(f"{task.id}, attempt {saved.attempt}{masked}, {status}{why}", 300)
