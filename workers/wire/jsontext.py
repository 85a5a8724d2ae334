"""JSON to and from parties that cannot be trusted to write it well."""

import json
import math
import re
from typing import Any

Json = dict[str, Any]

# Lists and objects inside each other. Code that walks a parsed value may recurse this far.
MAX_DEPTH = 64
# What a model wrote can lie inside a provider's reply, a program's event or a saved entry.
_MAX_DOCUMENT_DEPTH = MAX_DEPTH + 36

_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class TooDeep(ValueError):
    """JSON that is nested past the limit."""

    def __init__(self, limit: int) -> None:
        super().__init__(f"lists and objects are nested more than {limit} deep")


def clean(text: str) -> str:
    """Join surrogate pairs and replace lone halves, so that the text can be encoded."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def encode(value: object) -> bytes:
    return clean(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()


def decode_strictly(text: str, max_depth: int = MAX_DEPTH) -> Any:
    """Parse what a model wrote. Raises ValueError, also for a repeated key, a NaN or TooDeep."""
    try:
        value = json.loads(
            text, object_pairs_hook=_unique, parse_constant=_finite, parse_float=_finite
        )
    except RecursionError:
        raise TooDeep(max_depth) from None
    check_depth(value, max_depth)
    return json.loads(encode(value)) if _ESCAPED_SURROGATE.search(text) else value


def is_torn(text: str) -> bool:
    """Whether `text` is not whole JSON. What is too deep to tell is left to `decode_strictly`."""
    try:
        json.loads(text)
    except ValueError:
        return True
    except RecursionError:
        pass
    return False


def parse_object(data: bytes | bytearray) -> Json:
    """Parse a document that holds one object. Raises ValueError, which may be TooDeep."""
    text = data.decode(errors="replace")
    try:
        value = json.loads(text)
    except RecursionError:
        raise TooDeep(_MAX_DOCUMENT_DEPTH) from None
    if not isinstance(value, dict):
        raise ValueError("it is not one JSON object")
    # Counting is much quicker than walking, and clears nearly every event of a stream.
    if text.count("{") + text.count("[") > _MAX_DOCUMENT_DEPTH:
        check_depth(value, _MAX_DOCUMENT_DEPTH)
    return value


def decode_object(data: bytes | bytearray) -> Json | None:
    """The object that `data` holds, or None if `parse_object` refuses it."""
    try:
        return parse_object(data)
    except ValueError:
        return None


def check_depth(value: object, max_depth: int = MAX_DEPTH) -> None:
    """Raise TooDeep if lists and objects are nested more than `max_depth` deep in `value`."""
    level = [value] if isinstance(value, list | dict) else []
    for _ in range(max_depth):
        if not level:
            return
        # By identity, since YAML's aliases can put one list in many places.
        inner = {
            id(item): item
            for outer in level
            for item in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(item, list | dict)
        }
        level = list(inner.values())
    if level:
        raise TooDeep(max_depth)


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
