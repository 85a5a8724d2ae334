"""What the evidence adds up to. Nothing but `proves` can make a pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import attrs

from engine.journal.events import (
    CheckEnded,
    EvidenceFound,
    EvidenceWord,
    GateEvent,
    Outline,
    RulesEnded,
    RunStarted,
    StepEnded,
    Verdict,
)
from engine.journal.failures import Code, Status
from engine.journal.grants import waivers_in
from engine.journal.state import Evidence, RunState, TaskState
from engine.text import listing

EXIT_CODES: dict[Status, int] = {
    "passed": 0,
    "failed": 1,
    "unverified": 3,
    "budget": 4,
    "paused": 5,
    "interrupted": 130,
}
_MOST_REASONS = 3
_GRAVEST_FIRST: tuple[Status, ...] = ("interrupted", "failed", "budget", "unverified", "paused")


def proves(
    state: RunState, evidence: Evidence, commit: str, tasks: Iterable[TaskState], *, excuses: bool
) -> bool:
    """Return whether this very commit passed all that the run requires.

    That is the rules, the checks of the mission and of `tasks`, every judge, every step, the kinds
    of evidence in `require`, and a grant for every waiver.
    `excuses` is for one task among several, which the final gate will judge again: it may be
    excused a check of the mission's, runs no final check, and may have no check or judge.
    """
    all_passed = _all_passed(state, evidence, commit, tasks, excuses=excuses)
    return all_passed and _all_granted(state, evidence)


def _all_passed(
    state: RunState, evidence: Evidence, commit: str, tasks: Iterable[TaskState], *, excuses: bool
) -> bool:
    required = state.started
    owners: list[tuple[str | None, RunStarted | Outline]] = [(None, required)]
    owners += [(task.id, task.outline) for task in tasks]
    check_keys = [
        (owner, name)
        for owner, listed in owners
        for name in listed.checks
        if not (excuses and name in listed.final_checks)
    ]
    has_something_to_pass = bool(check_keys or required.judges)
    if not has_something_to_pass and not excuses:
        return False

    results: list[GateEvent | None] = [evidence.rules]
    results += [evidence.checks.get(key) for key in check_keys]
    results += [evidence.verdicts.get(judge) for judge in required.judges]
    results += [evidence.steps.get(step) for step in required.steps]
    for result in results:
        if result is None or result.commit != commit:
            return False
        if not _is_pass(result, excuses=excuses):
            return False
    return excuses or set(required.require) <= set(evidence_words(evidence, commit))


def _all_granted(state: RunState, evidence: Evidence) -> bool:
    return all(each.granted for each in waivers_in(state, evidence))


def evidence_words(evidence: Evidence, commit: str) -> list[EvidenceWord]:
    """Return the kinds of evidence that the commit has."""
    checks = list(evidence.checks.values())
    verdicts = evidence.verdicts.values()
    results: dict[EvidenceWord, Sequence[GateEvent]] = {
        "checked": checks,
        "fail_to_pass": [evidence.found] if evidence.found else [],
        "holdout": [check for check in checks if check.holdout],
        "judged": [verdict for verdict in verdicts if verdict.role == "validator"],
        "confirmed": [verdict for verdict in verdicts if verdict.role == "confirmer"],
    }
    return [
        word
        for word, each in results.items()
        if each and all(r.commit == commit and _is_pass(r, excuses=False) for r in each)
    ]


def _is_pass(result: GateEvent, *, excuses: bool) -> bool:
    match result:
        case RulesEnded():
            return not result.faults
        case CheckEnded(status="excused"):
            return excuses and result.owner is None
        case CheckEnded() | StepEnded():
            return result.status == "passed"
        case EvidenceFound():
            return bool(result.fail_to_pass)
        case Verdict():
            return result.verdict == "pass"
    return False


def task_is_proven(state: RunState, task: TaskState) -> bool:
    """Return whether the task's latest round may merge."""
    last = task.last
    if last is None or last.commit is None:
        return False
    return proves(state, last.evidence, last.commit, [task], excuses=task.kind != "sole")


