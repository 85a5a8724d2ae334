"""Masks the body of a request, whatever its wire, and reads only what is new in it."""

from __future__ import annotations

import base64
import binascii
import json
import re
from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any, Literal

import attrs

from workers.gateway.secrets.masking import MIN_SECRET_LENGTH, Finding, Masker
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
_DECODER = json.JSONDecoder()
_MEMBER = re.compile(r'\s*[{,]\s*("[\w.-]*")\s*:\s*', re.ASCII)
_ELEMENT = re.compile(r"\s*[\[,]\s*(?=[^\]\s])")
_ARRAY_END = re.compile(r"\[?\s*\]")
_MOST_REMEMBERED = 16 * 2**20  # bytes, of the bodies before the last
# Only a value that ends so cannot be the beginning of a longer one.
_CLOSERS = ("}", "]", '"')


@attrs.frozen
class Screened:
    """A body as it may leave."""

    body: bytes = attrs.field(repr=False)
    findings: Sequence[Finding]
    inspection: Inspection
    leaks: bool = False  # a known secret is in a binary attachment, where it cannot be masked


@attrs.define
class _Walk:
    """Masks parsed JSON, and notes what it met."""

    masker: Masker
    findings: list[Finding] = attrs.Factory(list)
    partial: bool = False
    leaks: bool = False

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
        if isinstance(value, str):
            return self.masker.mask(value, self.findings)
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
        return self.masker.mask(text, self.findings)

    def _name(self, text: str) -> str:
        return self.masker.mask_known(text, self.findings)

    def _nested(self, text: str) -> str:
        """JSON inside a string. A secret in it is spelled with a second layer of escapes."""
        try:
            value = json.loads(text)
        except ValueError:
            return self.masker.mask(text, self.findings)
        before = len(self.findings)
        masked = self.data(value)
        if len(self.findings) > before:
            text = encode(masked).decode()
        return self.masker.mask_known(text, self.findings)  # as a number, or under a repeated key

    def _media(self, encoded: str) -> str:
        try:
            content = base64.b64decode(encoded, altchars=b"-_", validate=True)
        except (binascii.Error, ValueError):
            self.partial = True
            return self.masker.mask(encoded, self.findings)
        text = content.decode(errors="surrogateescape")
        if content.startswith(b"%PDF") or not _is_text(text):
            self.partial = True
            self.leaks |= self.masker.mask_known(text) != text
            return encoded
        masked = self.masker.mask(text, self.findings)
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


@attrs.frozen
class _Piece:
    """A stretch of a body, and what masking made of it."""

    text: str
    masked: str
    findings: tuple[Finding, ...] = ()
    partial: bool = False
    leaks: bool = False


def _joined(pieces: Sequence[_Piece]) -> _Piece:
    text = "".join(piece.text for piece in pieces)
    findings = tuple(finding for piece in pieces for finding in piece.findings)
    return _Piece(
        text,
        "".join(piece.masked for piece in pieces) if findings else text,
        findings,
        any(piece.partial for piece in pieces),
        any(piece.leaks for piece in pieces),
    )


_Members = dict[str, list[_Piece]]


@attrs.define(eq=False)
class _Remembered:
    context: Hashable
    size: int
    members: _Members
    repeated: int = 0  # how many of its pieces the body that is being read has too

    @property
    def is_superseded(self) -> bool:
        pieces = (piece for own in self.members.values() for piece in own)
        return self.repeated == sum(piece.text.endswith(_CLOSERS) for piece in pieces)

    def repeats(self, key: str, text: str, position: int) -> list[_Piece]:
        """The first pieces of a member, as far as the text has them too."""
        again = []
        for piece in self.members.get(key, ()):
            if not piece.text.endswith(_CLOSERS) or not text.startswith(piece.text, position):
                break
            again.append(piece)
            position += len(piece.text)
        self.repeated += len(again)
        return again


