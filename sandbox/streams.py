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

_CHUNK = 256 * 1024
Sink = Callable[[bytes], object]


class Excerpt:
    """Keeps the head and the tail of a stream, `limit` bytes in all."""

    def __init__(self, limit: int) -> None:
        self._head_size = limit // 2
        self._tail_size = limit - self._head_size
        self._head = bytearray()
        self._tail = bytearray()
        self.dropped = 0

    def add(self, data: bytes) -> None:
        room = self._head_size - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        excess = max(0, len(self._tail) - self._tail_size)
        del self._tail[:excess]
        self.dropped += excess

    def __bytes__(self) -> bytes:
        marker = b"\n[... %d bytes left out ...]\n" % self.dropped if self.dropped else b""
        return bytes(self._head + marker + self._tail)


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
