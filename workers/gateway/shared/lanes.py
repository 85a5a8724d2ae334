"""Paces the requests of all sessions to one model."""

import math
import random

import trio


class Lane:
    """What all sessions on one model share, such as its slots and the pause after a 429."""

    def __init__(self) -> None:
        self.slots = trio.CapacityLimiter(math.inf)
        self.reason = ""
        self.refused_fields: set[str] = set()  # optional ones, which its server does not take
        self._opens_at = -math.inf

    def pause(self, seconds: float, reason: str) -> None:
        until = trio.current_time() + seconds
        if until > self._opens_at:
            self._opens_at, self.reason = until, reason

    def wait(self) -> float:
        """Seconds to hold back, drawn out a little so that sessions do not return as one."""
        left = self._opens_at - trio.current_time()
        return left + random.uniform(0, min(left / 4, 2)) if left > 0 else 0
