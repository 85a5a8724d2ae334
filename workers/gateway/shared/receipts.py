"""The record of one request to a model, however often it was sent."""

import uuid
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Literal

import attrs

from workers.events import Cause, Usage
from workers.gateway.secrets.bodies import Inspection
from workers.wire.failures import Kind

Mode = Literal["developer", "governed"]
Objection = Literal[
    "unauthorised",  # no valid token
    "route",  # not one that the token is good for
    "model",  # likewise
    "provider_tool",  # one that would reach the web on a sandbox's behalf
    "malformed",
    "too_large",
    "session_over",  # an earlier failure was final
    "opaque_body",
    "partly_inspected",
    "secret_in_attachment",
    "policy_tightened",
    "cancelled",
]
Reason = Objection | Cause | Kind


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


@attrs.frozen
class Masked:
    kind: str
    count: int


def tally(kinds: Iterable[str]) -> tuple[Masked, ...]:
    counts = Counter(kinds)
    return tuple(Masked(kind, count) for kind, count in sorted(counts.items()))


@attrs.frozen(kw_only=True)
class Attempt:
    """One send."""

    at: str
    status: int | None  # None if no response began
    outcome: Literal["ok", "cancelled"] | Kind
    seconds: float
    first_byte: float | None  # seconds until the response began
    sha256: str  # it differs between attempts only when a budget lowered the output cap
    request_id: str = ""


@attrs.frozen(kw_only=True)
class Receipt:
    """`attrs.asdict` gives its line of receipts.jsonl."""

    id: str = attrs.Factory(lambda: uuid.uuid4().hex)
    at: str = attrs.Factory(timestamp)
    session: str
    caller: str | None = None  # a keyed reference to the token that was offered
    model: str
    route: str = ""
    mode: Mode = "developer"
    sha256: str  # of the exact body that was last sent, or that was refused
    decision: Literal["sent", "refused"]
    reasons: tuple[Reason, ...] = ()  # why it was refused or stopped, and how each send failed
    inspection: Inspection = "none"
    masked: tuple[Masked, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    usage: Usage = attrs.Factory(Usage)
    saved_tokens: int = 0  # an estimate of what `gateway.compress` took out of the request
