"""A request to stop a run: from a signal, a person, a limit or a full disk."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from engine.journal.failures import Unfinished

_Result = TypeVar("_Result")


class Stop:
    def __init__(self) -> None:
        self.status: Unfinished | None = None
        self.reason = ""
        self.exit_code: int | None = None  # for a signal: 128 plus its number
        self._scope = trio.CancelScope()

    def request(self, status: Unfinished, reason: str, exit_code: int | None = None) -> None:
        """The first request counts."""
        if self.status is None:
            self.status, self.reason, self.exit_code = status, reason, exit_code
        self._scope.cancel()

    async def guard(self, work: Callable[[], Awaitable[_Result]]) -> _Result | None:
        """Do the work, unless or until a stop is requested."""
        if self.status is None:
            with trio.CancelScope() as self._scope:
                return await work()
        return None

    async def hold(self) -> None:
        """Inside a `guard`: from now on a request stops only the work of a later one."""
        await trio.lowlevel.checkpoint_if_cancelled()
        self._scope = trio.CancelScope()
