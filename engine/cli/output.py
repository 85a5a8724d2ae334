"""Writing to a terminal, a file or a pipe, any of which may fail."""

import json
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO

from engine.reports.styled import Line, render, wrapped
from engine.text import inert_json


class OutputLost(OSError):
    """Standard output could not be written."""


def open_closed_streams() -> None:
    """Give each closed standard stream a descriptor that fails on writing, as a closed one does.

    Otherwise the next file to be opened would take its number, and get what is printed.
    """
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            os.set_inheritable(descriptor := os.open(os.devnull, os.O_RDONLY), True)
            setattr(sys, name, os.fdopen(descriptor, mode))


@contextmanager
def at_worst_a_warning() -> Iterator[None]:
    """For the account of a command whose exit code must say what it did, not what it printed."""
    try:
        yield
    except OutputLost as error:
        show([f"engine: warning: {error}"], sys.stderr)


def emit(text: str, stream: TextIO, end: str = "\n") -> None:
    """Write the text as it is. Whatever a user, a repository or a model wrote goes by `show`."""
    emit_bytes((text + end).encode(stream.encoding or "utf-8", "replace"), stream)


def emit_bytes(data: bytes, stream: TextIO) -> None:
    """Write all of the data. A failure of standard output is OutputLost, unless its reader left."""
    try:
        stream.flush()
        while data:  # under `python -u`, a disk that fills takes only a part
            data = data[stream.buffer.write(data) :]
        stream.buffer.flush()
    except OSError as error:
        # Python flushes again at exit, and a failure there would replace the exit code with 120.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            raise OutputLost(f"cannot write to standard output: {error.strerror}") from None


def show(lines: Iterable[Line | str], stream: TextIO | None = None) -> None:
    """Write for a person: in colour on a terminal, and with nothing in it that would be obeyed."""
    stream = stream or sys.stdout
    emit(_rendered(lines, stream), stream, end="")


def show_json(value: object, indent: int | None = None) -> None:
    emit(inert_json(json.dumps(value, indent=indent)), sys.stdout)


def page(lines: Iterable[Line | str]) -> None:
    """`show`, through the user's pager when it would fill the terminal."""
    import shlex
    import signal
    import subprocess

    text = _rendered(lines, sys.stdout)
    if is_terminal(sys.stdout) and text.count("\n") >= shutil.get_terminal_size().lines:
        before = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is the pager's
        try:
            with suppress(OSError, ValueError):
                if pager := shlex.split(os.environ.get("PAGER", "less")):
                    data = text.encode(sys.stdout.encoding, "replace")
                    subprocess.run(pager, input=data, env={"LESS": "FRX", **os.environ})
                    return
        finally:
            signal.signal(signal.SIGINT, before)
    emit(text, sys.stdout, end="")


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def takes_colour(stream: TextIO) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    return is_terminal(stream) or bool(os.environ.get("FORCE_COLOR"))


def _rendered(lines: Iterable[Line | str], stream: TextIO) -> str:
    colour = takes_colour(stream)
    rows: Iterable[Line] = ([line] if isinstance(line, str) else line for line in lines)
    if is_terminal(stream):
        width = shutil.get_terminal_size().columns
        rows = (row for line in rows for row in wrapped(line, width))
    return "".join(render(row, colour=colour) + "\n" for row in rows)
