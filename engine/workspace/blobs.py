"""Looking into files of any size. They are mapped from disk, and never read whole."""

import mmap
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import attrs

from engine.workspace.store import SUBMODULE, Entry, Store


@attrs.frozen
class Blobs:
    """No entry, or a submodule's, counts as an empty file."""

    _data: mmap.mmap | bytes
    _spans: dict[str, tuple[int, int]]

    def head(self, entry: Entry | None, size: int) -> bytes:
        start, end = self._span(entry)
        return self._data[start : min(end, start + size)]

    def count(self, entry: Entry | None, value: bytes) -> int:
        """A value that begins with a newline is also found at the file's start."""
        (start, end), found = self._span(entry), 0
        at = max(start - 1, 0)
        while (at := self._data.find(value, at, end)) >= 0:
            at, found = at + (len(value) or 1), found + 1
        return found

    def _span(self, entry: Entry | None) -> tuple[int, int]:
        return self._spans.get(entry.blob, (0, 0)) if entry else (0, 0)


@asynccontextmanager
async def open_blobs(store: Store, entries: Iterable[Entry | None]) -> AsyncIterator[Blobs]:
    names = list({entry.blob for entry in entries if entry and entry.mode != SUBMODULE})
    if not names:
        yield Blobs(b"", {})
        return
    with store.scratch_file() as path, path.open("w+b") as file:
        spans = await store.spill(names, file)
        file.flush()
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            yield Blobs(data, spans)
