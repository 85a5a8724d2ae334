"""What the evidence adds up to. Nothing but `proves` can make a pass."""

from collections.abc import Iterable

from engine.journal.failures import Status
from engine.journal.state import REPAIR, Evidence, RunState, TaskState
from engine.text import listing

EXIT_CODES: dict[Status, int] = {
    "passed": 0,
    "failed": 1,
    "unverified": 3,
    "budget": 4,
    "paused": 5,
    "interrupted": 130,
}
_GRAVEST_FIRST: tuple[Status, ...] = ("interrupted", "failed", "budget", "unverified", "paused")


def proves(
    state: RunState, evidence: Evidence, commit: str, tasks: Iterable[TaskState], *, excuses: bool
) -> bool:
    """Whether this very commit kept the rules, passed every check, and satisfied every judge."""
    checks: list[tuple[str | None, str]] = [(None, name) for name in state.started.checks]
    checks += [(task.id, name) for task in tasks for name in task.outline.checks]
    rules, results = evidence.rules, [evidence.checks.get(key) for key in checks]
    verdicts = [evidence.verdicts.get(judge) for judge in state.started.judges]
    steps = [evidence.steps.get(name) for name in state.started.steps]
    return (
        all(s is not None and s.commit == commit and s.status == "passed" for s in steps)
        and bool(results or verdicts or excuses)
        and (rules is not None and rules.commit == commit and not rules.faults)
        and all(
            r is not None
            and r.commit == commit
            and (r.status == "passed" or (excuses and r.status == "excused" and r.owner is None))
            for r in results
        )
        and all(v is not None and v.commit == commit and v.verdict == "pass" for v in verdicts)
    )


def task_is_proven(state: RunState, task: TaskState) -> bool:
    last = task.last
    return (
        last is not None
        and last.commit is not None
        and proves(state, last.evidence, last.commit, [task], excuses=len(state.tasks) > 1)
    )


def head_is_proven(state: RunState) -> bool:
    """For a sole task, and for `repair`, the task's own gate is the final one."""
    merged = [task for task in state.tasks.values() if task.merged]
    whole = [task for task in merged if len(state.tasks) == 1 or task.id == REPAIR]
    last = whole[0].last if whole else None
    evidence = last.evidence if last else state.whole.get(state.head, Evidence())
    return bool(merged) and proves(state, evidence, state.head, merged, excuses=False)


def obstacles(state: RunState) -> list[tuple[Status, TaskState]]:
    """The tasks that keep the run from passing."""
    any_passed = any(task.merged for task in state.tasks.values())
    return [
        (_standing(task), task)
        for task in state.tasks.values()
        if not task.merged
        if not task.outline.optional or not any_passed or task.status == "paused"
    ]


def conclude(state: RunState) -> tuple[Status, str]:
    """The run's status, and the reason for it."""
    found: dict[Status, list[str]] = {}
    if state.halted:
        found[state.halted.status] = [state.halted.reason]
    blocking = obstacles(state)
    for status in _GRAVEST_FIRST:
        tasks = [task for standing, task in blocking if standing == status]
        if tasks := [task for task in tasks if task.status != "skipped"] or tasks:
            names = "" if len(state.tasks) == 1 else f"{listing([t.id for t in tasks], 3)}: "
            found.setdefault(status, []).append(names + tasks[0].reason)
    # Once there is a repair, its status stands for the final gate's.
    final = None if state.has_repair else state.final
    if final and final.commit == state.head and final.status != "passed":
        found.setdefault(final.status, []).append(f"the whole change: {final.reason}")
    for status in _GRAVEST_FIRST:
        if status in found:
            return status, found[status][0]
    if head_is_proven(state):
        return "passed", ""
    return "unverified", "the final commit has not been through the whole gate"


def is_done(state: RunState) -> bool:
    """Whether it has passed, with no optional task left to try."""
    waiting = any(task.status in ("pending", "running") for task in state.tasks.values())
    return not waiting and conclude(state)[0] == "passed"


def _standing(task: TaskState) -> Status:
    match task.status:
        case "skipped":
            return task.because or "failed"
        case "pending" | "running" | "passed":
            return "unverified"
        case status:
            return status
