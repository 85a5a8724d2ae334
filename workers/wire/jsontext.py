"""JSON to and from parties that cannot be trusted to write it well."""

from __future__ import annotations

import json
import math
import re
from typing import Any

Json = dict[str, Any]

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
# `json.dumps` makes an encoder at each call, and a third of `json.loads` goes on blank space.
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_decode = json.JSONDecoder().raw_decode


def clean(text: str) -> str:
    """Join surrogate pairs and replace lone halves, so that the text can be encoded."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def encode(value: object) -> bytes:
    return clean(_encode(value)).encode()


def decode_strictly(text: str) -> Any:
    """Parse what a model wrote. Raises ValueError, also for a repeated key or a NaN."""
    try:
        value = json.loads(
            text, object_pairs_hook=_unique, parse_constant=_finite, parse_float=_finite
        )
        return json.loads(encode(value)) if _ESCAPED_SURROGATE.search(text) else value
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def decode_object(data: bytes | bytearray) -> dict[str, Any] | None:
    """The object that `data` holds, if that is what it holds."""
    text = data.decode(errors="replace").strip(" \t\r\n")
    try:
        value, end = _decode(text)
    except (ValueError, RecursionError):
        return None
    return value if end == len(text) and isinstance(value, dict) else None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        if key in members:
            raise ValueError(f"the key {key!r} appears twice")
        members[key] = value
    return members


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number
