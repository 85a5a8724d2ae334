"""The checks of a merged commit."""

import attrs

from engine.gate.gate import failed_check
from engine.gate.subject import Duty, Ruling
from engine.run.events import CheckStarted
from engine.run.site import Site


@attrs.frozen
class MergeCheck:
    tasks: tuple[str, ...]  # those that lie between the head and the tip
    head: str
    tip: str
    duties: tuple[Duty, ...]


async def check_merge(site: Site, merge: MergeCheck) -> Ruling:
    """A failure's `grounds` is the label of its check."""
    task, tip = merge.tasks[0] if len(merge.tasks) == 1 else None, merge.tip
    for duty in merge.duties:
        name = duty.check.name
        await site.recorder.post(CheckStarted(task=task, name=name, stage="merge", commit=tip))
        trial = await site.checker.plain(duty, tip)
        result = trial.event(duty, task, "merge", tip)
        excusable = trial.fault and duty.owner not in merge.tasks
        if excusable and (await site.checker.plain(duty, merge.head)).fault:
            result = attrs.evolve(result, status="excused")
        await site.recorder.record(result)
        if result.status == "failed":
            return failed_check(duty, result)
    return Ruling("passed")
