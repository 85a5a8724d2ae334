"""The services of a run that a job may use. They hold nothing of the run's state."""

from typing import Protocol

import attrs

from engine.agents.prompts import render
from engine.agents.roles import ResolvedRoles
from engine.agents.sessions import SessionRunner
from engine.briefing.sections import Briefer
from engine.checks.checker import Checker
from engine.journal.recorder import Recorder
from engine.text import Mask
from engine.workspace.store import Store
from engine.workspace.workspace import Workspace
from missions import Mission
from workers import Gateway


class CommitSink(Protocol):
    """Makes an attempt's commit outlast this process."""

    async def keep(self, commit: str, parent: str) -> None: ...

    async def keep_masked(
        self, commit: str, parent: str, mask: Mask, *, binary: bool = False
    ) -> None: ...

    def keep_patch(self, commit: str, patch: str) -> None: ...


@attrs.frozen(kw_only=True)
class JobContext:
    """For the top of a job or of a gate step. What those call is passed only what it needs."""

    run: str  # the run's id
    mission: Mission
    roles: ResolvedRoles
    base: str  # the commit that the run began from
    trusted: str  # the commit that judges' programs come from
    protected: tuple[str, ...]  # globs
    workspace: Workspace
    archive: CommitSink
    checker: Checker
    sessions: SessionRunner
    briefer: Briefer
    gateway: Gateway
    recorder: Recorder
    revisions: tuple[str, ...] = ()  # what a person has asked for since the first run

    @property
    def goal(self) -> str:
        """What models are told is wanted: the mission's goal, and every revision so far."""
        if not self.revisions:
            return self.mission.goal
        return render("goal", goal=self.mission.goal, revisions=self.revisions)

    @property
    def store(self) -> Store:
        return self.workspace.store
