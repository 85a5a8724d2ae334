"""All that an attempt needs in order to run. It holds nothing of the run's state."""

from typing import Protocol

import attrs

from engine.gate.checks import Checker
from engine.preflight.cast import Cast
from engine.run.events import Event
from engine.workspace.archive import Archive
from engine.workspace.store import Store
from engine.workspace.workspace import Workspace
from missions import Mission
from workers import Gateway, Session


class Recorder(Protocol):
    async def record(self, event: Event) -> None:
        """Returns once the event counts."""

    async def post(self, event: Event) -> None:
        """For an event that nothing waits on."""

    def post_soon(self, event: Event) -> None:
        """The same, for a callback that cannot wait."""

    def warn(self, text: str) -> None: ...


@attrs.frozen(kw_only=True)
class Site:
    run: str
    mission: Mission
    cast: Cast
    base: str
    trusted: str  # the commit that judges' programs come from
    protected: tuple[str, ...]
    workspace: Workspace
    archive: Archive
    checker: Checker
    gateway: Gateway
    recorder: Recorder
    listening: dict[str, Session] = attrs.Factory(dict)  # sessions that take messages, by task

    @property
    def store(self) -> Store:
        return self.workspace.store
