"""Writing to the terminal, or to a pipe whose reader may have gone."""

import os
from typing import TextIO


def emit(text: str, stream: TextIO, end: str = "\n") -> None:
    try:
        encoding = stream.encoding or "utf-8"
        stream.write((text + end).encode(encoding, "replace").decode(encoding))
        stream.flush()
    except OSError:
        # The run matters more than its display. This also quiets the flush at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
