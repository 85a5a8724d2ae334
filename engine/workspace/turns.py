"""Lets one task have the machine to itself, where sandboxes can see each other's processes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio


class Turns:
    """A readers-writer lock. A task that waits to be alone holds nobody up, so turns may nest."""

    def __init__(self) -> None:
        self._sharing = 0
        self._alone: trio.lowlevel.Task | None = None
        self._ended = trio.Event()

    @asynccontextmanager
    async def shared(self) -> AsyncIterator[None]:
        while self._alone not in (None, trio.lowlevel.current_task()):
            await self._ended.wait()
        self._sharing += 1
        try:
            yield
        finally:
            self._sharing -= 1
            self._wake_all()

    @asynccontextmanager
    async def alone(self) -> AsyncIterator[None]:
        while self._alone or self._sharing:
            await self._ended.wait()
        self._alone = trio.lowlevel.current_task()
        try:
            yield
        finally:
            self._alone = None
            self._wake_all()

    def _wake_all(self) -> None:
        self._ended.set()
        self._ended = trio.Event()
