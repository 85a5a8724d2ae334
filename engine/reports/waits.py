"""The sessions of a live run that are waiting for a provider."""

from collections.abc import Iterable, Mapping
from typing import Any

from engine.reports.styled import Line, Styled, bold
from engine.text import one_line


def describe_waits(records: Iterable[Mapping[str, Any]]) -> list[Line]:
    """Give a line for each session whose latest news is that its request must go again."""
    waiting: dict[str, Mapping[str, Any]] = {}
    for record in records:
        match record["type"]:
            case "session.reset":
                waiting[record["session"]] = record
            case "session.text" | "session.tool" | "session.ended":
                waiting.pop(record["session"], None)
            case "run.resumed":
                waiting.clear()
    return [
        [
            bold(one_line(reset.get("task") or "run", 40)),
            Styled(" is held up", "yellow"),
            f": {one_line(reset['reason'], 400)}",
        ]
        for reset in waiting.values()
    ]
