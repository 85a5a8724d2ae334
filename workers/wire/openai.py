"""What OpenAI's two APIs have in common."""

from typing import Any

from workers.wire.base import count
from workers.wire.jsontext import encode
from workers.wire.messages import Counts

_OVERFLOW = "This model's maximum context length is"
_CODES = {401: "invalid_api_key", 402: "insufficient_quota", 429: "rate_limit_exceeded"}


def bearer(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}


def counts_in(usage: dict[str, Any] | None, given: str, answered: str) -> Counts | None:
    """`given` and `answered` are the API's names for input and output tokens."""
    if not usage or not (prompt := count(usage.get(given))):
        return None
    details = usage.get(f"{given}_details") or {}
    cached = min(
        prompt, count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"))
    )
    written = min(prompt - cached, count(details.get("cache_write_tokens")))
    # Some servers leave reasoning out of the output, but not out of the total.
    output = max(count(usage.get(answered)), count(usage.get("total_tokens")) - prompt)
    return Counts(prompt, output, cached, written)


def overflow(tokens: int, limit: int) -> str:
    return (
        f"{_OVERFLOW} {limit} tokens. However, your messages resulted in {tokens} tokens. "
        "Your input exceeds the context window of this model."
    )


def error(status: int, message: str) -> bytes:
    code = "context_length_exceeded" if message.startswith(_OVERFLOW) else _CODES.get(status)
    kind = "server_error" if status >= 500 else "invalid_request_error"
    return encode({"error": {"message": message, "type": kind, "param": None, "code": code}})
