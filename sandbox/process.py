"""One command that a supervisor runs."""

import contextlib
import os
import socket
from collections.abc import AsyncIterator
from typing import Any, cast

import trio

from sandbox.box import Process
from sandbox.client import SupervisorClient, lost
from sandbox.policy import Limit, SandboxError

_KILL_SECONDS = 15
_SEND_SECONDS = 60
KILLED = 137
# A command holds twice as many descriptors while it is being sent, so only a few are at once.
_SENDING = trio.lowlevel.RunVar[trio.Semaphore]("sending")


class SupervisedProcess(Process):
    """Its status comes from the supervisor, where it cannot be forged."""

    def __init__(
        self,
        connection: trio.socket.SocketType,
        stdin: trio.lowlevel.FdStream,
        stdout: trio.lowlevel.FdStream,
        stderr: trio.lowlevel.FdStream,
    ) -> None:
        self.stdin = stdin
        self.stdout = stdout
        self.stderr = stderr
        self.exceeded: Limit | None = None
        self._connection = connection
        self._reading = trio.Lock()
        self._exit_code: int | None = None
        self._hung_up = False

    async def wait(self) -> int:
        async with self._reading:
            if self._exit_code is None and not self._hung_up:
                await self._read_reply()
        if self._exit_code is None:
            raise lost()
        return self._exit_code

    async def kill(self) -> None:
        with contextlib.suppress(OSError):
            self._connection.shutdown(socket.SHUT_WR)
        with trio.move_on_after(_KILL_SECONDS, shield=True):
            async with self._reading:
                while not self._hung_up:
                    await self._read_reply()

    async def _read_reply(self) -> None:
        try:
            reply = await self._connection.recv(64)
        except (OSError, trio.ClosedResourceError):
            reply = b""
        if not reply:
            self._hung_up = True
            return
        code, limit = reply.decode().split()
        self._exit_code = int(code)
        if limit != "-":
            self.exceeded = cast(Limit, limit)
            self._exit_code = self._exit_code or KILLED


@contextlib.asynccontextmanager
async def open_process(
    supervisor: SupervisorClient, request: dict[str, Any], merge_stderr: bool
) -> AsyncIterator[Process]:
    """Start a command, and kill it when the block ends."""
    senders = _SENDING.get(trio.Semaphore(8))
    _SENDING.set(senders)
    with contextlib.ExitStack() as ours:
        try:
            async with senders:
                process = await _send(supervisor, request, merge_stderr, ours)
        except OSError as error:
            raise SandboxError(
                f"cannot start a command ({error.strerror}): raise `ulimit -n`, or run fewer"
            ) from error
        try:
            yield process
        finally:
            await process.kill()


async def _send(
    supervisor: SupervisorClient,
    request: dict[str, Any],
    merge_stderr: bool,
    ours: contextlib.ExitStack,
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
            del ends[2]
        # Once sent, the command may start, and its death must then be waited for.
        with trio.move_on_after(_SEND_SECONDS, shield=True):
            connection = await supervisor.request("spawn", request, ends)
            return SupervisedProcess(ours.enter_context(connection), *pipes)
    raise SandboxError("the sandbox does not answer: the machine may be overloaded")
