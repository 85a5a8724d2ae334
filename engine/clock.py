"""The clock of every time limit. It stands still while the engine is stopped or asleep."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar, TypeVarTuple

import trio

# The loop wakes every second, so it has not been running if it misses this many.
SHORTEST_PAUSE = 5.0
_WAKE_EVERY = 1.0

_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")


class AwakeClock(trio.abc.Clock):
    def __init__(self, read: Callable[[], float] = time.monotonic) -> None:
        self._read = read
        self._last_reading = read()
        self._paused = 0.0

    def start_clock(self) -> None:
        pass

    def current_time(self) -> float:
        reading = self._read()
        gap = reading - self._last_reading
        if gap > SHORTEST_PAUSE:
            self._paused += gap - _WAKE_EVERY
        self._last_reading = reading
        return reading - self._paused

    def deadline_to_sleep_time(self, deadline: float) -> float:
        return min(_WAKE_EVERY, deadline - self.current_time())


def run_awake(
    function: Callable[[*_Arguments], Awaitable[_Result]], *arguments: *_Arguments
) -> _Result:
    """Call `trio.run` with a clock that counts no pause."""
    return trio.run(function, *arguments, clock=AwakeClock())
