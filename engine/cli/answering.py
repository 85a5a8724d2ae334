"""Takes the answers to a paused run's questions from the person at the terminal."""

import os
import select
import sys
import termios
import time
from contextlib import suppress

from engine.cli.output import emit, is_terminal, show
from engine.journal.folder import RunFolder
from engine.journal.inbox import leave_message, waiting_messages
from engine.journal.state import RunState
from engine.reports.questions import open_questions
from engine.reports.styled import bold, dim, indented
from engine.text import duration, one_line, printable

_PATIENCE_SECONDS = 600  # so that a script in an unattended terminal gets its exit code
_POLL_SECONDS = 0.5
_REST_OF_A_PASTE_SECONDS = 0.05


def collect_answers(state: RunState, folder: RunFolder) -> bool:
    """Put each open question to the terminal, and return whether the run should now go on."""
    waiting = open_questions(state)
    is_paused = state.ended is not None and state.ended.status == "paused"
    if not (waiting and is_paused and _someone_is_there()):
        return False
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed during the run is no answer.
    how = f"Type an answer to go on. An empty line, or {duration(_PATIENCE_SECONDS)} without one,"
    show([[], [dim(f"{how} leaves it paused.")]])
    try:
        for name, question in waiting.items():
            show([[bold(one_line(name, 60)), " asks:"], *indented(printable(question), "  ")])
            emit("> ", sys.stdout, end="")
            answer = _read_answer(folder, name)
            if answer is None:
                break
            if answer:
                leave_message(folder, "say", name, answer)
    except KeyboardInterrupt:
        show([[]])
        return False
    return any(_has_answer(folder, name) for name in waiting) and not folder.is_live()


def _someone_is_there() -> bool:
    """A job in the background would be stopped for reading its terminal."""
    if is_terminal(sys.stdin) and is_terminal(sys.stdout) and not os.environ.get("CI"):
        with suppress(OSError):
            return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    return False


def _read_answer(folder: RunFolder, name: str) -> str | None:
    """Return what is typed. Return None if nothing is, or the answer comes from elsewhere."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not _can_read(_POLL_SECONDS):
        if time.monotonic() > deadline or _has_answer(folder, name) or folder.is_live():
            show([[]])
            return None
    typed = b""
    while _can_read(_REST_OF_A_PASTE_SECONDS) and (line := os.read(sys.stdin.fileno(), 4096)):
        typed += line
    return typed.decode(sys.stdin.encoding, "replace").strip()


def _can_read(seconds: float) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])


def _has_answer(folder: RunFolder, name: str) -> bool:
    messages = (each.message for each in waiting_messages(folder) if each.message)
    return any(message.kind == "say" and message.task == name for message in messages)
