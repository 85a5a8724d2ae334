"""The checks of a merged commit."""

import attrs

from engine.checks.ahead import running_ahead
from engine.checks.bound import BoundCheck
from engine.checks.checker import Checker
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
    async with running_ahead(checker.runner, merge.checks[1:], merge.tip):
        return await _check_in_turn(checker, recorder, merge)


async def _check_in_turn(checker: Checker, recorder: Recorder, merge: MergeCheck) -> Failure | None:
    task = merge.tasks[0] if len(merge.tasks) == 1 else None
    for bound in merge.checks:
        await recorder.post(checker.starting(bound, task, "merge", merge.tip))
        result = await checker.run(bound, merge.tip)
        if bound.owner not in merge.tasks:
            result = await checker.excuse_if_failing_on(bound, result, merge.head)
        await recorder.record(result.event(bound, task, "merge", merge.tip))
        if failure := result.failure_of_change(bound):
            if task:  # A batch is halved instead, and its halves may need this result.
                checker.runner.forget_failure(bound, result.run)
            return failure
    return None
