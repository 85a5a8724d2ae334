"""An event as the lines that a display prints, with the time into the run before each."""

from engine.journal.events import Event
from engine.reports.progress import describe_event
from engine.reports.styled import HANG, Line, dim
from engine.text import clock


def timed_lines(event: Event, seconds: float) -> list[Line]:
    return [[dim(f"{clock(seconds):>6}  "), HANG, *line] for line in describe_event(event)]
