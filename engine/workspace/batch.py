"""A git command that stays running and answers one request after another."""

import contextlib
import math
import os
import subprocess
import tempfile
import weakref
from collections.abc import AsyncIterator
from typing import IO

import trio

from engine.workspace.git import Git, GitError

_MOST_PROCESSES = 12
_REQUESTS_A_PROCESS = 2000  # git never frees what it has parsed
_CHUNK = 2**16


class TooLong(Exception):
    """An answer was not read to its end."""


class Conversation:
    """One process. It ends when its input closes, so it cannot outlive the engine."""

    def __init__(self, git: Git, arguments: tuple[str, ...]) -> None:
        self._name = arguments[0]
        self._errors = tempfile.TemporaryFile(dir=git.cwd)  # noqa: SIM115
        process = git.start(*arguments, stderr=self._errors)
        self.close = weakref.finalize(self, _end, process, self._errors)
        assert process.stdin and process.stdout  # noqa: PT018
        self._input, self._output = process.stdin.fileno(), process.stdout.fileno()
        self._buffer = bytearray()
        self.requests = 0

    def send(self, request: str) -> None:
        """It is short and the pipe is empty, so this never waits."""
        self.requests += 1
        with contextlib.suppress(BrokenPipeError):  # reading the answer will say why
            os.write(self._input, os.fsencode(request))

    async def until(self, end: bytes, most: float = math.inf) -> bytes:
        searched = 0
        while (at := self._buffer.find(end, searched)) < 0:
            if searched > most:
                raise TooLong
            searched = max(0, len(self._buffer) - len(end))
            await self._read_more()
        return (await self.exactly(at + len(end)))[:at]

    async def exactly(self, size: int) -> bytes:
        while len(self._buffer) < size:
            await self._read_more()
        taken = bytes(self._buffer[:size])
        del self._buffer[:size]
        return taken

    async def copy(self, size: int, to: IO[bytes]) -> None:
        for start in range(0, size, _CHUNK):
            to.write(await self.exactly(min(_CHUNK, size - start)))

    def failure(self) -> GitError:
        return GitError(self._name, os.pread(self._errors.fileno(), 4000, 0) or b"it was killed")

    async def _read_more(self) -> None:
        await trio.lowlevel.wait_readable(self._output)
        if not (data := os.read(self._output, _CHUNK)):
            raise self.failure()
        self._buffer += data


class Batch:
    """A few such processes, so that in a busy engine no request stands behind a hundred others."""

    def __init__(self, git: Git, *arguments: str) -> None:
        self._git, self._arguments = git, arguments
        self._turns = trio.Semaphore(_MOST_PROCESSES)
        self._idle: list[Conversation] = []

    @contextlib.asynccontextmanager
    async def ask(self, request: str) -> AsyncIterator[Conversation]:
        """The block reads the whole answer. If it fails, the process is not asked again."""
        async with self._turns:
            idle = self._idle
            conversation = idle.pop() if idle else Conversation(self._git, self._arguments)
            try:
                conversation.send(request)
                yield conversation
                if conversation.requests < _REQUESTS_A_PROCESS:
                    idle.append(conversation)
            finally:
                if conversation not in idle:
                    conversation.close()

    def close(self) -> None:
        """A later request starts one again."""
        while self._idle:
            self._idle.pop().close()


def _end(process: subprocess.Popen[bytes], errors: IO[bytes]) -> None:
    with process, errors:
        process.kill()  # it only reads
