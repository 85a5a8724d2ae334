"""Reads a response in batches, since most of a stream's cost is in handling each event alone."""

from __future__ import annotations

import time
import zlib
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing, suppress
from typing import cast

import httpx
import trio

from workers.wire.failures import SendFailure

_MOST_HELD = 2**20
_PIECE = 2**16
_MOST_EXPANDED = 64 * 2**20  # a stream's framing is many times the size of its reply
_WAITED = 0.002  # a longer gap between chunks means that the server is still writing
_LONGEST_NAP = 0.1
_SHARE_OF_NAPS = 0.25  # of the time so far, and so the most by which a reply can be late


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


class Batches:
    """`fill` runs as a task of its own, and gives way only when nothing more has arrived."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._held = bytearray()
        self._ended = False
        self._taker = trio.lowlevel.ParkingLot()
        self._filler = trio.lowlevel.ParkingLot()

    async def fill(self) -> None:
        began = last = 0.0
        async with aclosing(chunks_of(self._response)) as chunks:
            async for chunk in chunks:
                now = time.monotonic()
                began = began or now
                nap = min((now - began) * _SHARE_OF_NAPS, _LONGEST_NAP)
                if _WAITED < now - last < nap:  # more will come meanwhile
                    await trio.sleep(nap)
                    now = time.monotonic()
                last, was_empty = now, not self._held
                self._held += chunk
                if was_empty:
                    self._taker.unpark()
                while len(self._held) > _MOST_HELD:
                    await self._filler.park()
        self._ended = True
        self._taker.unpark()

    async def take(self) -> bytes:
        """All that has arrived. It is empty once the body has ended, cleanly or not."""
        while not self._held and not self._ended:
            await self._taker.park()
            await trio.lowlevel.checkpoint()  # lets `fill` add what came during its nap
        batch = bytes(self._held)
        self._held.clear()
        self._filler.unpark()
        return batch
