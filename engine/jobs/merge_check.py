"""The checks of a merged commit."""

import attrs

from engine.checks.bound import BoundCheck
from engine.checks.checker import Checker
from engine.journal.events import CheckStarted
from engine.journal.failures import Failure
from engine.journal.recorder import Recorder


@attrs.frozen
class MergeCheck:
    tasks: tuple[str, ...]  # those that lie between the head and the tip
    head: str
    tip: str
    checks: tuple[BoundCheck, ...]


async def check_merge(checker: Checker, recorder: Recorder, merge: MergeCheck) -> Failure | None:
    """Run the checks on the tip. One that failed on the head is excused, unless it is new."""
    task = merge.tasks[0] if len(merge.tasks) == 1 else None
    for bound in merge.checks:
        name = bound.check.name
        await recorder.post(CheckStarted(task=task, name=name, stage="merge", commit=merge.tip))
        result = await checker.run(bound, merge.tip)
        if bound.owner not in merge.tasks:
            result = await checker.excuse_if_failing_on(bound, result, merge.head)
        await recorder.record(result.event(bound, task, "merge", merge.tip))
        if failure := result.failure_of_change(bound):
            if task:  # A batch is halved instead, and its halves may need this result.
                checker.runner.forget_failure(bound, result.run)
            return failure
    return None
