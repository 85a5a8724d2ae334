"""Why a send failed, in classes that mean the same for every provider."""

from __future__ import annotations

import re
from typing import Any, Literal

from workers.wire.jsontext import decode_object

Kind = Literal[
    "auth",  # the key was refused
    "quota",  # the account has no credit or quota left
    "rate",  # too many requests for now
    "capacity",  # a fault or an overload of the server
    "context",  # the prompt is longer than the model's window
    "policy",  # the provider's content rules
    "request",  # any other refusal
    "offline",  # nothing listens at a loopback address
    "unreachable",  # no connection to another host
    "broken",  # a reply that was cut, malformed or empty
    "idle",  # no data in time
    "oversized",
]
_WORTH_RETRYING = {"rate", "capacity", "unreachable", "broken", "idle"}

_KIND_OF_CODE: dict[str, Kind] = {
    "context_length_exceeded": "context",
    "exceed_context_size_error": "context",
    "request_too_large": "context",
    "insufficient_quota": "quota",
    "billing_error": "quota",
    "usage_limit_reached": "quota",
    "billing_not_active": "quota",
    "API_KEY_INVALID": "auth",
    "billing_hard_limit_reached": "quota",
    "authentication_error": "auth",
    "invalid_api_key": "auth",
    "permission_error": "auth",
    "rate_limit_error": "rate",
    "rate_limit_exceeded": "rate",
    "content_filter": "policy",
    "content_policy_violation": "policy",
}
_KIND_OF_STATUS: dict[int, Kind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    408: "capacity",
    413: "context",
    429: "rate",
}
# Most servers give an overflow no code of its own.
_OVERFLOW = re.compile(
    r"prompt is too long|maximum (context|prompt) length|input token count.{0,40}exceeds"
    r"|exceeds?.{0,40}context (window|size|length|limit)|context (size|length).{0,20}exceeded",
    re.IGNORECASE,
)


class Failure(Exception):
    """`detail` is in our own words. `body` is the provider's, and may echo a prompt."""

    def __init__(
        self, kind: Kind, detail: str = "", *, status: int = 0, code: str = "", body: bytes = b""
    ) -> None:
        super().__init__(kind, detail)
        self.kind: Kind = kind
        self.detail = detail
        self.status = status
        self.code = code
        self.body = body
        self.request_id = ""
        self.retry_after: float | None = None

    @property
    def worth_retrying(self) -> bool:
        return self.kind in _WORTH_RETRYING


def classify(status: int, body: bytes) -> Failure:
    """Class an error response, or with status 200 an error inside a reply."""
    document = decode_object(body.strip().removeprefix(b"[").removesuffix(b"]")) or {}
    error = document.get("error")
    fields: dict[str, Any] = error if isinstance(error, dict) else document
    codes = [code for key in ("code", "type", "status") if isinstance(code := fields.get(key), str)]
    inner = fields.get("code")
    meant = inner if status == 200 and isinstance(inner, int) and inner >= 400 else status
    kind = next((_KIND_OF_CODE[code] for code in codes if code in _KIND_OF_CODE), None)
    if meant == 429:
        daily = "PerDay" in str(fields.get("details"))  # in the id of a Google quota
        kind = "quota" if daily or kind == "quota" else "rate"
    elif kind is None and _OVERFLOW.search(str(fields.get("message") or error or body)):
        kind = "context"
    elif kind is None:
        faulty = meant >= 500 or (meant == 200 and "invalid_request_error" not in codes)
        kind = _KIND_OF_STATUS.get(meant, "capacity" if faulty else "request")
    detail = "an error came inside the reply" if status == 200 else f"HTTP {status}"
    return Failure(kind, detail, status=status, code=identifier(*codes), body=body)


def identifier(*candidates: str) -> str:
    """The first that is a plain identifier, and so cannot carry a prompt or a control code."""
    return next((text for text in candidates if re.fullmatch(r"[\w.-]{1,64}", text, re.A)), "")
