"""The checks after the first that failed. They decide nothing, and may save an attempt."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import trio

from engine.errors import MACHINE_FAULTS
from engine.gate.context import JobContext
from engine.gate.input import BoundCheck
from engine.journal.events import CheckEnded

_SECONDS_IN_ALL = 60
_SECONDS_TO_TIME = 10  # for a check that has not run on the base yet


async def run_quick_checks(
    context: JobContext,
    bound_checks: Sequence[BoundCheck],
    check: Callable[[BoundCheck], Awaitable[CheckEnded]],
) -> None:
    """Run and record those that their time on the base says will fit in the time that is left."""
    deadline = trio.current_time() + _SECONDS_IN_ALL
    for bound in bound_checks:
        result = None
        # The change may have made a quick check hang. And no fault here may undo the ruling.
        with suppress(*MACHINE_FAULTS), trio.move_on_at(deadline):
            if await _ends_by(context, bound, deadline):
                result = await check(bound)
        if result:
            await context.recorder.record(result)
        if trio.current_time() >= deadline:
            return


async def _ends_by(context: JobContext, bound: BoundCheck, deadline: float) -> bool:
    """The mission's checks are answered from memory. A task's own may need a first, short try."""
    with trio.move_on_after(_SECONDS_TO_TIME):
        on_base = await context.checker.runner.run(bound, context.base)
        return trio.current_time() + on_base.seconds < deadline
    return False
