"""The checks of a merged commit."""

import attrs

from engine.gate.context import JobContext
from engine.gate.gate import failed_check
from engine.gate.input import BoundCheck, Ruling
from engine.journal.events import CheckStarted


@attrs.frozen
class MergeCheck:
    tasks: tuple[str, ...]  # those that lie between the head and the tip
    head: str
    tip: str
    bound_checks: tuple[BoundCheck, ...]


async def check_merge(context: JobContext, merge: MergeCheck) -> Ruling:
    """A failure's `grounds` is the label of its check."""
    task, tip = merge.tasks[0] if len(merge.tasks) == 1 else None, merge.tip
    for bound in merge.bound_checks:
        name = bound.check.name
        await context.recorder.post(CheckStarted(task=task, name=name, stage="merge", commit=tip))
        trial = await context.checker.plain(bound, tip)
        result = trial.event(bound, task, "merge", tip)
        excusable = trial.fault and bound.owner not in merge.tasks
        if excusable and (await context.checker.plain(bound, merge.head)).fault:
            result = attrs.evolve(result, status="excused")
        await context.recorder.record(result)
        if result.status == "failed":
            return failed_check(bound, result)
    return Ruling("passed")
