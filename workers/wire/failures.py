"""Why a send failed, in classes that mean the same for every provider."""

import re
from typing import Any, Literal

from workers.wire.jsontext import decode_object

Kind = Literal[
    "auth",  # the key was refused
    "quota",  # the account has no credit or quota left
    "no_model",  # there is no such model, or the account has no access to it
    "rate",  # too many requests for now
    "capacity",  # a fault or an overload of the server
    "context",  # the prompt is longer than the model's window
    "policy",  # the provider's content rules
    "request",  # any other refusal
    "offline",  # nothing listens at a loopback address
    "unreachable",  # no connection to another host
    "certificate",  # the server's was not trusted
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
    "billing_hard_limit_reached": "quota",
    "credit_balance_exhausted": "quota",
    "enforced_spend_limit_reached": "quota",
    "contract_spend_limit_reached": "quota",
    "project_spend_limit_exceeded": "quota",
    "organization_spend_limit_exceeded": "quota",
    "organization_usage_limit_exceeded": "quota",
    "BILLING_DISABLED": "quota",
    "model_not_found": "no_model",
    "model_decommissioned": "no_model",
    "not_found_error": "no_model",
    "DeploymentNotFound": "no_model",
    "API_KEY_INVALID": "auth",
    "organization_on_hold": "auth",
    "authentication_error": "auth",
    "invalid_api_key": "auth",
    "permission_error": "auth",
    "rate_limit_error": "rate",
    "rate_limit_exceeded": "rate",
    "content_filter": "policy",
    "content_policy_violation": "policy",
    "invalid_prompt": "policy",
}
_KIND_OF_STATUS: dict[int, Kind] = {
    401: "auth",
    402: "quota",
    403: "auth",
    404: "no_model",
    408: "capacity",
    413: "context",
    429: "rate",
}
# These have no code of their own, and are known only by the provider's words.
_OVERFLOW = re.compile(
    r"(prompt|input) is too long|maximum (context|prompt) length|input token count.{0,40}exceeds"
    r"|exceeds?.{0,40}context (window|size|length|limit)|context (size|length).{0,20}exceeded"
    r"|reduce the length of the messages",
    re.IGNORECASE,
)
_KIND_OF_WORDS: dict[str, Kind] = {
    r"Your credit balance is too low": "quota",  # Anthropic
    r"You have reached your (specified )?(workspace )?API usage limits": "quota",  # Anthropic
    r"Your .{0,60}(doesn't have any credits|has either used all available credits)": "quota",  # xAI
    r"Incorrect.{1,3}API.{1,3}key": "auth",  # xAI, which at times percent-encodes it
    r"This organization has been disabled": "auth",  # Anthropic
    r"\S+ is not a valid model ID": "no_model",  # OpenRouter
    r"The provided model identifier is invalid": "no_model",  # Bedrock
    r"You don't have access to the model": "no_model",  # Bedrock
    r"Model not found": "no_model",  # xAI
}


class SendFailure(Exception):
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
        self.body_is_cut = False
        self.request_id = ""
        self.retry_after: float | None = None
        self.billed = False  # the provider may charge for the send
        self.seconds = 0.0  # that the send took

    @property
    def worth_retrying(self) -> bool:
        return self.kind in _WORTH_RETRYING


def classify(status: int, body: bytes) -> SendFailure:
    """Class an error response, or with status 200 an error inside a reply."""
    document = decode_object(body.strip().removeprefix(b"[").removesuffix(b"]")) or {}
    error = document.get("error")
    fields: dict[str, Any] = error if isinstance(error, dict) else document
    codes = _codes(fields)
    inner = fields.get("code")
    meant = inner if status == 200 and isinstance(inner, int) and inner >= 400 else status
    message = str(fields.get("message") or error or body)
    kind = _named_kind(codes, message)
    if meant == 429:
        daily = "PerDay" in str(fields.get("details"))  # in the id of a Google quota
        kind = "quota" if daily or kind == "quota" else "rate"
    elif kind is None:
        faulty = meant >= 500 or (meant == 200 and "invalid_request_error" not in codes)
        kind = _KIND_OF_STATUS.get(meant, "capacity" if faulty else "request")
    detail = "an error came inside the reply" if status == 200 else f"HTTP {status}"
    return SendFailure(kind, detail, status=status, code=identifier(*codes), body=body)


def _codes(fields: dict[str, Any]) -> list[str]:
    """Return an error's codes, the most exact first."""
    found: list[object] = []
    match fields.get("details"):
        case {"error_code": code}:  # Anthropic
            found.append(code)
        case list(details):  # Google
            found += [detail.get("reason") for detail in details if isinstance(detail, dict)]
    found += [fields.get(key) for key in ("code", "type", "status")]
    return [code for code in found if isinstance(code, str)]


def _named_kind(codes: list[str], message: str) -> Kind | None:
    """Return the class that an error's codes name, or else its message."""
    for code in codes:
        if code in _KIND_OF_CODE:
            return _KIND_OF_CODE[code]
    for words, kind in _KIND_OF_WORDS.items():
        if re.match(words, message):  # at the start, since the rest may echo a prompt
            return kind
    return "context" if _OVERFLOW.search(message) else None


def identifier(*candidates: str) -> str:
    """The first that is a plain identifier, and so cannot carry a prompt or a control code."""
    return next((text for text in candidates if re.fullmatch(r"[\w.-]{1,64}", text, re.A)), "")
