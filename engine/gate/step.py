"""What a step of the gate is."""

from collections.abc import Awaitable, Callable, Sequence

import attrs

from engine.agents.roles import ResolvedRoles
from engine.gate.context import JobContext
from engine.gate.submission import Submission
from engine.journal.failures import Failure
from missions import Mission


@attrs.frozen
class StepResult:
    failure: Failure | None = None
    summary: str = ""  # one line for the reports, on what a pass showed
    notes: Sequence[str] = ()  # for the judges and the reports: what only a reader can weigh


@attrs.frozen(kw_only=True)
class GateStep:
    """The gate records its result, requires it for a pass, and every report shows it."""

    name: str  # in events and reports, so it never changes
    run: Callable[[JobContext, Submission], Awaitable[StepResult]]
    applies: Callable[[Mission, ResolvedRoles], bool] = lambda mission, roles: True
