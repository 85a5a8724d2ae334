"""Follows a run's journal by its file, so that a slow reader never stalls the run."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from engine.journal.folder import RunFolder

_PAUSE = 0.02  # lets events gather, so that a busy run wakes the thread seldom
_POLL = 0.1


class Display:
    """Is given the journal's lines, in order and on one thread."""

    tick: float | None = None  # seconds between calls of `refresh` while nothing happens

    def recall(self, lines: list[bytes]) -> None:
        """Events from before the watching began."""

    def take(self, lines: list[bytes]) -> None:
        raise NotImplementedError

    def refresh(self) -> None:
        """It has caught up."""

    def close(self) -> None:
        """Nothing more will come."""


class Follower:
    """Feeds a display from a thread, for a run that this process supervises."""

    def __init__(self, display: Display) -> None:
        self._display = display
        self._grown = threading.Event()
        self._over = False
        self._thread: threading.Thread | None = None

    def poke(self) -> None:
        self._grown.set()

    @contextmanager
    def watching(self, folder: RunFolder, after: int) -> Iterator[None]:
        folder.events.touch()
        file = folder.events.open("rb")  # now, in case a refused run's folder is removed
        self._thread = threading.Thread(target=self._follow, args=(file, after), daemon=True)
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

    def _follow(self, file: BinaryIO, after: int) -> None:
        def wait() -> bool:
            time.sleep(0 if self._over else _PAUSE)
            self._grown.wait(self._display.tick)
            self._grown.clear()
            return not self._over

        self._grown.wait()  # until then the file may end in a line that a crash tore
        with file:
            for _ in range(after):
                self._display.recall([file.readline()])
            _feed(self._display, _batches(file, wait))


def watch(folder: RunFolder, display: Display) -> None:
    """Feed a display with a run that another process supervises, until that one stops."""
    _feed(display, follow(folder))


def follow(folder: RunFolder) -> Iterator[list[bytes]]:
    """The journal from its start, for as long as the run is live. An empty batch is a lull."""

    def wait() -> bool:
        if live := folder.is_live():
            time.sleep(_POLL)
        return live

    with folder.events.open("rb") as file:
        yield from _batches(file, wait)


def _feed(display: Display, batches: Iterator[list[bytes]]) -> None:
    try:
        for lines in batches:
            if lines:
                display.take(lines)
            else:
                display.refresh()
    finally:
        display.close()


def _batches(file: BinaryIO, wait: Callable[[], bool]) -> Iterator[list[bytes]]:
    more = True
    while more:
        more = wait()  # asked before reading, so that the last lines are never missed
        _reopen_if_restored(file)
        while lines := _whole_lines(file):
            yield lines
        yield []


def _reopen_if_restored(file: BinaryIO) -> None:
    """Go on at the same place in a journal that was removed and written again."""
    descriptor = file.fileno()
    with suppress(FileNotFoundError), Path(file.name).open("rb") as current:
        if not os.path.sameopenfile(descriptor, current.fileno()):
            os.lseek(current.fileno(), os.lseek(descriptor, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(current.fileno(), descriptor, inheritable=False)


def _whole_lines(file: BinaryIO) -> list[bytes]:
    lines = file.readlines(2**20)
    if lines and not lines[-1].endswith(b"\n"):
        file.seek(-len(lines.pop()), os.SEEK_CUR)
    return lines
