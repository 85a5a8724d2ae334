"""The checks after the first that failed. They decide nothing, and may save an attempt."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress

import trio

from engine.errors import MACHINE_FAULTS
from engine.gate.subject import Duty
from engine.run.events import CheckEnded
from engine.run.site import Site

_SECONDS_IN_ALL = 60
_SECONDS_TO_TIME = 10  # for a check that has not run on the base yet


async def run_quick_checks(
    site: Site, duties: Sequence[Duty], check: Callable[[Duty], Awaitable[CheckEnded]]
) -> None:
    """Run and record those that their time on the base says will fit in the time that is left."""
    deadline = trio.current_time() + _SECONDS_IN_ALL
    for duty in duties:
        result = None
        # The change may have made a quick check hang. And no fault here may undo the ruling.
        with suppress(*MACHINE_FAULTS), trio.move_on_at(deadline):
            if await _ends_by(site, duty, deadline):
                result = await check(duty)
        if result:
            await site.recorder.record(result)
        if trio.current_time() >= deadline:
            return


async def _ends_by(site: Site, duty: Duty, deadline: float) -> bool:
    """The mission's checks are answered from memory. A task's own may need a first, short try."""
    with trio.move_on_after(_SECONDS_TO_TIME):
        on_base = await site.checker.runner.run(duty, site.base)
        return trio.current_time() + on_base.seconds < deadline
    return False
