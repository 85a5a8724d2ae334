"""A run as its journal tells it, so with every secret masked: the state, and what happened when."""

import json
import shlex
from collections import deque
from collections.abc import Hashable, Iterator
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.journal.codec import Record, advance, replay
from engine.journal.fold import IllegalEvent
from engine.journal.folder import RunFolder
from engine.journal.state import RunState
from engine.reports.headline import headline
from engine.reports.next_commands import Situation
from engine.reports.progress import describe_call
from engine.text import one_line

_ACTIONS_KEPT = 40


@attrs.define
class SessionAction:
    """A tool call, or something that the model said."""

    tool: str | None  # None for what the model said
    text: str
    call: str | None = None
    failed: bool = False


@attrs.define
class TimelineSpan:
    """A session or a check. Its times are the run's own, which stand still between engines."""

    task: str | None
    round: int
    name: str
    start: float
    end: float | None = None
    session: str | None = None
    status: str = "running"
    actions: deque[SessionAction] = attrs.Factory(lambda: deque(maxlen=_ACTIONS_KEPT))
    action_count: int = 0


class History:
    """A run's state and timeline, read from its journal. `refresh` reads the lines that are new."""

    state: RunState

    def __init__(self, folder: RunFolder) -> None:
        self.folder = folder
        self.live = False
        self.spans: list[TimelineSpan] = []
        self.returns: dict[tuple[str, int], str] = {}  # why the merge sent a task's round back
        self._open: dict[object, TimelineSpan] = {}
        self._journal = Tail(folder.events)
        self._so_far: RunState | None = None
        self.refresh()

    @property
    def standing(self) -> tuple[str, str]:
        """The status, and the headline that goes with it."""
        status, _ = self.state.standing(live=self.live)
        return status, headline(self.state, live=self.live)

    @property
    def typed_name(self) -> str:
        """What names the run in a command that is typed in the repository."""
        path = self.folder.path
        return self.state.id if path.name == self.state.id else str(path)

    def situation(self) -> Situation:
        return Situation.of(self.state, self.folder, shlex.quote(self.typed_name), live=self.live)

    def length_of(self, span: TimelineSpan) -> float:
        return (self.state.elapsed if span.end is None else span.end) - span.start

    def refresh(self) -> None:
        self.live = self.folder.is_live()  # first, or a run that ends now would seem to have died
        try:
            for line in self._journal.lines():
                record = json.loads(line)
                self.state = self._so_far = advance(self._so_far, record)
                if record["seq"] != self.state.seq:
                    raise ValueError
                self._note(record)
            if self._so_far is None:
                raise ValueError
        except (IllegalEvent, KeyError, TypeError, ValueError):
            replay(self.folder.events)  # it names the line, and the remedy
            raise Refusal(f"{self.folder.events} changed while it was read. Try again.") from None

    def _note(self, record: Record) -> None:
        session = record.get("session")
        span = self._open.get(session)
        match record["type"]:
            case "session.started":
                self._begin(session, record)
            case "check.started":
                self._begin(check_key(record), record)
            case "session.ended":
                self._end(session, record["status"])
            case "check.ended":
                self._end(check_key(record), record["status"])
            case "task.returned":
                task = self.state.tasks[record["task"]]
                self.returns[task.id, len(task.rounds)] = record["reason"]
            case "run.resumed" | "run.ended":
                for key in list(self._open):
                    self._end(key, "aborted")
            case "session.tool" if span:
                summary = describe_call("", record["arguments"])
                _add_action(span, SessionAction(record["name"], summary, record["call"]))
            case "session.tool_result" if span and record["failed"]:
                for action in span.actions:
                    if action.call == record["call"]:
                        action.failed = True
            case "session.text" if span and not record["reasoning"] and record["text"].strip():
                _add_action(span, SessionAction(None, one_line(record["text"], 400)))

    def _begin(self, key: object, record: Record) -> None:
        self._end(key, "aborted")
        name = record.get("task")
        task = self.state.tasks.get(name or "")
        span = TimelineSpan(
            name, len(task.rounds) if task else 0, record["name"], self.state.elapsed
        )
        span.session = record.get("session")
        self.spans.append(span)
        self._open[key] = span

    def _end(self, key: object, status: str) -> None:
        if span := self._open.pop(key, None):
            span.end, span.status = self.state.elapsed, status


class Tail:
    """The whole lines of a growing file, each once."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def lines(self) -> Iterator[bytes]:
        with self._path.open("rb") as file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                yield line
                self._offset += len(line)


def check_key(record: Record) -> Hashable:
    """The same for a check's start and its end."""
    return record.get("task"), record["name"], record["commit"]


def _add_action(span: TimelineSpan, action: SessionAction) -> None:
    span.actions.append(action)
    span.action_count += 1
