"""The live view: what has been decided scrolls up, and what is going on is redrawn below it."""

import json
import time
from contextlib import suppress

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from engine.cli.timeline import timed_lines
from engine.journal import events as e
from engine.journal.codec import advance, time_of, to_event
from engine.journal.state import RunState
from engine.reports.board import Board
from engine.reports.follow import Display
from engine.reports.styled import Line, pieces, wrapped
from engine.text import inert

_FRAME = 0.25
_MOST_ROWS = 24
_FEW_TASKS = 8


class LiveView(Display):
    tick = _FRAME

    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False, force_terminal=True)
        self._live = Live(
            console=self._console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=True,  # a held-out check writes there, and a redraw would erase that
        )
        self._board = Board()
        self._state: RunState | None = None
        self._news: list[Line] = []
        self._drawn = 0.0

    def recall(self, lines: list[bytes]) -> None:
        for line in lines:
            self._state = advance(self._state, json.loads(line))

    def take(self, lines: list[bytes]) -> None:
        for record in map(json.loads, lines):
            state = self._state = advance(self._state, record)
            if record["type"] != e.SessionText.type and (event := to_event(record)):
                self._board.take(event, time_of(record))
                if _is_news(event, few=len(state.tasks) <= _FEW_TASKS):
                    self._news += timed_lines(event, state.elapsed)

    def refresh(self) -> None:
        if self._state and self._state.ended:
            self.close()  # at once, since the reports may have warnings to print
            return
        if self._state is None or time.monotonic() < self._drawn + _FRAME:
            return
        width, height = self._console.size
        rows = self._board.draw(self._state, time.time(), width, min(_MOST_ROWS, height - 2) or 1)
        cut = [_text(row) for row in ([], *rows)]
        for text in cut:
            text.truncate(width - 1, overflow="ellipsis")
        with suppress(OSError):  # the terminal has gone, and the run goes on
            if not self._live.is_started:
                self._live.start()
                self._console.show_cursor()  # or a kill would leave it hidden
            self._live.update(Group(*cut), refresh=not self._news)
            self._tell_news()
        self._drawn = time.monotonic()

    def close(self) -> None:
        with suppress(OSError):
            self._live.stop()
            self._tell_news()

    def _tell_news(self) -> None:
        news, self._news, width = self._news, [], self._console.width
        if rows := [_text(row) for line in news for row in wrapped(line, width)]:
            self._console.print(Text("\n").join(rows), soft_wrap=True)


def _text(line: Line) -> Text:
    return Text.assemble(*((inert(text), style) for text, style in pieces(line)))


def _is_news(event: e.Event, *, few: bool) -> bool:
    """What the board shows need not scroll by. Among many tasks, only what needs a person does."""
    match event:
        case e.SessionTool() | e.SessionStarted() | e.AttemptStarted(attempt=1) | e.CheckProgress():
            return False
        case e.TaskEnded(status="failed" | "unverified") | e.CheckEnded(flaky=True):
            return True
        case e.Warned() | e.HostRefused() | e.ApprovalRequested() | e.QuestionAsked() | e.Message():
            return True
    return few or event.task is None
