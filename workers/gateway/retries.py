"""Whether a failed send goes again, and when."""

import math
import random
from datetime import UTC, datetime, timedelta

import attrs
import trio

from workers.errors import SessionFailed
from workers.events import Reset
from workers.gateway.shared.lanes import Lane
from workers.models import Model
from workers.wire.failures import SendFailure

FIRST_BACKOFF = 1
_LONGEST_BACKOFF = 64
_SHORT_WAIT = 300  # a longer one is for a quota, and must fit in the run's time
_MOST_QUOTA_WAITS = 3  # for one request
_BEFORE_FALLBACK = 60  # the longest that a model is waited for while another could serve
_KEPT_TO_END_IN = 5  # seconds of the run's time, so that the outage is what ends the task
_FORGOTTEN_AFTER = 120  # seconds in which nothing was sent
_OUT_OF_SERVICE = ("quota", "no_model", "offline", "certificate")  # and no retry would help


class ProviderFailed(SessionFailed):
    """The last send failed, and there will be no other."""

    def __init__(self, failure: SendFailure, reason: str) -> None:
        super().__init__("context" if failure.kind == "context" else "provider", reason)
        self.failure = failure

    @property
    def another_model_may_serve(self) -> bool:
        return self.failure.worth_retrying or self.failure.kind in _OUT_OF_SERVICE


class StillDown(ProviderFailed):
    """The provider was waited for as long as it may be."""


class Interrupted(ProviderFailed):
    """Part of the reply has reached the client, so it is the client that must ask again."""

    def __init__(self, failure: SendFailure, reason: str, reset: Reset) -> None:
        super().__init__(failure, reason)
        self.reset = reset  # the wait before it may


@attrs.define
class Outage:
    """One session's wait for a hosted provider that is down.

    It spans requests, because a program whose stream broke asks again with a new one.
    """

    model: Model
    seconds: float  # `limits.outage`
    deadline: float  # when the run's time ends
    has_fallback: bool
    next_send: float = -math.inf
    reason: str = ""
    _began: float = 0
    _failures: int = 0
    _billed: int = 0

    def after(self, failure: SendFailure, reason: str) -> tuple[float, str]:
        """Return the seconds until the next send, and why. Raises StillDown if there is none."""
        now = trio.current_time()
        if now - failure.seconds > self.next_send + _FORGOTTEN_AFTER:
            self._began, self._failures, self._billed = now, 0, 0
        self._failures += 1
        if failure.billed:
            self._billed += 1
        end, limit = self._end()
        asked = failure.retry_after or 0
        out_of_retries = self.has_fallback and self._failures > self.model.most_retries
        if out_of_retries or now + asked >= end:
            raise StillDown(failure, f"{reason}; {self._giving_up(now, asked, limit)}")
        wait = min(max(asked, self._backoff(failure)), end - now)
        if not self.has_fallback:
            until = f"{datetime.now(UTC) + timedelta(seconds=min(end - now, 1e9)):%H:%M} UTC"
            reason = f"waiting for {self.model.label} until {until} ({limit}): {reason}"
        self.next_send, self.reason = now + wait, reason
        return wait, reason

    def _end(self) -> tuple[float, str]:
        """Return when the wait ends, and the limit that says so."""
        seconds = min(self.seconds, _BEFORE_FALLBACK) if self.has_fallback else self.seconds
        own = self._began + seconds, "`limits.outage`"
        return min(own, (self.deadline - _KEPT_TO_END_IN, "`limits.time`"))

    def _backoff(self, failure: SendFailure) -> float:
        """Sends that cost money grow ever rarer: there are nine in 15 minutes."""
        usual = self.model.most_retries
        if failure.billed and self._billed > usual:
            factor = 2 ** (usual - 1) * 4 ** min(self._billed - usual, 16)
            return float(FIRST_BACKOFF * factor)
        return _jittered_backoff(self._failures - 1)

    def _giving_up(self, now: float, asked: float, limit: str) -> str:
        tries = "1 try" if self._failures == 1 else f"{self._failures} tries"
        text = f"gave up after {tries} in {now - self._began:.0f}s"
        if asked:
            text += f", as it asks for {asked:g}s more"
        return text if self.has_fallback else f"{text}; {limit} sets how long to wait"


@attrs.define
class Retries:
    """The schedule of one request."""

    model: Model
    lane: Lane
    deadline: float  # when the run's time ends
    outage: Outage | None = None  # with one, it decides in place of a count of retries
    _backoffs: int = 0
    _quota_waits: int = 0

    def after(self, failure: SendFailure, reason: str, *, can_resend: bool) -> tuple[float, str]:
        """The seconds until the next send, and why. Raises ProviderFailed if there is none."""
        asked = failure.retry_after or 0
        if asked > _SHORT_WAIT or (asked and failure.kind == "quota"):
            return self._until_reset(failure, reason, asked, can_resend)
        if self.outage and failure.worth_retrying:
            wait, waiting = self.outage.after(failure, reason)
            self._hold_others_back(failure, wait)
            if not can_resend:
                reset = Reset(waiting, round(wait, 1), failure.seconds)
                raise Interrupted(failure, reason, reset)
            return wait, waiting
        wait = max(asked, _jittered_backoff(self._backoffs))
        self._hold_others_back(failure, wait)
        if not failure.worth_retrying or not can_resend:
            raise ProviderFailed(failure, reason)
        if self._backoffs == self.model.most_retries:
            tries = f"; gave up after {self._backoffs + 1} tries" if self._backoffs else ""
            raise ProviderFailed(failure, reason + tries)
        self._backoffs += 1
        return wait, reason

    def _hold_others_back(self, failure: SendFailure, wait: float) -> None:
        if failure.kind == "rate":
            self.lane.pause(wait, f"model {self.model.label} is limiting the rate of requests")

    def _until_reset(
        self, failure: SendFailure, reason: str, wait: float, can_resend: bool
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


def _jittered_backoff(earlier_retries: int) -> float:
    full: float = min(FIRST_BACKOFF * 2 ** min(earlier_retries, 32), _LONGEST_BACKOFF)
    return full * random.uniform(0.75, 1)
