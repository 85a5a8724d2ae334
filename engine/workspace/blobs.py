"""Looking into files of any size. They are mapped from disk, and never read whole."""

import mmap
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import attrs

from engine.workspace.store import SUBMODULE, Entry, Store


@attrs.frozen
class MappedBlobs:
    """The contents of some entries. No entry, or a submodule's, counts as an empty file."""

    _data: mmap.mmap | bytes
    _spans: dict[str, tuple[int, int]]

    def head(self, entry: Entry | None, size: int) -> bytes:
        start, end = self._span(entry)
        return self._data[start : min(end, start + size)]

    def count(self, entry: Entry | None, value: bytes) -> int:
        """Count a value in a file. One that begins with a newline is also found at its start."""
        start, end = self._span(entry)
        found = 0
        at = self._data.find(value, max(start - 1, 0), end)  # git's header ends with a newline
        while at >= 0:
            found += 1
            at = self._data.find(value, at + max(len(value), 1), end)
        return found

    def _span(self, entry: Entry | None) -> tuple[int, int]:
        return self._spans.get(entry.blob, (0, 0)) if entry else (0, 0)


@asynccontextmanager
async def open_blobs(store: Store, entries: Iterable[Entry | None]) -> AsyncIterator[MappedBlobs]:
    names = {entry.blob for entry in entries if entry and entry.mode != SUBMODULE}
    if not names:
        yield MappedBlobs(b"", {})
        return
    async with store.mapped(names) as (data, spans):
        yield MappedBlobs(data, spans)
