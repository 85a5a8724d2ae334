"""Reads a response in batches, since most of a stream's cost is in handling each event alone."""

from __future__ import annotations

import time
from collections.abc import AsyncIterable
from contextlib import suppress
from typing import cast

import httpx
import trio

_MOST_HELD = 2**20
_WAITED = 0.002  # a longer gap between chunks means that the server is still writing
_LONGEST_NAP = 0.1
_SHARE_OF_NAPS = 0.25  # of the time so far, and so the most by which a reply can be late


class Batches:
    """`fill` runs as a task of its own, and gives way only when nothing more has arrived."""

    def __init__(self, response: httpx.Response) -> None:
        self._response = response
        self._held = bytearray()
        self._ended = False
        self._taker = trio.lowlevel.ParkingLot()
        self._filler = trio.lowlevel.ParkingLot()

    async def fill(self) -> None:
        response = self._response
        encoded = response.headers.get("content-encoding", "identity") != "identity"
        chunks = response.aiter_bytes() if encoded else cast(AsyncIterable[bytes], response.stream)
        began = last = 0.0
        with suppress(httpx.HTTPError):  # whoever reads the reply knows whether it was whole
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
