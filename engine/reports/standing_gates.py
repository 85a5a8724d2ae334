"""Which of a run's gates still count when it ends, and which of them decided it."""

from collections.abc import Iterator

from engine.journal.events import Verdict
from engine.journal.state import CONFIRMER, Evidence, RunState, TaskState


def last_judged(state: RunState) -> Iterator[Evidence]:
    """Yield each task's last gate that has a verdict, and the final gate."""
    for task in state.tasks.values():
        judged = [each.evidence for each in task.rounds if each.evidence.verdicts]
        yield from judged[-1:]
    if (whole := standing_final_gate(state)) is not None:
        yield whole


def standing_final_gate(state: RunState) -> Evidence | None:
    """Return what the gate of the whole change found, unless a repair has taken its place."""
    if state.final is None:
        return None
    whole, repair = state.whole.get(state.final.commit, Evidence()), state.repair
    # A repair that only waits for a person has this very evidence.
    if repair and (repair.merged or any(each.evidence is whole for each in repair.rounds)):
        return None
    return whole


def last_whole_gate(state: RunState) -> Evidence | None:
    """Return what the final gate found, or else the gate of the task that stands for it."""
    if evidence := standing_final_gate(state):
        return evidence
    task = state.whole_change_task
    return task.last.evidence if task and task.last else None


def deciding_gate(state: RunState) -> tuple[TaskState | None, Evidence]:
    """Return the gate that best explains the run's status. The final gate has no task."""
    required = (task for task in state.tasks.values() if not task.outline.optional)
    first_failed = next((task for task in required if task.status == "failed"), None)
    task = (state.whole_change_task or first_failed) if state.ended else None
    if task and task.last:
        return task, task.last.evidence
    return None, state.whole.get(state.head, Evidence())


def overruling(evidence: Evidence) -> Verdict | None:
    """Return the confirmer's fail, where validators had passed the change."""
    verdict = evidence.verdicts.get(CONFIRMER)
    return verdict if verdict and verdict.verdict == "fail" and len(evidence.verdicts) > 1 else None
