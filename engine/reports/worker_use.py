"""What each worker model did in one run, and what it cost."""

from collections import defaultdict

import attrs

from engine.journal.state import RunState
from workers import Usage


@attrs.define
class WorkerUse:
    tasks: int = 0  # that it passed or failed, or that went on to another model
    passed: int = 0
    usage: Usage = attrs.Factory(Usage)


def use_by_worker(state: RunState) -> dict[str, WorkerUse]:
    """Return it by model, or by backend for a worker that names no model.

    A task that a revision took over has no session, so it counts only in the run that did it.
    """
    starts = {name: each.started for name, each in state.sessions.items()}
    models = {name: s.model or s.backend for name, s in starts.items() if s.role == "worker"}
    uses = {model: WorkerUse() for model in models.values()}
    for (session, _), usage in state.spend.items():
        if session in models:
            uses[models[session]].usage += usage

    by_task: dict[str, list[str]] = defaultdict(list)
    for session, model in models.items():
        by_task[starts[session].task or ""].append(model)
    for name, task in state.tasks.items():
        for model in set(by_task[name]):
            is_last = model == by_task[name][-1]
            uses[model].tasks += not is_last or task.status in ("passed", "failed")
            uses[model].passed += is_last and task.status == "passed"
    return uses
