"""A program at a terminal of its own, as a person would answer it."""

import os
import pty
import subprocess
from contextlib import contextmanager


@contextmanager
def at_its_prompt(argv, project):
    """Start it in the project. Once it asks, yield the process and our end of its terminal."""
    ours, theirs = pty.openpty()
    with subprocess.Popen(
        argv, stdin=theirs, stdout=theirs, cwd=project.path, env=project.env
    ) as process:
        os.close(theirs)
        with os.fdopen(ours, "r+b", buffering=0) as terminal:
            shown = b""
            while not shown.endswith(b"\n> "):
                shown += terminal.read(4096)
            yield process, terminal
