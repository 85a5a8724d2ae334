"""The checks after the first that failed. They only inform the next attempt."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import TypeVar

import trio

from engine.checks.bound import BoundCheck
from engine.checks.run import CheckRun
from engine.errors import MACHINE_FAULTS

_Result = TypeVar("_Result")
_OnBase = Callable[[BoundCheck], Awaitable[CheckRun]]

_SECONDS_FOR_ALL = 60
_SECONDS_TO_TIME_ONE = 10


async def run_quick_checks(
    checks: Sequence[BoundCheck], on_base: _OnBase, run: Callable[[BoundCheck], Awaitable[_Result]]
) -> list[tuple[BoundCheck, _Result]]:
    """Run the checks that fit in a short time, and return the results of those that ended."""
    results = []
    # The change may have made a quick check hang.
    with trio.move_on_after(_SECONDS_FOR_ALL) as scope:
        for bound in checks:
            with suppress(*MACHINE_FAULTS):  # No fault here may undo the first failure.
                if await _ends_by(scope.deadline, bound, on_base):
                    results.append((bound, await run(bound)))
    return results


async def _ends_by(deadline: float, bound: BoundCheck, on_base: _OnBase) -> bool:
    """Judge by the check's time on the base. A task's own check has to be tried there first."""
    with trio.move_on_after(_SECONDS_TO_TIME_ONE):
        seconds = (await on_base(bound)).seconds
        return trio.current_time() + seconds < deadline
    return False
