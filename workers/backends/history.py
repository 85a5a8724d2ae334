"""A conversation on disk, a message a line, so that a session can be resumed."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path

import attrs

from workers.wire.jsontext import decode_object, encode
from workers.wire.messages import Assistant, Call, Message, Result, User

_KINDS = {"user": User, "assistant": Assistant, "result": Result}


@attrs.frozen
class History:
    path: Path
    mask: Callable[[str], str]

    def load(self) -> list[Message]:
        """The messages before the first torn or damaged line. The file is cut back to them."""
        messages: list[Message] = []
        if not self.path.exists():
            return messages
        sound = 0
        with self.path.open("rb") as file:
            for line in file:
                if not line.endswith(b"\n") or (message := _parse(line)) is None:
                    break
                messages.append(message)
                sound += len(line)
        os.truncate(self.path, sound)
        return messages

    def append(self, message: Message) -> None:
        fields = attrs.asdict(
            message, value_serializer=lambda _, __, v: self.mask(v) if isinstance(v, str) else v
        )
        if isinstance(message, User):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab") as file:
            file.write(encode({"kind": type(message).__name__.lower(), **fields}) + b"\n")


def _parse(line: bytes) -> Message | None:
    fields = decode_object(line) or {}
    try:
        if "calls" in fields:
            fields["calls"] = tuple(Call(**call) for call in fields["calls"])
        message: Message = _KINDS[fields.pop("kind")](**fields)
    except (KeyError, TypeError):
        return None
    return message
