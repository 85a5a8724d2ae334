"""Nurseries whose failures look like those of ordinary code."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio


@asynccontextmanager
async def open_nursery() -> AsyncIterator[trio.Nursery]:
    """Like trio's, but it raises the first failure itself, so that a plain `except` works."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
    except BaseExceptionGroup as group:
        # A cancellation that is dropped here comes again at the next checkpoint.
        failure: BaseException = group.split(trio.Cancelled)[1] or group
        while isinstance(failure, BaseExceptionGroup):
            failure = failure.exceptions[0]
    else:
        return
    raise failure


@asynccontextmanager
async def open_helpers() -> AsyncIterator[trio.Nursery]:
    """The same, for tasks that are cancelled when the block ends."""
    async with open_nursery() as nursery:
        yield nursery
        nursery.cancel_scope.cancel()
