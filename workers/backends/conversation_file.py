"""A conversation on disk, an entry a line, so that a session can be resumed."""

from __future__ import annotations

import base64
import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from workers.files import replace_file
from workers.gateway.core import Gateway
from workers.gateway.secrets.bodies import mask_value
from workers.wire.jsontext import decode_object, encode
from workers.wire.messages import Assistant, Message, Result, User

if TYPE_CHECKING:
    import cattrs


@attrs.frozen
class Summary:
    """Stands for the turns that were compacted. It is the first entry of a file."""

    text: str = ""
    turns: int = 0
    said: tuple[str, ...] = ()  # what the user sent during those turns, word for word
    task: str = ""  # in a file, the prompt that the session began with


SavedEntry = Summary | Message
_KINDS: dict[str, type[SavedEntry]] = {
    kind.__name__.lower(): kind for kind in (Summary, User, Assistant, Result)
}


@attrs.frozen
class ConversationFile:
    """It is masked just as a request is, so a resumed session sends the same bytes as before."""

    path: Path
    gateway: Gateway

    def load(self) -> tuple[list[SavedEntry], bool]:
        """The sound entries, and whether any was damaged. A torn last line was never acted on."""
        if not self.path.exists():
            return [], False
        with self.path.open("rb") as file:
            parsed = [_parse(line) for line in file if line.endswith(b"\n")]
        return [entry for entry in parsed if entry is not None], None in parsed

    def append(self, entry: SavedEntry) -> None:
        with self.path.open("ab") as file:
            file.write(self._line(entry))

    def replace(self, entries: Sequence[SavedEntry]) -> None:
        replace_file(self.path, b"".join(map(self._line, entries)))

    def _line(self, entry: SavedEntry) -> bytes:
        # A file or a signed block cannot be masked, so one that holds a secret is left out.
        if isinstance(entry, User | Result) and entry.media:
            clear = tuple(file for file in entry.media if not self._holds_secret(file.data))
            entry = attrs.evolve(entry, media=clear)
        fields = attrs.asdict(entry, filter=lambda field, _: field.name != "media")
        fields = mask_value(json.loads(encode(fields)), self.gateway.masker)
        if fields.get("pieces") and self._holds_secret(encode(fields["pieces"])):
            fields["pieces"] = []
        for file in getattr(entry, "media", ()):
            data = base64.b64encode(file.data).decode()
            stored = {"name": self.gateway.mask(file.name), "media_type": file.media_type}
            fields.setdefault("media", []).append(stored | {"data": data})
        return encode({"kind": type(entry).__name__.lower(), **fields}) + b"\n"

    def _holds_secret(self, data: bytes) -> bool:
        text = data.decode(errors="replace")
        return self.gateway.masker.mask_known(text) != text


def _parse(line: bytes) -> SavedEntry | None:
    fields = decode_object(line) or {}
    try:
        entry = _converter().structure(fields, _KINDS[fields.pop("kind")])
    except (AttributeError, KeyError, TypeError, ValueError, ExceptionGroup):
        return None
    return None if isinstance(entry, Assistant) and not _is_sound(entry) else entry


def _is_sound(turn: Assistant) -> bool:
    places = [piece.kind for piece in turn.pieces].count("call")
    return (
        (not turn.pieces or places == len(turn.calls))
        and len({call.id for call in turn.calls}) == len(turn.calls)
        and all(decode_object(call.arguments.encode()) is not None for call in turn.calls)
    )


@functools.cache
def _converter() -> cattrs.Converter:
    import cattrs

    def exactly(value: Any, kind: type) -> Any:
        if type(value) is not kind:
            raise TypeError(f"not {kind.__name__}")
        return value

    converter = cattrs.Converter(forbid_extra_keys=True)
    for kind in (str, int, bool):
        converter.register_structure_hook(kind, exactly)
    converter.register_structure_hook(bytes, lambda text, _: base64.b64decode(text, validate=True))
    return converter
