"""What the gate is asked. It is a plain value, so that it can travel to another machine."""

from collections.abc import Mapping
from typing import Any

import attrs

from engine.checks.bound import BoundCheck
from engine.gate.criteria import Criterion
from engine.journal.events import Stage, Verdict
from engine.journal.findings import EarlierFinding
from engine.journal.parent import StandingFailure
from engine.workspace.store import Edits
from engine.workspace.workspace import Setup
from missions import Tests


@attrs.frozen(kw_only=True)
class GateInput:
    task: str | None  # None for the whole change
    prompt: str
    attempt: int
    parent: str  # the change is what lies between this and the commit
    commit: str
    checks: tuple[BoundCheck, ...]
    setup: Setup
    tests: Tests
    criteria: tuple[Criterion, ...] = ()  # those that this gate's judges rule on
    messages: tuple[str, ...] = ()  # what a person told the task
    earlier_findings: tuple[EarlierFinding, ...] = ()
    paths: tuple[str, ...] = ()  # the only globs that the change may touch
    partial: bool = False  # one task of several, so excused what failed before it
    has_next_attempt: bool = False  # a worker will read why it failed
    accepted: Edits = attrs.Factory(dict)  # changes to old tests that merged tasks were allowed
    freed: Edits = attrs.Factory(dict)  # all their changes under `may_change`, of any kind of file
    granted: tuple[str, ...] = ()  # the pins of the waivers that were granted at earlier gates
    unresolved: tuple[str, ...] = ()  # conflicts with no markers, which the worker left alone
    worker: Mapping[str, Any] | None = None  # its session's exit, turns and usage
    verdicts: Mapping[str, Verdict] = attrs.Factory(dict)  # given before a resume, by judge
    standing: tuple[StandingFailure, ...] = ()  # from earlier runs, for this task or gate
    inherited: tuple[str, ...] = ()  # tasks that earlier runs merged, whose `proof` is due again

    @property
    def stage(self) -> Stage:
        return "attempt" if self.task else "final"
