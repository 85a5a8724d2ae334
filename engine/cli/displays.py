"""The ways to watch a run: its events as JSON, plain lines, or the live view."""

import json
import os
import sys

from engine.cli.output import at_worst_a_warning, emit, is_terminal, show, takes_colour
from engine.cli.timeline import timed_lines
from engine.journal.codec import time_of, to_event
from engine.reports.follow import Display
from engine.text import inert_json


def choose_display(*, as_json: bool = False, plain: bool = False) -> Display:
    if as_json:
        return JsonLines()
    can_redraw = is_terminal(sys.stderr) and takes_colour(sys.stderr)
    if plain or os.environ.get("CI") or not can_redraw:
        return PlainLines()
    from engine.cli.live import LiveView

    return LiveView()


class JsonLines(Display):
    def take(self, lines: list[bytes]) -> None:
        with at_worst_a_warning():
            emit(inert_json(b"".join(lines).decode()), sys.stdout, end="")


class PlainLines(Display):
    def __init__(self) -> None:
        self._began: float | None = None

    def take(self, lines: list[bytes]) -> None:
        shown = []
        for record in map(json.loads, lines):
            at = time_of(record)
            self._began = self._began or at
            if event := to_event(record):
                shown += timed_lines(event, at - self._began)
        show(shown, sys.stderr)
