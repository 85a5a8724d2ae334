"""One command in a box."""

import contextlib
import socket
from typing import cast

import trio

from sandbox.link import lost
from sandbox.policy import Limit

_KILL_SECONDS = 15
_KILLED = 137


class Process:
    """A running command. Its status comes from the supervisor, where it cannot be forged."""

    def __init__(
        self,
        line: trio.socket.SocketType,
        stdin: trio.lowlevel.FdStream,
        stdout: trio.lowlevel.FdStream,
        stderr: trio.lowlevel.FdStream,
    ) -> None:
        self.stdin = stdin
        self.stdout = stdout
        self.stderr = stderr
        self.exceeded: Limit | None = None
        """The limit for which the command was killed, once it has ended."""
        self._line = line
        self._reading = trio.Lock()
        self._exit_code: int | None = None
        self._hung_up = False

    async def wait(self) -> int:
        """The command's exit code, as soon as it ends, whatever its children still do."""
        async with self._reading:
            if self._exit_code is None and not self._hung_up:
                await self._read_reply()
        if self._exit_code is None:
            raise lost()
        return self._exit_code

    async def kill(self) -> None:
        """Kill the command and all that it started. They are dead when this returns."""
        with contextlib.suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)
        with trio.move_on_after(_KILL_SECONDS, shield=True):
            async with self._reading:
                while not self._hung_up:
                    await self._read_reply()

    async def _read_reply(self) -> None:
        try:
            reply = await self._line.recv(64)
        except (OSError, trio.ClosedResourceError):
            reply = b""
        if not reply:
            self._hung_up = True
            return
        code, limit = reply.decode().split()
        self._exit_code = int(code)
        if limit != "-":
            self.exceeded = cast(Limit, limit)
            self._exit_code = self._exit_code or _KILLED
