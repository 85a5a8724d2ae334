"""Reads the body of a response, with a bound on what a compressed one expands to."""

import zlib
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing, suppress
from typing import cast

import httpx
import trio

from workers.wire.failures import SendFailure

_PIECE = 2**16
_MOST_AHEAD = 64  # chunks, each of at most 64 KiB
_MOST_EXPANDED = 64 * 2**20  # a stream's framing is many times the size of its reply


async def chunks_of(response: httpx.Response) -> AsyncGenerator[bytes, None]:
    """Yield a body until it ends or breaks. Whoever reads it knows whether it was whole.

    A compressed one is expanded a piece at a time, since one chunk can hold a thousand times its
    size.
    """
    compressed = response.headers.get("content-encoding", "").lower() in ("gzip", "deflate")
    inflater, expanded = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    with suppress(httpx.HTTPError, zlib.error):
        async for chunk in cast(AsyncIterable[bytes], response.stream):
            if not compressed:
                yield chunk
                continue
            piece = inflater.decompress(chunk, _PIECE)
            while piece:
                expanded += len(piece)
                if expanded > _MOST_EXPANDED:
                    raise SendFailure("oversized", "the compressed reply expands to over 64 MiB")
                yield piece
                piece = inflater.decompress(inflater.unconsumed_tail, _PIECE)
            if inflater.eof:
                return


class ReadAhead:
    """Joins the chunks that arrive together. Handling each alone doubles the CPU of a turn."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._sender, self._receiver = trio.open_memory_channel[bytes](_MOST_AHEAD)

    async def run(self) -> None:
        """Read the body. Run it as a task beside the one that calls `take`."""
        async with aclosing(chunks_of(self._response)) as chunks:
            async for chunk in chunks:
                try:
                    self._sender.send_nowait(chunk)  # `send` would give way to the other task
                except trio.WouldBlock:
                    await self._sender.send(chunk)
        self._sender.close()

    async def take(self) -> bytes:
        """Wait for data, and return all that has come. It is empty once the body has ended."""
        data = bytearray()
        with suppress(trio.WouldBlock, trio.EndOfChannel):
            while not data:
                data += await self._receiver.receive()
            while True:
                data += self._receiver.receive_nowait()
        return bytes(data)
