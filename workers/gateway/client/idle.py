"""How long a provider may bring nothing before it counts as down."""

import math

import attrs
import trio

from workers.models import Model

LOCAL_IDLE = 120
LOCAL_START = 600  # a local model may have to load, and to read a long prompt
HOSTED_THINKING = 900  # a model that hides its reasoning sends only pings meanwhile
HOSTED_SILENCE = 300


@attrs.frozen
class Timeouts:
    """Seconds to wait for the first data event, for each later one, and for any byte at all."""

    first: float
    later: float
    silence: float = math.inf


def timeouts_for(model: Model, idle_timeout: float | None, *, stream: bool) -> Timeouts:
    if idle_timeout is not None:
        return Timeouts(idle_timeout, idle_timeout)
    if not model.hosted:
        return Timeouts(LOCAL_START, LOCAL_IDLE)
    # A reply that is not streamed has no pings, so its silence says nothing.
    return Timeouts(HOSTED_THINKING, HOSTED_THINKING, HOSTED_SILENCE if stream else math.inf)


class IdleTimer:
    """Cancels its `scope` when data, or any sign of life, is overdue."""

    def __init__(self, timeouts: Timeouts) -> None:
        self.scope = trio.CancelScope()
        self._timeouts = timeouts
        self._expect_data_in(timeouts.first)
        self.heard()

    def stop(self) -> None:
        self.scope.deadline = math.inf

    def heard(self) -> None:
        """Go on after bytes that held no data, such as a ping."""
        self._sign_due = trio.current_time() + self._timeouts.silence
        self.scope.deadline = min(self._data_due, self._sign_due)

    def got_data(self, next_in: float | None = None) -> None:
        self._expect_data_in(next_in or self._timeouts.later)
        self.heard()

    def complaint(self) -> str:
        if self._sign_due < self._data_due:
            return f"nothing came for {self._timeouts.silence:g}s, not even a ping (`idle_timeout`)"
        return f"no data came for {self._allowed:g}s (`idle_timeout`)"

    def _expect_data_in(self, seconds: float) -> None:
        self._allowed, self._data_due = seconds, trio.current_time() + seconds
