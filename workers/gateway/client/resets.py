"""When a provider that turned a request away says that it will take one again."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime

from workers.wire.failures import SendFailure

_NUMBER = r"\d{1,16}(?:\.\d{1,9})?"
_IN_BODY = re.compile(rf'"(?:resets_in_seconds|retryDelay)"\s*:\s*"?({_NUMBER})'.encode())
# Anthropic's plans give seconds since 1970, and OpenRouter milliseconds.
_MOMENTS = {"anthropic-ratelimit-unified-reset": 1, "x-ratelimit-reset": 1000}


def seconds_until_reset(failure: SendFailure, headers: Mapping[str, str]) -> float | None:
    if (milliseconds := _number(headers.get("retry-after-ms", ""))) is not None:
        return milliseconds / 1000
    if (seconds := _retry_after(headers.get("retry-after", ""))) is not None:
        return seconds
    if failure.status != 429:
        return None
    for name, per_second in _MOMENTS.items():
        if (left := (_number(headers.get(name, "")) or 0) / per_second - time.time()) > 0:
            return left
    # Google gives a delay of seconds even with a quota that lasts the day.
    if b"PerDay" not in failure.body and (found := _IN_BODY.search(failure.body)):
        return float(found[1])
    return None


def _retry_after(value: str) -> float | None:
    """The header holds seconds or a date."""
    if (seconds := _number(value)) is not None:
        return seconds
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except (ValueError, OverflowError):
        return None


def _number(text: str) -> float | None:
    return float(text) if re.fullmatch(_NUMBER, text, re.ASCII) else None
