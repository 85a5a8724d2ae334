"""Whether a failed send goes again, and when."""

from __future__ import annotations

import math
import random
from datetime import UTC, datetime, timedelta

import attrs
import trio

from workers.errors import SessionFailed
from workers.models import Model
from workers.wire.failures import Failure

FIRST_BACKOFF = 1
_LONGEST_BACKOFF = 64
_SHORT_WAIT = 300  # a longer one is for a quota, and must fit in the run's time
_MOST_QUOTA_WAITS = 3  # for one request
_OUT_OF_SERVICE = ("quota", "no_model", "offline", "certificate")  # and no retry would help


class ProviderFailed(SessionFailed):
    """The last send failed, and there will be no other."""

    def __init__(self, failure: Failure, reason: str) -> None:
        super().__init__("context" if failure.kind == "context" else "provider", reason)
        self.failure = failure

    @property
    def another_model_may_serve(self) -> bool:
        return self.failure.worth_retrying or self.failure.kind in _OUT_OF_SERVICE


class Lane:
    """What all sessions on one model share: its slots, and the pause that a 429 asks for."""

    def __init__(self) -> None:
        self.slots = trio.CapacityLimiter(math.inf)
        self.reason = ""
        self._opens_at = -math.inf

    def pause(self, seconds: float, reason: str) -> None:
        if (until := trio.current_time() + seconds) > self._opens_at:
            self._opens_at, self.reason = until, reason

    def wait(self) -> float:
        """Seconds to hold back, drawn out a little so that sessions do not return as one."""
        left = self._opens_at - trio.current_time()
        return left + random.uniform(0, min(left / 4, 2)) if left > 0 else 0


@attrs.define
class Retries:
    """The schedule of one request."""

    model: Model
    lane: Lane
    deadline: float  # when the run's time ends
    _backoffs: int = 0
    _quota_waits: int = 0

    def after(self, failure: Failure, reason: str, *, can_resend: bool) -> tuple[float, str]:
        """The seconds until the next send, and why. Raises ProviderFailed if there is none."""
        asked = failure.retry_after or 0
        if asked > _SHORT_WAIT or (asked and failure.kind == "quota"):
            return self._until_reset(failure, reason, asked, can_resend)
        backoff = min(FIRST_BACKOFF * 2 ** min(self._backoffs, 32), _LONGEST_BACKOFF)
        wait = max(asked, backoff * random.uniform(0.75, 1))
        if failure.kind == "rate":
            self.lane.pause(wait, f"model {self.model.label} is limiting the rate of requests")
        if not failure.worth_retrying or not can_resend:
            raise ProviderFailed(failure, reason)
        if self._backoffs == self.model.most_retries:
            tries = f"; gave up after {self._backoffs + 1} tries" if self._backoffs else ""
            raise ProviderFailed(failure, reason + tries)
        self._backoffs += 1
        return wait, reason

    def _until_reset(
        self, failure: Failure, reason: str, wait: float, can_resend: bool
    ) -> tuple[float, str]:
        if failure.kind != "quota" and not failure.worth_retrying:
            raise ProviderFailed(failure, reason)
        reset = f"{datetime.now(UTC) + timedelta(seconds=min(wait, 1e9)):%Y-%m-%d %H:%M} UTC"
        left = _SHORT_WAIT if self.deadline == math.inf else self.deadline - trio.current_time()
        if wait >= left or not can_resend or self._quota_waits == _MOST_QUOTA_WAITS:
            raise ProviderFailed(failure, f"{reason}; it resets at {reset}")
        self._quota_waits += 1
        self.lane.pause(wait, f"model {self.model.label} is out of quota; waiting until {reset}")
        return wait, f"{reason}; waiting until it resets at {reset}"
