"""What the gate is asked, and what it answers."""

from collections.abc import Mapping
from typing import Any

import attrs

from engine.journal.events import Status, Verdict
from engine.workspace.store import Edits
from engine.workspace.workspace import Setup
from missions import Check, Mission, Task, Tests


@attrs.frozen
class BoundCheck:
    """A check, with the setup that it runs after."""

    check: Check
    setup: Setup
    owner: str | None = None  # the task that brought it; None for the mission's

    @property
    def label(self) -> str:
        return self.check.name if self.owner is None else f"{self.check.name} (of {self.owner})"


def setup_for(mission: Mission, task: Task | None = None) -> Setup:
    return tuple(command for command in (mission.setup, task and task.setup) if command)


def bind_checks(
    mission: Mission, tasks: list[Task], *, sole: bool = False
) -> tuple[BoundCheck, ...]:
    """The tasks' own checks, then the mission's. A sole task's setup serves them all."""
    own = [BoundCheck(c, setup_for(mission, task), task.id) for task in tasks for c in task.checks]
    shared = setup_for(mission, tasks[0] if sole else None)
    return (*own, *(BoundCheck(check, shared) for check in mission.checks))


@attrs.frozen(kw_only=True)
class GateInput:
    """A commit before the gate."""

    task: str | None  # None for the whole change
    prompt: str
    attempt: int
    parent: str  # the change is what lies between this and the commit
    commit: str
    bound_checks: tuple[BoundCheck, ...]
    setup: Setup
    tests: Tests
    paths: tuple[str, ...] = ()
    partial: bool = False  # one task of several, so excused what failed before it
    has_next_attempt: bool = False  # a worker will read why it failed
    accepted: Edits = attrs.Factory(dict)  # changes to old tests that merged tasks were allowed
    worker: Mapping[str, Any] | None = None
    verdicts: Mapping[str, Verdict] = attrs.Factory(dict)  # given before a resume, by judge


@attrs.frozen
class Ruling:
    status: Status
    reason: str = ""  # one line, for a person
    feedback: str = ""  # for the next attempt
    grounds: str = ""  # the same for the same failure
    final: bool = False  # another attempt would not help
    out_of_budget: bool = False  # the run's, so no other task can go on either
