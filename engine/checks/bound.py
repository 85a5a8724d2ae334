"""A check together with the setup that it runs after."""

from collections.abc import Iterable, Sequence

import attrs

from engine.workspace.workspace import Setup
from missions import Check, Mission, Task


@attrs.frozen
class BoundCheck:
    check: Check
    setup: Setup
    owner: str | None = None  # the task that brought it; None for the mission's

    @property
    def label(self) -> str:
        return self.check.name if self.owner is None else f"{self.check.name} (of {self.owner})"


def setup_for(mission: Mission, task: Task | None = None) -> Setup:
    """Return the commands that prepare a checkout: `install`, the mission's, then the task's."""
    commands = (mission.dependencies.install, mission.setup, task.setup if task else None)
    return tuple(command for command in commands if command)


def bind_checks(
    mission: Mission, tasks: Sequence[Task], *, sole: bool = False
) -> tuple[BoundCheck, ...]:
    """Return the tasks' own checks, then the mission's, with the final ones last.

    A sole task's setup serves them all.
    """
    own = [
        BoundCheck(check, setup_for(mission, task), task.id)
        for task in tasks
        for check in task.checks
    ]
    shared_setup = setup_for(mission, tasks[0] if sole else None)
    every = (*own, *(BoundCheck(check, shared_setup) for check in mission.checks))
    return tuple(sorted(every, key=lambda bound: bound.check.when == "final"))


def without_final(checks: Iterable[BoundCheck]) -> tuple[BoundCheck, ...]:
    """Return those that also run on a commit that would not be delivered."""
    return tuple(bound for bound in checks if bound.check.when != "final")
