"""The record of one request to a model, however often it was sent."""

from __future__ import annotations

from typing import Literal

import attrs

from workers.events import Usage


@attrs.frozen(kw_only=True)
class Receipt:
    """`attrs.asdict` gives its line of receipts.jsonl."""

    session: str
    model: str
    sha256: str  # of the exact body that was last sent, or that was refused
    decision: Literal["sent", "refused"]
    reasons: tuple[str, ...] = ()  # why it was refused, or how each failed send failed
    masked: tuple[str, ...] = ()
    attempts: int = 0
    usage: Usage = attrs.Factory(Usage)
