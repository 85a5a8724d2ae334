"""Feeds a command's input and collects its output, in bounded memory."""

import array
import contextlib
import fcntl
import os
import select
import termios
from collections.abc import Callable
from typing import BinaryIO

import trio

from sandbox.policy import Cutting

_CHUNK = 256 * 1024
_WIDEST_CHARACTER = 4  # bytes
Sink = Callable[[bytes], object]
Output = tuple[trio.lowlevel.FdStream, Sink]  # A pipe, and what takes its data.


class Excerpt:
    """Keeps the head and the tail of a stream, `limit` bytes in all.

    For a `cutter` it holds a margin beyond each cut too, which is looked at and then dropped.
    """

    def __init__(self, limit: int, cutter: Cutting | None = None) -> None:
        self._limit = limit
        self._cutter = cutter
        self._head_size = limit // 2
        self._tail_size = limit - self._head_size
        self._margin = _WIDEST_CHARACTER * cutter.margin if cutter else 0
        self._head = bytearray()
        self._tail = bytearray()
        self._size = 0

    @property
    def dropped(self) -> int:
        return max(0, self._size - self._limit)

    def add(self, data: bytes) -> None:
        self._size += len(data)
        self._head += data[: self._limit + self._margin - len(self._head)]
        self._tail += data
        del self._tail[: max(0, len(self._tail) - self._tail_size - self._margin)]

    def __bytes__(self) -> bytes:
        if not self.dropped:
            return bytes(self._head)
        head = self._part(self._head, 0, self._head_size)
        tail = self._part(self._tail, len(self._tail) - self._tail_size, len(self._tail))
        return head + b"\n[... %d bytes left out ...]\n" % self.dropped + tail

    def _part(self, data: bytearray, start: int, end: int) -> bytes:
        if self._cutter is None:
            return bytes(data[start:end])
        text = data.decode(errors="surrogateescape")
        first, last = (len(data[:at].decode(errors="surrogateescape")) for at in (start, end))
        return self._cutter.part(text, first, last).encode(errors="surrogateescape")


async def feed(pipe: trio.lowlevel.FdStream, source: bytes | BinaryIO) -> None:
    """Write all of `source` and close the pipe. A command need not read it."""
    with contextlib.suppress(trio.BrokenResourceError), contextlib.closing(pipe):
        if isinstance(source, bytes):
            await pipe.send_all(source)
        else:
            while chunk := source.read(_CHUNK):
                await pipe.send_all(chunk)


async def collect(pipe: trio.lowlevel.FdStream, sink: Sink) -> None:
    while chunk := await pipe.receive_some(_CHUNK):
        sink(chunk)


def collect_rest(pipe: trio.lowlevel.FdStream, sink: Sink) -> bool:
    """Take what is in the pipe now, and tell whether some process can still write to it."""
    waiting = array.array("i", [0])
    fcntl.ioctl(pipe.fileno(), termios.FIONREAD, waiting)
    if waiting[0]:
        with contextlib.suppress(BlockingIOError):
            sink(os.read(pipe.fileno(), waiting[0]))
    poll = select.poll()
    poll.register(pipe.fileno(), select.POLLIN)
    return not any(event & select.POLLHUP for _, event in poll.poll(0))
