"""The process of one embedded model. All sessions that use the model share it."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import trio

from workers.errors import SessionFailed
from workers.wire.jsontext import decode_object, encode
from workers.wire.lines import LineSplitter

_HOST = Path(__file__).with_name("host.py")
_MAX_LINE = 2**20
_SHOWN = 400
_RUNTIMES = trio.lowlevel.RunVar[dict[str, "Runtime"]]("runtimes")


class Runtime:
    """Whoever holds `turn` may give it a job. A job that is not read to its end must `stop` it."""

    def __init__(self, name: str) -> None:
        self.turn = trio.Semaphore(1)
        self._name = name
        self._users = 0
        self._host: _Host | None = None
        self._window = 0

    @classmethod
    def join(cls, name: str) -> Runtime:
        _RUNTIMES.set(runtimes := _RUNTIMES.get({}))
        runtime = runtimes.setdefault(name, cls(name))
        runtime._users += 1
        return runtime

    async def leave(self) -> None:
        self._users -= 1
        if not self._users:
            await self.stop()

    async def window(self) -> int:
        """Loads the model, if that has not been done."""
        if self._host is None:
            self._host = _Host(self._name)
            try:
                hello = await self.receive()
                if "error" in hello:
                    raise SessionFailed(
                        "provider",
                        f"the embedded model {self._name} could not be loaded: "
                        f"{' '.join(hello['error'].split())[:_SHOWN]}; check its name, and that "
                        "the hub can be reached",
                    )
            except BaseException:
                await self.stop()
                raise
            self._window = hello["window"] or 0
        return self._window

    async def submit(self, job: dict[str, Any]) -> None:
        await self.window()
        assert self._host is not None
        await self._host.send(job)

    async def receive(self) -> dict[str, Any]:
        assert self._host is not None
        return await self._host.receive()

    async def stop(self) -> None:
        """Generation cannot be interrupted in any other way. The next job loads it again."""
        host, self._host = self._host, None
        if host:
            await host.kill()


class _Host:
    def __init__(self, name: str) -> None:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-I", _HOST, name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            start_new_session=True,  # the engine, and not the terminal, decides when it ends
        )
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._jobs = _stream(self._process.stdin)
        self._answers = _stream(self._process.stdout)
        self._splitter = LineSplitter(_MAX_LINE)
        self._lines: deque[bytes | None] = deque()

    async def send(self, job: dict[str, Any]) -> None:
        with suppress(trio.BrokenResourceError):  # `receive` will say why
            await self._jobs.send_all(encode(job) + b"\n")

    async def receive(self) -> dict[str, Any]:
        while not self._lines:
            if not (chunk := await self._answers.receive_some()):
                self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _SHOWN))
                said = re.sub(r"\x1b\[[\d;]*m", "", self._log.read().decode(errors="replace"))
                raise SessionFailed(
                    "machine",
                    "the embedded model's process ended, perhaps for want of memory: "
                    + " ".join(said.split()),
                )
            self._lines.extend(self._splitter.feed(chunk))
        return decode_object(self._lines.popleft() or b"") or {"error": "it broke its protocol"}

    async def kill(self) -> None:
        self._process.kill()
        for file in (self._jobs, self._answers, self._log):
            file.close()
        with trio.CancelScope(shield=True):
            await trio.to_thread.run_sync(self._process.wait)


def _stream(pipe: IO[bytes]) -> trio.lowlevel.FdStream:
    with pipe:
        return trio.lowlevel.FdStream(os.dup(pipe.fileno()))
