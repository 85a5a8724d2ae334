"""Drains a program that prints JSON lines, in bounded memory, until it is done."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any

import attrs
import trio

from sandbox import Process, open_helpers
from workers.backends.base import exit_failure
from workers.backends.programs.line import ModelEndpoint
from workers.backends.programs.recipe import FinalReport, Translator
from workers.errors import SessionFailed
from workers.events import Event, Notice, ToolResult
from workers.gateway.secrets.cutting import StreamTail
from workers.session import Ending, Progress
from workers.wire.jsontext import TooDeep, decode_object, encode, parse_object
from workers.wire.lines import LineSplitter

_GRACE_SECONDS = 3  # to exit after its final event
_DRAIN_SECONDS = 30
_MAX_LINE = 8 * 2**20
_KEPT_STDERR = 16 * 1024
_MAX_RESULT = 30_000


class ProcessMonitor:
    def __init__(
        self, name: str, translator: Translator, endpoint: ModelEndpoint, progress: Progress
    ) -> None:
        self.report: FinalReport | None = None
        self._name = name
        self._translator = translator
        self._endpoint = endpoint
        self._progress = progress
        self._cutter = endpoint.spec.gateway.cutter
        self._stderr = StreamTail(self._cutter, _KEPT_STDERR)
        self._exceeded: str | None = None
        self._wait_for_exit = trio.CancelScope()

    async def follow(
        self, process: Process, feed: Callable[[trio.abc.SendStream], Awaitable[None]]
    ) -> None:
        async def stop_when_given_up() -> None:
            await self._endpoint.wait_until_given_up()
            self._wait_for_exit.cancel()

        async def write_input() -> None:
            with suppress(trio.BrokenResourceError):
                async with process.stdin:
                    await feed(process.stdin)

        drained = [trio.Event(), trio.Event()]
        self._progress.exit_code = None
        async with open_helpers() as helpers:
            helpers.start_soon(stop_when_given_up)
            helpers.start_soon(write_input)
            helpers.start_soon(self._read_events, process.stdout, drained[0])
            helpers.start_soon(self._read_stderr, process.stderr, drained[1])
            with self._wait_for_exit:
                self._progress.exit_code = await process.wait()
                self._exceeded = process.exceeded
            await process.kill()  # what it left running would hold the pipes open
            with trio.move_on_after(_DRAIN_SECONDS):
                for pipe in drained:
                    await pipe.wait()

    def ending(self) -> Ending:
        """It succeeded only if the gateway's record, its final event and its exit code agree."""
        spec, report, code = self._endpoint.spec, self.report, self._progress.exit_code
        self._endpoint.raise_failure()
        if report and report.failed:
            said = spec.gateway.mask(report.text)[:2000]
            raise SessionFailed("crashed", f"{self._name} reported an error: {said}")
        if code or not report:
            what = self._name if report else f"{self._name} gave no final result, and"
            if self._exceeded:
                what = f"{self._name} passed its `{self._exceeded}` limit, and"
            raise exit_failure(spec, what, code, str(self._stderr).encode())
        return self._endpoint.ending(self._name, report)

    async def _read_events(self, stdout: trio.abc.ReceiveStream, drained: trio.Event) -> None:
        lines = LineSplitter(_MAX_LINE)
        async for chunk in stdout:
            for line in lines.feed(bytes(chunk)):
                self._read_line(line)
            await self._progress.pace()
        for line in lines.feed(b"\n"):
            self._read_line(line)
        self._take(self._translator.end())
        drained.set()

    def _read_line(self, line: bytes | None) -> None:
        if line is None:
            self._progress.emit(Notice(f"skipped a line of over 8 MiB from {self._name}"))
            return
        try:
            event = parse_object(line)
        except TooDeep as error:
            self._progress.emit(Notice(f"skipped an event from {self._name}: {error}"))
            return
        except ValueError:
            return  # programs log to standard output too
        try:
            self._take(self._translator.read(_without_surrogates(event)))
        except (AttributeError, LookupError, TypeError, ValueError):
            self._progress.emit(Notice(f"skipped an event of unknown form from {self._name}"))

    def _take(self, items: Iterable[Event | FinalReport]) -> None:
        for item in items:
            if isinstance(item, ToolResult):
                if item.name == self._translator.shell_tool:
                    self._progress.commands += 1
                output = self._cutter.head(item.output, _MAX_RESULT)
                self._progress.emit(attrs.evolve(item, output=output))
            elif not isinstance(item, FinalReport):
                self._progress.emit(item)
            elif not (self.report and self.report.failed):
                self.report = item
                self._wait_for_exit.deadline = trio.current_time() + _GRACE_SECONDS

    async def _read_stderr(self, stderr: trio.abc.ReceiveStream, drained: trio.Event) -> None:
        async for chunk in stderr:
            self._stderr.add(chunk)
        drained.set()


def _without_surrogates(event: dict[str, Any]) -> dict[str, Any]:
    return decode_object(encode(event)) or {}
