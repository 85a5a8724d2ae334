"""One command in a box."""

import contextlib
import os
import socket
from collections.abc import AsyncIterator
from typing import Any, cast

import trio

from sandbox.link import Link, lost
from sandbox.policy import Limit, SandboxError

_KILL_SECONDS = 15
_SEND_SECONDS = 60
_KILLED = 137
# A command holds twice as many descriptors while it is being sent, so only a few are at once.
_SENDING = trio.lowlevel.RunVar[trio.Semaphore]("sending")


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


@contextlib.asynccontextmanager
async def open_process(
    link: Link, request: dict[str, Any], merge_stderr: bool
) -> AsyncIterator[Process]:
    """Start a command, and kill it when the block ends."""
    _SENDING.set(turns := _SENDING.get(trio.Semaphore(8)))
    with contextlib.ExitStack() as ours:
        try:
            async with turns:
                process = await _send(link, request, merge_stderr, ours)
        except OSError as error:
            raise SandboxError(
                f"cannot start a command ({error.strerror}): raise `ulimit -n`, or run fewer"
            ) from error
        try:
            yield process
        finally:
            await process.kill()


async def _send(
    link: Link, request: dict[str, Any], merge_stderr: bool, ours: contextlib.ExitStack
) -> Process:
    pipes, ends = [], []
    with contextlib.ExitStack() as theirs:
        for is_input in (True, False, False):
            readable, writable = os.pipe()
            near, far = (writable, readable) if is_input else (readable, writable)
            theirs.callback(os.close, far)
            pipes.append(ours.enter_context(contextlib.closing(trio.lowlevel.FdStream(near))))
            ends.append(far)
        if merge_stderr:
            ends[2] = ends[1]
        # Once sent, the command may start, and its death must then be waited for.
        with trio.move_on_after(_SEND_SECONDS, shield=True):
            return Process(ours.enter_context(await link.request("spawn", request, ends)), *pipes)
    raise SandboxError("the sandbox does not answer: the machine may be overloaded")
