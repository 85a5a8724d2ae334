"""Masks the body of a request, whatever its wire."""

import base64
import binascii
import json
import re
from collections.abc import Sequence
from typing import Any, Literal

import attrs

from workers.gateway.secrets.masking import MaskedValue, Masker
from workers.wire.jsontext import encode

Inspection = Literal["full", "partial", "none"]

_SIGNATURES = frozenset({"thoughtSignature", "thought_signature", "encrypted_content"})
# The protocol's own words, which a broad pattern must not garble.
_NAMES = frozenset(
    {"role", "type", "model", "name", "id", "call_id", "tool_call_id", "tool_use_id"}
)
# Under these lies a tool's own object, in which no key means anything to the protocol.
_TOOL_DATA = frozenset({"args", "arguments", "input", "response"})
_MEDIA_HOLDERS = frozenset({"inlineData", "inline_data", "input_audio", "source"})
_MEDIA_URLS = frozenset({"url", "image_url", "file_data"})
_DATA_URL = re.compile(r"data:[\w.+/=;-]{0,100};base64,")


@attrs.frozen
class Screened:
    """A body as it may leave."""

    body: bytes = attrs.field(repr=False)
    findings: Sequence[MaskedValue]
    inspection: Inspection
    leaks: bool = False  # a known secret is in a binary attachment, where it cannot be masked


@attrs.define
class _Walk:
    """Masks parsed JSON, and notes what it met."""

    masker: Masker
    findings: list[MaskedValue] = attrs.Factory(list)
    partial: bool = False
    leaks: bool = False

    def body(self, members: dict[str, Any]) -> dict[str, Any]:
        """Mask a whole request. Unlike a block in it, it can never pass for signed."""
        return {self._name(name): self.member(name, value) for name, value in members.items()}

    def member(self, key: str, value: Any) -> Any:
        if isinstance(value, str):
            return self._text(key, value)
        if isinstance(value, list):
            return [self.member(key, item) for item in value]
        if not isinstance(value, dict):
            return value
        if _is_signed(value):
            return value
        return {self._name(name): self._field(key, value, name) for name in value}

    def _field(self, key: str, holder: dict[str, Any], name: str) -> Any:
        value = holder[name]
        if name in _TOOL_DATA and isinstance(value, dict):
            return self.data(value)
        is_media = name == "data" and key in _MEDIA_HOLDERS and holder.get("type") != "text"
        return (
            self._media(value) if is_media and isinstance(value, str) else self.member(name, value)
        )

    def data(self, value: Any) -> Any:
        """Mask a tool's own value, in which nothing is the protocol's."""
        if isinstance(value, str):
            return self.masker.mask_cached(value, self.findings)
        if isinstance(value, int | float):
            digits = str(value)
            masked = self.masker.mask_known(digits, self.findings)
            return value if masked == digits else masked
        if isinstance(value, list):
            return [self.data(item) for item in value]
        if isinstance(value, dict):
            return {self.data(name): self.data(item) for name, item in value.items()}
        return value

    def _text(self, key: str, text: str) -> str:
        if key in _SIGNATURES:
            return text
        if key in _NAMES:
            return self._name(text)
        if key == "arguments":
            return self._nested(text)
        if key in _MEDIA_URLS and (head := _DATA_URL.match(text)):
            return head[0] + self._media(text[head.end() :])
        return self.masker.mask_cached(text, self.findings)

    def _name(self, text: str) -> str:
        return self.masker.mask_known(text, self.findings)

    def _nested(self, text: str) -> str:
        """JSON inside a string. A secret in it is spelled with a second layer of escapes."""
        try:
            value = json.loads(text)
        except ValueError:
            return self.masker.mask_cached(text, self.findings)
        before = len(self.findings)
        masked = self.data(value)
        if len(self.findings) > before:
            text = encode(masked).decode()
        return self.masker.mask_known(text, self.findings)  # under a repeated key

    def _media(self, encoded: str) -> str:
        try:
            content = base64.b64decode(encoded, altchars=b"-_", validate=True)
        except (binascii.Error, ValueError):
            self.partial = True
            return self.masker.mask_cached(encoded, self.findings)
        text = content.decode(errors="surrogateescape")
        if content.startswith(b"%PDF") or not _is_text(text):
            self.partial = True
            self.leaks |= self.masker.mask_known(text) != text
            return encoded
        masked = self.masker.mask_cached(text, self.findings)
        return encoded if masked == text else base64.b64encode(masked.encode()).decode()


def _is_text(text: str) -> bool:
    return not re.search("[\0\udc80-\udcff]", text)


def _is_signed(block: dict[str, Any]) -> bool:
    """The provider wrote it, from masked input, and refuses it back with any change."""
    match block:
        case {"type": "thinking" | "reasoning.text", "signature": str(seal)}:
            return bool(seal)
        case {"type": "reasoning", "encrypted_content": str(seal)}:
            return bool(seal)
        case {"thought": True, "thoughtSignature": str(seal)}:
            return bool(seal)
    return block.get("type") in ("redacted_thinking", "reasoning.encrypted")


def mask_value(value: Any, masker: Masker) -> Any:
    """Parsed JSON in a wire's form, with signed blocks and binary media left as they are."""
    return _Walk(masker).member("", value)


def screen_body(body: bytes, masker: Masker) -> Screened:
    """Mask a request's body. One that holds no secret keeps its very bytes."""
    walk = _Walk(masker)
    try:
        members, repeats_a_key = _parse(body)
        masked = walk.body(members)
        # Parsing drops the first value of a repeated key unread, so that value must not be sent.
        if walk.findings or repeats_a_key:
            body = encode(masked)
    except (ValueError, RecursionError):
        return _screen_opaque(body, masker)
    return Screened(body, walk.findings, "partial" if walk.partial else "full", walk.leaks)


def _parse(body: bytes) -> tuple[dict[str, Any], bool]:
    """Return the body's one JSON object, and whether it repeats a key. Raises ValueError."""
    repeats_a_key = False

    def make_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal repeats_a_key
        members = dict(pairs)
        if len(members) < len(pairs):
            repeats_a_key = True
        return members

    value = json.loads(body.decode(), object_pairs_hook=make_object)
    if not isinstance(value, dict):
        raise ValueError("it is not one JSON object")
    return value, repeats_a_key


def _screen_opaque(body: bytes, masker: Masker) -> Screened:
    """What can be read in it is masked, but nobody can say what else it holds."""
    findings: list[MaskedValue] = []
    masked = masker.mask(body.decode(errors="surrogateescape"), findings)
    return Screened(masked.encode(errors="surrogateescape"), findings, "none")
