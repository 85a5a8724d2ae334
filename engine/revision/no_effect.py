"""Warnings of what a revision leaves out, where a person may expect it to count."""

from collections.abc import Iterator

from engine.journal.state import RunState
from engine.preflight.prepare import Prepared
from engine.revision.parent_run import ParentRun
from engine.revision.request import Request
from engine.text import listing
from missions import Mission


def without_effect(parent: ParentRun, request: Request, prepared: Prepared) -> Iterator[str]:
    state, old, new = parent.state, parent.source.mission, prepared.mission
    if state.ended is None and any(t.last and t.last.awaits_worker for t in state.tasks.values()):
        yield (
            "The parent's engine died, so the files that a worker had not handed in are left out. "
            f"To save them: engine resume {parent.folder.path}"
        )
    if names := _merged_but_reworded(state, old, new):
        yield (
            f"No worker gets the new wording for {listing(names)}, since merged tasks are not "
            'redone. To ask for a change: engine revise DIR "TEXT"'
        )
    kept = [each for each in state.started.launch.models if each in prepared.options.models]
    if kept and request.mission:
        yield (
            f"The parent's --model still goes before the mission's models: {listing(kept)}. "
            "To change that, give --model again."
        )


def _merged_but_reworded(state: RunState, old: Mission, new: Mission) -> list[str]:
    def prompt(mission: Mission, name: str) -> str:
        return next((task.prompt for task in mission.tasks if task.id == name), mission.goal)

    names = (task.outline.group or task.id for task in state.listed_tasks if task.merged)
    return [name for name in dict.fromkeys(names) if prompt(old, name) != prompt(new, name)]
