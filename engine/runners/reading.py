"""Reads what a check left behind. It may be a link to anywhere, a FIFO, or endless."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, Self

import attrs

from engine.runners.results import Tally

MAX_REPORT_BYTES = 64 * 2**20
_MAX_LINE = 2 * 2**20  # room for the longest record of a probe
_COLOUR = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\(B)")


class Unreadable(Exception):
    """A report that cannot be used. The text completes "the report ..."."""


# Adds the tests that a runner's output names to the tally, and returns whether one failed.
TextReader = Callable[[Iterable[str], Tally], bool]


@attrs.frozen
class Recording:
    """The folder that one run of a runner left.

    The file `runner` has its name, and then its working folder. `report` is in the runner's own
    format. `status` has its exit code, if the shim's `record` ran it.
    """

    runner: str
    cwd: str
    _folder: Path
    _root: Path

    @classmethod
    def open(cls, folder: Path, root: Path) -> Self:
        header = read_within(folder / "runner", root).decode(errors="replace")
        runner, _, cwd = header.removesuffix("\n").partition("\n")
        return cls(runner, cwd, folder, root)

    def content(self) -> bytes:
        return read_within(self._folder / "report", self._root)

    def lines(self) -> Iterator[str]:
        with open_within(self._folder / "report", self._root) as file:
            yield from lines_of(file)

    def has(self, name: str) -> bool:
        """Return whether the shim left a file of this name, as a mark."""
        return os.path.lexists(self._folder / name)

    def exited_with_zero(self) -> bool:
        return read_within(self._folder / "status", self._root).strip() == b"0"


def output_reader(read: TextReader) -> Callable[[Recording, Tally], None]:
    """Return a runner's `read`, for output that the shim's `record` copied."""

    def read_recording(recording: Recording, tally: Tally) -> None:
        a_test_failed = read(recording.lines(), tally)
        if not recording.exited_with_zero() and not a_test_failed:
            tally.complain(f"{recording.runner} test failed before, or outside, its tests")

    return read_recording


def is_within(path: Path, root: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))


def open_within(path: Path, root: Path) -> BinaryIO:
    """Opens a regular file that lies under `root`."""
    if not is_within(path.parent, root) or path.is_symlink():
        raise Unreadable("is behind a symbolic link")
    try:
        if not stat.S_ISREG(path.lstat().st_mode):
            raise Unreadable("is not a regular file")
        return os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb")
    except FileNotFoundError:
        raise Unreadable("was never written") from None
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None


def read_within(path: Path, root: Path) -> bytes:
    with open_within(path, root) as file:
        if os.fstat(file.fileno()).st_size > MAX_REPORT_BYTES:
            raise Unreadable(f"is larger than {MAX_REPORT_BYTES >> 20} MiB")
        return file.read(MAX_REPORT_BYTES)


def lines_of(file: BinaryIO) -> Iterator[str]:
    """Lines without ends or colours. A very long one loses its middle."""
    while line := file.readline(_MAX_LINE):
        end = b""
        while not (end or line).endswith(b"\n") and (more := file.readline(_MAX_LINE)):
            end = (end + more)[-_MAX_LINE:]
        yield without_colours((line + end).decode(errors="replace").rstrip("\r\n"))


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text