def task_passed_gate(state: RunState, task: TaskState) -> bool:
    """Return whether its latest round is proven, or lacks only grants that a person must give."""
    last = task.last
    if last is None or last.commit is None:
        return False
    found = last.evidence.waivers
    if found is None or found.granted_by != "approve":
        return task_is_proven(state, task)
    return _all_passed(state, last.evidence, last.commit, [task], excuses=task.kind != "sole")


def head_is_proven(state: RunState) -> bool:
    """Return whether the commit to deliver has passed the final gate."""
    merged = [task for task in state.tasks.values() if task.merged]
    if not merged or state.open_revisions or state.has_conflicts:
        return False
    return proves(state, final_evidence(state), state.head, merged, excuses=False)


def delivered_evidence(state: RunState) -> list[EvidenceWord]:
    """Return what the run's pass rests on. A run that did not pass has nothing."""
    has_passed = state.ended is not None and state.ended.status == "passed"
    return evidence_words(final_evidence(state), state.head) if has_passed else []


def final_evidence(state: RunState) -> Evidence:
    """Return what the gate of the whole change found."""
    task = state.whole_change_task
    if task and task.merged:
        return task.rounds[-1].evidence
    return state.whole.get(state.head, Evidence())


def obstacles(state: RunState) -> list[tuple[Status, TaskState]]:
    """Return the tasks that keep the run from passing, each with the status that it gives it."""
    any_merged = any(task.merged for task in state.tasks.values())
    found = []
    for task in state.tasks.values():
        can_be_left_out = task.outline.optional and any_merged and task.status != "paused"
        if not task.merged and not can_be_left_out:
            found.append((_status_for_the_run(task), task))
    return found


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


def _halt(state: RunState) -> Iterator[Conclusion]:
    if state.halted:
        yield Conclusion(state.halted.status, state.halted.code, state.halted.reason)


def _task_setbacks(state: RunState) -> Iterator[Conclusion]:
    """Yield one for each status among the obstacles, with the first such task's code."""
    by_status: dict[Status, list[TaskState]] = defaultdict(list)
    for status, task in obstacles(state):
        by_status[status].append(task)
    for status, tasks in by_status.items():
        # A skipped task only repeats the trouble of another, so name that one if we can.
        named = [task for task in tasks if task.status != "skipped"] or tasks
        reason = _reasons_of(named) if state.mode == "multi" else named[0].reason
        yield Conclusion(status, named[0].code, reason)


def _reasons_of(tasks: Sequence[TaskState]) -> str:
    """Return the first few reasons, each after the tasks that have it."""
    by_reason: dict[str, list[str]] = defaultdict(list)
    for task in tasks:
        by_reason[task.reason].append(task.id)
    groups = list(by_reason.items())
    parts = [f"{listing(names, 3)}: {reason}" for reason, names in groups[:_MOST_REASONS]]
    if others := [name for _, names in groups[_MOST_REASONS:] for name in names]:
        parts.append(f"for other reasons: {listing(others, 3)}")
    return "; ".join(parts)


def _final_gate_setback(state: RunState) -> Iterator[Conclusion]:
    final = state.final
    if final is None or state.has_repair:  # a repair's own status stands for the final gate's
        return
    if final.commit == state.head and final.status != "passed":
        yield Conclusion(final.status, final.code, f"the whole change: {final.reason}")


def is_done(state: RunState) -> bool:
    """Return whether the run has passed, with no optional task left to try."""
    waiting = any(task.status in ("pending", "running") for task in state.tasks.values())
    return not waiting and conclusion(state).status == "passed"


def _status_for_the_run(task: TaskState) -> Status:
    match task.status:
        case "skipped":
            return task.because or "failed"
        case "pending" | "running" | "passed":
            return "unverified"
        case status:
            return status
