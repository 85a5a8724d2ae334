"""A nursery for helpers that must not change how the caller's errors look."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio


@asynccontextmanager
async def open_helpers() -> AsyncIterator[trio.Nursery]:
    """Its tasks are cancelled when the block ends, and a lone error is not wrapped in a group."""
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        # A cancellation that is dropped here comes again at the next checkpoint.
        _, failures = group.split(trio.Cancelled)
        if failures is None or len(failures.exceptions) > 1:
            raise
        error = failures.exceptions[0]
    else:
        return
    raise error
