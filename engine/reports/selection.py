"""The part of a run that a reader asks for."""

import attrs

from engine.errors import Refusal
from engine.journal.events import FINAL
from engine.journal.state import PLAN, RunState
from engine.text import listing


@attrs.frozen
class Selection:
    tasks: frozenset[str] | None = None
    attempt: int | None = None

    @classmethod
    def of(cls, state: RunState, name: str | None, attempt: int | None = None) -> "Selection":
        """`name` is a task's id, that of a fan-out, `plan` or `final`."""
        if name is None:
            return cls(None, attempt)
        found = {t.id for t in state.tasks.values() if name in (t.id, t.outline.group)}
        if not found and name not in (PLAN, FINAL):
            raise Refusal(f"The run has no task '{name}'. It has: {listing(list(state.tasks))}")
        return cls(frozenset(found or [name]), attempt)

    def holds(self, task: str | None, attempt: int | None) -> bool:
        in_task = self.tasks is None or (task or FINAL) in self.tasks
        return in_task and self.attempt in (None, attempt)
