"""Shows a run by following its journal from a thread, so a slow terminal never stalls it."""

import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from engine.cli.output import emit
from engine.reports.progress import describe_event
from engine.run.codec import time_of, to_event
from engine.run.folder import RunFolder

_PAUSE = 0.02  # lets events gather, so that a busy run wakes this thread seldom


class LineWatcher:
    """Progress lines on standard error or, `as_json`, the events on standard output."""

    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._grown = threading.Event()
        self._over = False
        self._began: float | None = None
        self._thread: threading.Thread | None = None

    def poke(self) -> None:
        self._grown.set()

    @contextmanager
    def watching(self, folder: RunFolder, after: int) -> Iterator[None]:
        folder.events.touch()
        file = folder.events.open("rb")  # now, in case a refused run's folder is removed
        for _ in range(after):
            file.readline()
        self._thread = threading.Thread(target=self._follow, args=(file,), daemon=True)
        self._thread.start()
        try:
            yield
        finally:
            self._over = True
            self.poke()

    def finish(self) -> None:
        """Wait until all of it has been shown."""
        if self._thread:
            self._thread.join()

    def _follow(self, file: BinaryIO) -> None:
        with file:
            over = False
            while not over:
                self._grown.wait()
                self._grown.clear()
                over = self._over
                while lines := _whole_lines(file):
                    self._show(lines)
                time.sleep(0 if over else _PAUSE)

    def _show(self, lines: list[bytes]) -> None:
        if self._as_json:
            emit(b"".join(lines).decode(), sys.stdout, end="")
            return
        for record in map(json.loads, lines):
            self._began = self._began or time_of(record)
            minutes, seconds = divmod(int(time_of(record) - self._began), 60)
            for line in describe_event(event) if (event := to_event(record)) else ():
                emit(f"{minutes:3}:{seconds:02}  {line}", sys.stderr)


def _whole_lines(file: BinaryIO) -> list[bytes]:
    lines = file.readlines(2**20)
    if lines and not lines[-1].endswith(b"\n"):
        file.seek(-len(lines.pop()), os.SEEK_CUR)
    return lines
