"""All that an attempt needs in order to run. It holds nothing of the run's state."""

from typing import Any, Protocol

import attrs

from engine.agents.roles import ResolvedRoles
from engine.briefing.survey import Survey
from engine.checks.checker import Checker
from engine.journal.events import Event
from engine.text import Mask
from engine.workspace.store import Store
from engine.workspace.workspace import Workspace
from missions import Mission
from workers import Gateway, Session


class Recorder(Protocol):
    async def record(self, event: Event, *, durable: bool = False) -> None:
        """Returns once the event counts."""

    async def post(self, event: Event) -> None:
        """For an event that nothing waits on."""

    def post_soon(self, event: Event) -> None:
        """The same, for a callback that cannot wait."""

    def warn(self, text: str) -> None: ...

    def add_receipt(self, receipt: dict[str, Any]) -> None: ...


class CommitSink(Protocol):
    """Makes an attempt's commit outlast this process."""

    async def keep(self, commit: str, parent: str) -> None: ...

    async def keep_masked(self, commit: str, parent: str, mask: Mask) -> None: ...


@attrs.frozen(kw_only=True)
class JobContext:
    run: str
    mission: Mission
    roles: ResolvedRoles
    base: str
    trusted: str  # the commit that judges' programs come from
    protected: tuple[str, ...]
    workspace: Workspace
    archive: CommitSink
    checker: Checker
    gateway: Gateway
    recorder: Recorder
    listening: dict[str, Session] = attrs.Factory(dict)  # sessions that take messages, by task
    survey: Survey = attrs.Factory(Survey)

    @property
    def store(self) -> Store:
        return self.workspace.store
