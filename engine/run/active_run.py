"""A live run: its site, its state and its tasks, as the scheduler and its helpers share them."""

from collections.abc import Iterable

import attrs

from engine.briefing.roster import Roster
from engine.checks.bound import BoundCheck, bind_checks, setup_for
from engine.gate.context import JobContext
from engine.gate.input import GateInput
from engine.jobs.executor import Executor
from engine.journal.folder import RunFolder
from engine.journal.queue import Journal
from engine.journal.state import REPAIR, RunState
from engine.workspace.store import Entry
from missions import Task


@attrs.define
class ActiveRun:
    context: JobContext
    journal: Journal
    folder: RunFolder
    executor: Executor
    tasks: dict[str, Task] = attrs.Factory(dict)
    # What merged tasks made of the old tests that they were free to change.
    accepted: dict[str, Entry | None] = attrs.Factory(dict)
    _roster: Roster = attrs.Factory(lambda: Roster(()))

    @property
    def state(self) -> RunState:
        return self.journal.state

    @property
    def roster(self) -> Roster:
        if len(self._roster) != len(self.tasks):  # tasks are only ever added
            self._roster = Roster(self.tasks.values())
        return self._roster

    def last_attempt_of(self, task: Task) -> int:
        return self.state.tasks[task.id].forgiven + self.state.limits.attempts

    def update_ledger(self) -> None:
        """Tell the gateway what earlier engines and other machines spent. No session may be on."""
        leased = (job.unspent for job in self.state.jobs.values())
        self.context.gateway.ledger.spent = sum(leased, self.state.usage)

    def merged_tasks(self) -> list[Task]:
        return [self.tasks[name] for merge in self.state.merges for name in merge.commits]

    def own_checks(self, names: Iterable[str]) -> list[BoundCheck]:
        bound_checks = bind_checks(self.context.mission, [self.tasks[name] for name in names])
        return [bound for bound in bound_checks if bound.owner]

    async def accept_freed_tests(self, names: Iterable[str]) -> None:
        for task in (self.state.tasks[name] for name in names):
            rules = task.last.evidence.rules if task.last else None
            if task.merged and rules and rules.freed:
                changes = await self.context.store.changes(self.context.base, task.merged)
                self.accepted |= {c.path: c.new for c in changes if c.path in rules.freed}

    def final_gate_input(self, commit: str) -> GateInput:
        mission = self.context.mission
        return GateInput(
            task=None,
            prompt=mission.goal,
            attempt=1,
            parent=self.context.base,
            commit=commit,
            checks=bind_checks(mission, self.merged_tasks()),
            setup=setup_for(mission),
            tests=mission.tests,
            has_next_attempt=all(task.merged for task in self.state.tasks.values()),  # a repair
            accepted=dict(self.accepted),
        )

    def gate_input(self, task: Task, onto: str, commit: str) -> GateInput:
        mission, task_state = self.context.mission, self.state.tasks[task.id]
        attempt = task_state.attempts + 1
        is_review = self.state.started.launch.review
        has_next = attempt < self.last_attempt_of(task) and not is_review
        if task.id == REPAIR and self.state.has_repair:
            whole = self.final_gate_input(commit)
            return attrs.evolve(whole, task=REPAIR, attempt=attempt, has_next_attempt=has_next)
        sole = len(self.tasks) == 1
        return GateInput(
            task=task.id,
            prompt=task.prompt,
            attempt=attempt,
            parent=onto,
            commit=commit,
            checks=(
                *bind_checks(mission, [task], sole=sole),
                *self.own_checks(task_state.broke),
            ),
            setup=setup_for(mission, task),
            tests=task.tests or mission.tests,
            paths=task.paths,
            partial=not sole,
            has_next_attempt=has_next,
            accepted=dict(self.accepted),
        )
