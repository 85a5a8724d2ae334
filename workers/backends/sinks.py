"""What becomes of a reply's text while it arrives."""

from workers.backends.line_buffer import LineBuffer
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
        self._buffer = LineBuffer()
        self._reasoning = False

    async def take(self, chunk: bytes, text: list[Text], *, whole: bool) -> None:
        for delta in text:
            if delta.reasoning != self._reasoning:
                self._emit(self._buffer.flush())
                self._reasoning = delta.reasoning
            self._emit(self._buffer.add(delta.text))
        if whole:
            self._emit(self._buffer.flush())
        await self._progress.pace()

    def discard(self) -> None:
        self._buffer.flush()

    def _emit(self, text: str) -> None:
        if text:
            self._progress.emit(Text(clean(text), self._reasoning))
