"""A live run: what the phases, the scheduler and the inbox reader share."""

import math
from collections.abc import Iterable

import attrs
import trio

from engine.briefing.roster import Roster
from engine.checks.bound import BoundCheck, bind_checks, setup_for, without_final
from engine.checks.old_tests import TestFiles
from engine.gate.context import JobContext
from engine.gate.criteria import Criterion, mission_criteria, task_criteria
from engine.gate.input import GateInput
from engine.jobs.executor import Executor
from engine.journal.findings import earlier_findings
from engine.journal.folder import RunFolder
from engine.journal.grants import grants_for
from engine.journal.parent import StandingFailure
from engine.journal.recorder import Recorder
from engine.journal.state import MAIN, RunState, TaskState
from engine.text import Mask, listing
from engine.workspace.store import Entry, Store
from missions import Task


class Answers:
    """The names of the tasks that a person has answered, from the inbox to the scheduler."""

    def __init__(self) -> None:
        self._send, self._receive = trio.open_memory_channel[str](math.inf)

    def announce(self, name: str) -> None:
        self._send.send_nowait(name)

    async def next(self) -> str:
        return await self._receive.receive()


@attrs.define
class ActiveRun:
    context: JobContext
    state: RunState
    folder: RunFolder
    executor: Executor
    tasks: dict[str, Task] = attrs.Factory(dict)
    # What merged tasks made of the old tests that they were free to change.
    accepted: dict[str, Entry | None] = attrs.Factory(dict)
    # And of any file under their `may_change`: a later gate may find that a check reads it.
    freed: dict[str, Entry | None] = attrs.Factory(dict)
    answers: Answers = attrs.Factory(Answers)
    _roster: Roster = attrs.Factory(lambda: Roster(()))

    @property
    def recorder(self) -> Recorder:
        return self.context.recorder

    @property
    def store(self) -> Store:
        return self.context.store

    @property
    def mask(self) -> Mask:
        return self.context.gateway.mask

    @property
    def roster(self) -> Roster:
        if len(self._roster) != len(self.tasks):  # tasks are only ever added
            self._roster = Roster(self.tasks.values())
        return self._roster

    def last_attempt_of(self, task: Task) -> int:
        """Return the number of the last attempt that the task may make."""
        return self.state.tasks[task.id].forgiven + self.state.limits.attempts

    def update_ledger(self) -> None:
        """Tell the gateway what earlier engines and other machines spent. No session may be on."""
        leased = (job.unspent for job in self.state.jobs.values())
        self.context.gateway.ledger.spent = sum(leased, self.state.usage)

    def merged_tasks(self) -> list[Task]:
        """Return the tasks in the delivery, in the order of their merges."""
        return [self.tasks[task.id] for task in self.state.merged_tasks]

    @property
    def only_task(self) -> Task | None:
        """The mission's task, if it has just one. Its settings serve the whole change too."""
        listed = (task for task in self.state.tasks.values() if self.state.is_listed(task))
        first, second = next(listed, None), next(listed, None)
        return self.tasks[first.id] if first and not second else None

    def own_checks(self, names: Iterable[str]) -> list[BoundCheck]:
        """Return the checks that these tasks brought, without the mission's."""
        bound_checks = bind_checks(self.context.mission, [self.tasks[name] for name in names])
        return [bound for bound in bound_checks if bound.owner]

    async def accept_freed_tests(self, names: Iterable[str]) -> None:
        """Note what these merged tasks made of the files that they were free to change."""
        for name in names:
            task = self.state.tasks[name]
            if task.inherited:
                continue
            old_tests = task.evidence.rules.freed if task.evidence.rules else ()
            any_files = await self._changed_under_may_change(task)
            if not (task.merge_commit and (old_tests or any_files)):
                continue
            merged = await self.store.files(task.merge_commit)
            self.accepted |= {path: merged.get(path) for path in old_tests}
            self.freed |= {path: merged.get(path) for path in any_files}

    async def _changed_under_may_change(self, task: TaskState) -> list[str]:
        tests, gated = self.tasks[task.id].tests or self.context.mission.tests, task.rounds[-1]
        if not (tests.may_change and gated.commit):
            return []
        changes = await self.store.changes(gated.onto, gated.commit)
        free = TestFiles(tests).free
        return [change.path for change in changes if change.path in free]

    def final_gate_input(self, commit: str) -> GateInput:
        """Return what the gate needs to judge the whole change against the goal."""
        mission, only = self.context.mission, self.only_task
        unmerged = [task for task in self.state.tasks.values() if not task.merged]
        prompt = self.context.goal
        if left_out := [task.id for task in unmerged if task.kind != "repair"]:
            prompt += f"\n\nThese optional tasks are left out: {listing(left_out, 50)}"
        return GateInput(
            task=None,
            prompt=prompt,
            attempt=1,
            parent=self.context.base,
            commit=commit,
            checks=bind_checks(mission, [only] if only else self.merged_tasks(), sole=bool(only)),
            setup=setup_for(mission, only),
            tests=(only and only.tests) or mission.tests,
            criteria=(*mission_criteria(mission), *self._criteria_of_tasks()),
            messages=tuple(text for task in self.state.tasks.values() for text in task.said),
            paths=only.paths if only else (),
            has_next_attempt=not unmerged,
            accepted=dict(self.accepted),
            freed=dict(self.freed),
            granted=tuple(grants_for(self.state, self.state.repair)),
            standing=self._standing(None, whole=True),
            inherited=tuple(task.id for task in self.state.tasks.values() if task.inherited),
        )

    def _criteria_of_tasks(self) -> tuple[Criterion, ...]:
        """Return the only task's, or those that a changed mission gave to tasks already merged."""
        mission = self.context.mission
        if self.only_task:
            return task_criteria(mission, self.only_task)
        unjudged = [
            text
            for task in self.state.tasks.values()
            for text in self.tasks[task.id].criteria
            if task.earlier_merge and text not in task.earlier_merge.criteria
        ]
        return task_criteria(mission, Task(id=MAIN, criteria=tuple(dict.fromkeys(unjudged))))

    def _standing(self, task: str | None, *, whole: bool) -> tuple[StandingFailure, ...]:
        """A failure of the whole change waits for the task `revise`, which may yet mend it."""
        parent, is_revised_later = self.state.started.parent, bool(self.state.open_revisions)

        def applies(failure: StandingFailure) -> bool:
            if failure.whole and (whole or is_revised_later):
                return whole
            return task is not None and failure.task == task

        return tuple(filter(applies, parent.standing if parent else ()))

    def gate_input(self, task: Task, onto: str, commit: str) -> GateInput:
        """Return what the gate needs to judge the task's next attempt."""
        mission, task_state = self.context.mission, self.state.tasks[task.id]
        attempt = task_state.attempts + 1
        has_next = attempt < self.last_attempt_of(task) and not self.state.is_review
        findings = tuple(earlier_findings(self.state, task_state))
        if task_state.kind == "repair":
            whole = attrs.evolve(self.final_gate_input(commit), earlier_findings=findings)
            return attrs.evolve(whole, task=task.id, attempt=attempt, has_next_attempt=has_next)
        sole = task_state.kind == "sole"
        checks = (
            *bind_checks(mission, [task], sole=task is self.only_task),
            *self.own_checks(task_state.broke),
        )
        return GateInput(
            task=task.id,
            prompt=task.prompt,
            attempt=attempt,
            parent=onto,
            commit=commit,
            checks=checks if sole else without_final(checks),
            setup=setup_for(mission, task),
            tests=task.tests or mission.tests,
            criteria=(*(mission_criteria(mission) if sole else ()), *task_criteria(mission, task)),
            messages=tuple(task_state.said),
            earlier_findings=findings,
            paths=task.paths,
            partial=not sole,
            has_next_attempt=has_next,
            accepted=dict(self.accepted),
            freed=dict(self.freed),
            granted=tuple(grants_for(self.state, task_state)),
            standing=self._standing(task.id, whole=sole),
        )
