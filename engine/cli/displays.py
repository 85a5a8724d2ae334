"""The ways to watch a run: its events as JSON, plain lines, or the live view."""

import json
import os
import sys

from engine.cli.output import at_worst_a_warning, emit, is_terminal, show, takes_colour
from engine.journal.codec import time_of, to_event
from engine.journal.events import Event
from engine.reports.follow import Display
from engine.reports.progress import describe_event
from engine.reports.styled import HANG, Line, dim
from engine.text import clock, inert_json


def choose_display(*, as_json: bool = False, plain: bool = False) -> Display:
    if as_json:
        return JsonLines()
    if plain or os.environ.get("CI") or not (is_terminal(sys.stderr) and takes_colour(sys.stderr)):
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
                shown += timed(event, at - self._began)
        show(shown, sys.stderr)


def timed(event: Event, seconds: float) -> list[Line]:
    return [[dim(f"{clock(seconds):>6}  "), HANG, *line] for line in describe_event(event)]
