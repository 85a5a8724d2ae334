"""Writing to the terminal, or to a pipe whose reader may have gone."""

import json
import os
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import TextIO

from engine.reports.styled import Line, render, wrapped
from engine.text import inert_json


def emit(text: str, stream: TextIO, end: str = "\n") -> None:
    """Write the text as it is. Whatever a user, a repository or a model wrote goes by `show`."""
    emit_bytes((text + end).encode(stream.encoding or "utf-8", "replace"), stream)


def emit_bytes(data: bytes, stream: TextIO) -> None:
    try:
        stream.flush()
        stream.buffer.write(data)
        stream.buffer.flush()
    except OSError:
        # The run matters more than its display. This also quiets the flush at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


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
