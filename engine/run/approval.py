"""Asks a person about a task that passed its gate, and words the wait or the rejection."""

from engine.journal.events import ApprovalRequested
from engine.journal.failures import Failure
from engine.journal.grants import waivers_to_approve
from engine.journal.recorder import Recorder
from engine.journal.state import RunState, TaskState
from engine.text import counted, listing
from engine.waivers.showing import title_of


async def ask_for_approval(recorder: Recorder, task: TaskState) -> None:
    """Hold the task, unless it needs no answer or has one."""
    if task.phase in ("gated", "held"):
        await recorder.record(ApprovalRequested(task=task.id))


def awaiting_approval(state: RunState, task: TaskState) -> Failure:
    reason = "it waits for approval"
    if waivers := waivers_to_approve(state, task):
        titles = listing([title_of(waiver) for waiver in waivers], 3)
        reason += f" of {counted(len(waivers), 'waiver')}: {titles}"
    return Failure("awaiting_approval", reason)


def rejection_of(task: TaskState) -> Failure:
    assert task.decision is not None
    return Failure("rejected", f"rejected: {task.decision.text or 'no reason given'}")
