"""How many tokens a request holds, judged before it is sent."""

from collections.abc import Sequence

import attrs

from workers.tokens import estimate_tokens
from workers.wire.messages import Counts

# What a server's template can add to the bytes that we send, such as its preamble on tools.
TEMPLATE_TOKENS = 600


@attrs.frozen
class Size:
    estimate: int  # for the context budget
    bound: int  # for the ledger, which needs the worst case
    cached: int = 0  # how many of them the provider's cache is likely to hold


class Gauge:
    """Follows one conversation, so that only the new parts of each request are guessed at.

    No token is shorter than a byte. So the provider's count for the last request, plus the
    bytes that are new in this one, is an upper bound, and far tighter than its whole length.
    """

    def __init__(self) -> None:
        self._guesses: dict[bytes, int] = {}  # for each part of the last counted request
        self._guessed = 0
        self._counted = 0
        self._cached = 0

    def measure(self, parts: Sequence[bytes]) -> Size:
        unmatched = dict(self._guesses)
        new = [part for part in parts if unmatched.pop(part, None) is None]
        guess = sum(map(self._guess, parts))
        whole = sum(map(len, parts))
        by_last_count = self._counted + sum(map(len, new))
        left_out = sum(unmatched.values())
        cached = max(0, self._cached - left_out * self._counted // max(1, self._guessed))
        is_another_conversation = left_out > self._guessed // 4
        if not self._counted or is_another_conversation:
            return Size(guess, min(whole, by_last_count) + TEMPLATE_TOKENS, min(cached, guess))
        estimate = guess + self._counted - self._guessed
        return Size(estimate, by_last_count + TEMPLATE_TOKENS, cached)

    def learn(self, parts: Sequence[bytes], counts: Counts) -> None:
        guesses = [self._guess(part) for part in parts]
        self._guesses = dict(zip(parts, guesses, strict=True))
        self._guessed = sum(guesses)
        # A count far below the guess comes from a server that cut the prompt, or counts oddly.
        self._counted = max(counts.input, self._guessed * 3 // 4)
        uses_cache = counts.cached > 0 or counts.cache_written > 0
        self._cached = counts.input if uses_cache else 0

    def _guess(self, part: bytes) -> int:
        return self._guesses.get(part) or estimate_tokens(part.decode())
