"""What becomes of a reply's text while it arrives."""

from __future__ import annotations

from workers.events import Text
from workers.session import Progress
from workers.wire.jsontext import clean


class Silence:
    committed = False

    async def take(self, chunk: bytes, text: list[Text], *, whole: bool) -> None:
        pass

    def discard(self) -> None:
        pass


class TextLines:
    """Reports text in whole lines, so that there are fewer events."""

    committed = False

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._pieces: list[str] = []
        self._reasoning = False

    async def take(self, chunk: bytes, text: list[Text], *, whole: bool) -> None:
        for delta in text:
            if delta.reasoning != self._reasoning:
                self._flush()
                self._reasoning = delta.reasoning
            ended, newline, rest = delta.text.rpartition("\n")
            if newline:
                self._pieces.append(ended + newline)
                self._flush()
            self._pieces.append(rest)
        if whole:
            self._flush()
        await self._progress.pace()

    def discard(self) -> None:
        self._pieces.clear()

    def _flush(self) -> None:
        if text := "".join(self._pieces):
            self._progress.emit(Text(clean(text), self._reasoning))
        self._pieces.clear()