class BodyMasker:
    """Reuses its work on the last `memory` bodies, but only where the text is the very same."""

    def __init__(self, memory: int = 1) -> None:
        self._earlier: deque[_Remembered] = deque(maxlen=memory)

    def screen(self, body: bytes, masker: Masker, route: Hashable) -> Screened:
        earlier = [each for each in self._earlier if each.context == (masker, route)]
        for each in earlier:
            each.repeated = 0
        try:
            pieces, members = _split(body.decode(), masker, earlier)
        except (ValueError, RecursionError):
            return _screen_opaque(body, masker)
        for each in earlier:  # so one body is kept for a conversation, and not one for each turn
            if each.is_superseded:
                self._earlier.remove(each)
        while sum(each.size for each in self._earlier) > _MOST_REMEMBERED:
            self._earlier.popleft()
        self._earlier.append(_Remembered((masker, route), len(body), members))
        findings = [finding for piece in pieces for finding in piece.findings]
        return Screened(
            "".join(piece.masked for piece in pieces).encode() if findings else body,
            findings,
            "partial" if any(piece.partial for piece in pieces) else "full",
            any(piece.leaks for piece in pieces),
        )


def _split(text: str, masker: Masker, earlier: list[_Remembered]) -> tuple[list[_Piece], _Members]:
    """Raises ValueError unless the text is one JSON object."""
    pieces: list[_Piece] = []
    members, position = {}, 0
    while head := _MEMBER.match(text, position):
        key, position = head[1][1:-1], head.end()
        members[key] = own = _member(key, text, position, masker, earlier)
        pieces += [_plain(head[0], masker), *own]
        position += _length(own)
        if text.startswith("[", head.end()):
            if not (end := _ARRAY_END.match(text, position)):
                raise ValueError("an array does not end")
            pieces.append(_plain(end[0], masker))
            position = end.end()
    if text[position:].strip() != "}":
        return [_read("", text, 0, len(text) - len(text.lstrip()), masker, whole=True)], {}
    return [*pieces, _plain(text[position:], masker)], members


def _member(
    key: str, text: str, position: int, masker: Masker, earlier: list[_Remembered]
) -> list[_Piece]:
    """Its value, or the elements of its array. Those that came again are joined into one."""
    repeats = [each.repeats(key, text, position) for each in earlier]
    again = max(repeats, key=_length) if repeats else []
    pieces = [_joined(again)] if len(again) > 1 else again
    if not text.startswith("[", position):
        return pieces or [_read(key, text, position, position, masker)]
    position += _length(again)
    while lead := _ELEMENT.match(text, position):
        pieces.append(_read(key, text, position, lead.end(), masker))
        position += len(pieces[-1].text)
    return pieces


def _length(pieces: Sequence[_Piece]) -> int:
    return sum(len(piece.text) for piece in pieces)


def _read(
    key: str, text: str, start: int, value_at: int, masker: Masker, *, whole: bool = False
) -> _Piece:
    value, end = _DECODER.raw_decode(text, value_at)
    if whole and (text[end:].strip() or not isinstance(value, dict)):
        raise ValueError("not one object")
    walk = _Walk(masker)
    masked, own = walk.member(key, value), text[start:end]
    shown = text[start:value_at] + encode(masked).decode() if walk.findings else own
    return _Piece(own, shown, tuple(walk.findings), walk.partial, walk.leaks)


def _plain(text: str, masker: Masker) -> _Piece:
    if len(text) < MIN_SECRET_LENGTH:
        return _Piece(text, text)
    findings: list[Finding] = []
    return _Piece(text, masker.mask_known(text, findings), tuple(findings))


def _screen_opaque(body: bytes, masker: Masker) -> Screened:
    """What can be read in it is masked, but nobody can say what else it holds."""
    findings: list[Finding] = []
    masked = masker.mask(body.decode(errors="surrogateescape"), findings)
    return Screened(masked.encode(errors="surrogateescape"), findings, "none")
