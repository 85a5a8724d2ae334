"""One session, on any backend: what it is asked, and how it is watched and steered."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import attrs
import trio

from sandbox import Box
from workers.agent import Agent
from workers.answers import Answer
from workers.attachments import Attachment
from workers.errors import SessionFailed, SteeringRefused
from workers.events import Event, Outcome, Reset, Spent, Usage
from workers.gateway.core import Gateway

_BACKLOG = 256


@attrs.frozen(kw_only=True)
class SessionSpec:
    id: str
    agent: Agent  # as `prepare_agent` returned it
    gateway: Gateway
    box: Box | None  # only a backend without tools can do without
    workdir: str = "."
    system: str
    prompt: str
    attachments: tuple[Attachment, ...] = ()  # the mission's `context`
    writes: bool = True  # False leaves the reading tools and `run`
    answer: Answer | None = None
    env: Mapping[str, str] = attrs.field(factory=dict)
    role: str = "worker"
    attempt: int = 1
    history: Path | None = None  # the conversation is kept here, and resumed from here
    headroom: float = 0.0  # the fraction of each run limit to leave unspent


@attrs.frozen
class Ending:
    """How a backend says that its session completed."""

    text: str
    answer: dict[str, Any] | None = None  # one that came through the answer tool
    partial: str | None = None  # why the text is not the whole message, and so no answer
    caveat: str = ""  # for a person


class Progress:
    """A backend's side of a session: events go out through it, and steering comes in."""

    def __init__(self) -> None:
        self.turns = 0
        self.usage = Usage()
        self.exit_code: int | None = None
        self.inbox: list[str] = []
        self._clocks: list[trio.CancelScope] = []
        self._events: deque[Event] = deque()
        self._readers = trio.lowlevel.ParkingLot()
        self._writers = trio.lowlevel.ParkingLot()

    def emit(self, event: Event) -> None:
        """Never waits, so that clean-up can report too. A loop that emits must also `pace`."""
        if isinstance(event, Spent):
            self.usage += event.usage
        elif isinstance(event, Reset):
            for clock in self._clocks:
                clock.deadline += event.wait + event.lost
        self._events.append(event)
        self._readers.unpark_all()

    def time_limit(self, seconds: float) -> trio.CancelScope:
        """A timeout that does not count the waits for a provider."""
        self._clocks.append(trio.move_on_at(trio.current_time() + seconds))
        return self._clocks[-1]

    async def pace(self) -> None:
        """Wait while the reader is far behind."""
        while len(self._events) > _BACKLOG:
            await self._writers.park()

    async def take(self) -> Event:
        await trio.lowlevel.checkpoint_if_cancelled()
        while not self._events:
            self._writers.unpark_all()
            await self._readers.park()
        return self._events.popleft()


class Session:
    """Yields `Init` first and an `Outcome` last, whatever happens in between."""

    def __init__(self, progress: Progress, scope: trio.CancelScope, *, steerable: bool) -> None:
        self.outcome: Outcome | None = None  # set when it has ended
        self._progress = progress
        self._scope = scope
        self._steerable = steerable
        self._exhausted = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._exhausted:
            raise StopAsyncIteration
        event = await self._progress.take()
        self._exhausted = isinstance(event, Outcome)
        return event

    async def send(self, text: str) -> None:
        """Have the model read `text` at its next turn. Raises SteeringRefused."""
        await trio.lowlevel.checkpoint()
        if not self._steerable:
            raise SteeringRefused("this backend takes no messages during a session")
        if self.outcome is not None:
            raise SteeringRefused("the session has ended")
        self._progress.inbox.append(text)

    def abort(self) -> None:
        self._scope.cancel()


def out_of_turns(turns: int) -> SessionFailed:
    return SessionFailed("turns", f"the session used all its {turns} turns; `max_turns` sets that")
