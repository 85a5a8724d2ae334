"""One session, on any backend: what it is asked, and how it is watched and steered."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import attrs
import trio

from sandbox import Box
from workers.agent import Agent
from workers.answers import Answer
from workers.attachments import Attachment
from workers.errors import SteeringRefused
from workers.events import Event, Outcome, Reset, Spent, Usage
from workers.gateway.client.settings import USUAL_SHELL_TOOLS, ClientSettings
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
    updates_dependencies: bool = False  # the box has `UPDATE_PROGRAM` on its PATH
    answer: Answer | None = None
    env: Mapping[str, str] = attrs.field(factory=dict)
    role: str = "worker"
    attempt: int = 1
    history: Path | None = None  # the conversation is kept here, and resumed from here
    headroom: float = 0.0  # the fraction of each run limit to leave unspent
    messages: tuple[str, ...] = ()  # all that a person has said, of which `history` may lack some
    may_ask: bool = False  # the engine's own tools include `ask`
    answered: int = 0  # how many questions of this attempt have had their answer
    shell_tools: tuple[str, ...] = USUAL_SHELL_TOOLS  # a backend that knows its own sets them

    @property
    def client_settings(self) -> ClientSettings:
        """The part of this that the gateway's client needs."""
        return ClientSettings(
            session=self.id,
            models=self.agent.models,
            max_cost=self.agent.max_cost,
            context_budget=self.agent.context_budget,
            headroom=self.headroom,
            effort=self.agent.effort,
            idle_timeout=self.agent.idle_timeout,
            shell_tools=self.shell_tools if self.role == "worker" else (),
        )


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
        self.commands = 0
        self.usage = Usage()
        self.exit_code: int | None = None
        self.inbox: list[str] = []
        self._clocks: list[trio.CancelScope] = []
        # Unbounded, since `emit` cannot wait. `pace` is what bounds it.
        self._sender, self._receiver = trio.open_memory_channel[Event](math.inf)
        self._caught_up = trio.Event()

    def emit(self, event: Event) -> None:
        """Report an event.

        It never waits, so that clean-up can report too. A loop that emits must also `pace`.
        """
        if isinstance(event, Spent):
            self.usage += event.usage
        elif isinstance(event, Reset):
            for clock in self._clocks:
                clock.deadline += event.wait + event.lost
        self._sender.send_nowait(event)

    def time_limit(self, seconds: float) -> trio.CancelScope:
        """A timeout that does not count the waits for a provider."""
        self._clocks.append(trio.move_on_at(trio.current_time() + seconds))
        return self._clocks[-1]

    async def pace(self) -> None:
        """Wait while the reader is far behind."""
        while self._backlog() > _BACKLOG:
            await self._caught_up.wait()

    async def take(self) -> Event:
        """Wait for the next event, and return it."""
        event = await self._receiver.receive()
        if not self._backlog():
            self._caught_up.set()
            self._caught_up = trio.Event()
        return event

    def _backlog(self) -> int:
        return self._receiver.statistics().current_buffer_used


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
