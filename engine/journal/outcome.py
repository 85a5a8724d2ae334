"""What the evidence adds up to. Nothing but `proves` can make a pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

import attrs

from engine.journal.failures import Code, Status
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


@attrs.frozen
class Conclusion:
    """How a run stands. A pass has no code, and nor has a failure of an old journal."""

    status: Status
    code: Code | None = None
    reason: str = ""


def conclusion(state: RunState) -> Conclusion:
    """Return the gravest thing that keeps the run from passing, or else its pass."""
    setbacks = [*_halt(state), *_task_setbacks(state), *_final_gate_setback(state)]
    if setbacks:
        return min(setbacks, key=lambda setback: _GRAVEST_FIRST.index(setback.status))
    if head_is_proven(state):
        return Conclusion("passed")
    reason = "the final commit has not been through the whole gate"
    return Conclusion("unverified", "not_gated", reason)


def conclude(state: RunState) -> tuple[Status, str]:
    """The run's status, and the reason for it."""
    concluded = conclusion(state)
    return concluded.status, concluded.reason


def _halt(state: RunState) -> Iterator[Conclusion]:
    if state.halted:
        yield Conclusion(state.halted.status, state.halted.code, state.halted.reason)


def _task_setbacks(state: RunState) -> Iterator[Conclusion]:
    """Yield one for each status among the obstacles, with the first such task's reason."""
    by_status: dict[Status, list[TaskState]] = defaultdict(list)
    for status, task in obstacles(state):
        by_status[status].append(task)
    for status, tasks in by_status.items():
        # A skipped task only repeats the trouble of another, so name that one if we can.
        named = [task for task in tasks if task.status != "skipped"] or tasks
        reason = named[0].reason
        if len(state.tasks) > 1:
            reason = f"{listing([task.id for task in named], 3)}: {reason}"
        yield Conclusion(status, named[0].code, reason)


def _final_gate_setback(state: RunState) -> Iterator[Conclusion]:
    final = state.final
    if final is None or state.has_repair:  # a repair's own status stands for the final gate's
        return
    if final.commit == state.head and final.status != "passed":
        yield Conclusion(final.status, final.code, f"the whole change: {final.reason}")


def is_done(state: RunState) -> bool:
    """Whether it has passed, with no optional task left to try."""
    waiting = any(task.status in ("pending", "running") for task in state.tasks.values())
    return not waiting and conclusion(state).status == "passed"


def _standing(task: TaskState) -> Status:
    match task.status:
        case "skipped":
            return task.because or "failed"
        case "pending" | "running" | "passed":
            return "unverified"
        case status:
            return status
