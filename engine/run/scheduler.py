"""Drives the tasks through their attempts, approvals and merges, until none can go on.

One loop starts whatever can start, and sleeps until something has changed. It starts two kinds of
trio task: `_work`, for each task that has one of the `parallel` slots, and `_merge`, for one batch
at a time. A task that waits for a need, a lock, a person or its merge holds no slot.
"""

import math
from collections.abc import Awaitable, Callable, Sequence

import trio

from engine.errors import MACHINE_FAULTS
from engine.jobs.last_message import awaiting_answer
from engine.journal.events import QuestionAsked, TaskEnded, TaskStarted
from engine.journal.failures import Failure, Status
from engine.journal.state import TaskState
from engine.run.active_run import ActiveRun
from engine.run.approval import ask_for_approval, awaiting_approval, rejection_of
from engine.run.conflict_turns import ConflictTurns
from engine.run.merge_queue import Candidate
from engine.run.schedule import Schedule
from missions import Task
from sandbox import open_helpers

RunTask = Callable[[ActiveRun, Task], Awaitable[Failure | None]]
MergeBatch = Callable[[ActiveRun, Sequence[Candidate]], Awaitable[list[Candidate]]]

_GATHER_SECONDS = 1


class Scheduler:
    def __init__(self, run: ActiveRun, run_task: RunTask, merge_batch: MergeBatch) -> None:
        self._run = run
        self._state = run.state
        self._run_task = run_task
        self._merge_batch = merge_batch
        # On a resume, those that were under way take their locks back first.
        begun_first = sorted(run.state.tasks.values(), key=lambda task: not task.rounds)
        self._schedule = Schedule(task.outline for task in begun_first)
        self._turns = ConflictTurns()
        self._slots_in_use = 0
        self._held: set[str] = set()  # they wait for a person's approval or answer
        self._candidates: list[Candidate] = []  # they wait for a merge
        self._merging: list[Candidate] = []
        self._gather_until = 0.0
        self._budget_failure: Failure | None = None  # once there is one, no new task starts
        self._changed = trio.Event()

    async def run(self) -> None:
        """Return once every task has ended, or waits for the lock of one that is paused."""
        for task in self._state.tasks.values():
            if task.status not in ("pending", "running"):  # it ended under an earlier scheduler
                await self._settle(task.id, "passed" if task.merged else "failed")
        async with open_helpers() as nursery:
            nursery.start_soon(self._take_answers)
            self._dispatch(nursery)
            while self._is_busy():
                await self._wait_for_change()
                self._dispatch(nursery)
            # An answer that comes from now on is the next engine's.
            unanswered, self._held = self._held, set()
        for name in unanswered:
            await self._end(name, self._why_it_waits(self._state.tasks[name]))

    # Deciding what starts

    def _is_busy(self) -> bool:
        return bool(self._slots_in_use or self._merging or self._mergeable())

    async def _wait_for_change(self) -> None:
        # Nothing announces the end of a gathering, so look again by then.
        with trio.move_on_after(_GATHER_SECONDS if self._candidates else math.inf):
            await self._changed.wait()
        self._changed = trio.Event()

    def _dispatch(self, nursery: trio.Nursery) -> None:
        """Start all that can start."""
        conflicted = self._turns.start_next()
        if conflicted is not None:
            self._schedule.again(conflicted)
        if not self._merging:
            self._start_merge(nursery)
        # Such a merge is over at once, and a task that starts after it may need no check either.
        if not self._needs_no_check(self._merging):
            self._fill_slots(nursery)

    def _start_merge(self, nursery: trio.Nursery) -> None:
        batch = self._mergeable()
        if not batch:
            return
        if self._is_gathering() and not self._needs_no_check(batch):
            return
        self._candidates = [each for each in self._candidates if not self._may_merge(each)]
        self._merging = batch
        self._gather_until = trio.current_time() + _GATHER_SECONDS
        nursery.start_soon(self._merge, batch)

    def _fill_slots(self, nursery: trio.Nursery) -> None:
        while self._slots_in_use < self._state.limits.parallel:
            name = self._schedule.take()
            if name is None:
                return
            self._slots_in_use += 1
            nursery.start_soon(self._work, self._state.tasks[name])

    def _mergeable(self) -> list[Candidate]:
        return [each for each in self._candidates if self._may_merge(each)]

    def _may_merge(self, candidate: Candidate) -> bool:
        return self._turns.lets_merge(candidate.task, candidate.paths)

    def _needs_no_check(self, batch: list[Candidate]) -> bool:
        """Return whether merging the batch gives the very commit that was gated."""
        return len(batch) == 1 and batch[0].onto == self._state.head

    def _is_gathering(self) -> bool:
        """Return whether to wait for a larger batch, which saves checks.

        While there is more work than there are slots, no merge is urgent.
        """
        work = self._slots_in_use + self._schedule.backlog
        if work <= self._state.limits.parallel or self._turns.is_taken:
            return False
        return trio.current_time() < self._gather_until

    # One task

    async def _work(self, task: TaskState) -> None:
        try:
            failure = await self._pass_gate(task) or await self._offer_for_merge(task)
        except MACHINE_FAULTS as error:  # The other tasks go on.
            failure = Failure("machine_error", str(error))
        if failure and failure.code == "awaiting_answer":
            await self._hold_for_answer(task)
        elif failure:
            await self._end(task.id, failure)
        self._slots_in_use -= 1
        self._changed.set()

    async def _pass_gate(self, task: TaskState) -> Failure | None:
        if self._budget_failure and not task.rounds:
            return Failure("spend_limit", f"not started: {self._budget_failure.reason}")
        if task.status == "pending":
            await self._run.recorder.record(TaskStarted(task=task.id))
        failure = await self._run_task(self._run, self._run.tasks[task.id])
        if failure and failure.code == "spend_limit":
            self._budget_failure = failure
        return failure

    async def _offer_for_merge(self, task: TaskState) -> Failure | None:
        """Queue a task that passed its gate for the merge, or hold it for a person's answer."""
        await ask_for_approval(self._run.recorder, task)
        # An answer may have come meanwhile.
        if task.phase == "ready":
            candidate = await self._as_candidate(task)
            self._candidates.append(candidate)
        elif task.phase == "rejected":
            return rejection_of(task)
        else:
            self._hold(task)
        return None

    async def _hold_for_answer(self, task: TaskState) -> None:
        if task.open_question:
            await self._run.recorder.record(QuestionAsked(task=task.id, text=task.open_question))
        if task.open_question:  # The answer may have come meanwhile.
            self._hold(task)
        else:
            self._schedule.again(task.id)

    def _hold(self, task: TaskState) -> None:
        self._held.add(task.id)
        self._turns.end(task.id)

    def _why_it_waits(self, task: TaskState) -> Failure:
        if task.last and task.last.question:
            return awaiting_answer(task.last.question)
        return awaiting_approval(self._state, task)

    async def _as_candidate(self, task: TaskState) -> Candidate:
        gated = task.rounds[-1]
        assert gated.commit is not None
        changes = await self._run.store.changes(gated.onto, gated.commit)
        paths = frozenset(change.path for change in changes)
        return Candidate(task.id, gated.onto, gated.commit, paths)

    async def _take_answers(self) -> None:
        while True:
            name = await self._run.answers.next()
            if name in self._held:
                self._held.remove(name)
                self._schedule.again(name)
                self._changed.set()

    # One batch

    async def _merge(self, batch: list[Candidate]) -> None:
        tasks = [self._state.tasks[candidate.task] for candidate in batch]
        try:
            postponed = await self._merge_batch(self._run, batch)
        except MACHINE_FAULTS as error:
            for task in tasks:
                if task.phase == "ready":  # The fault came before it was merged or sent back.
                    await self._end(task.id, Failure("machine_error", str(error)))
        else:
            self._candidates = postponed + self._candidates
        for task in tasks:
            if task.phase == "merged":
                await self._end_as_passed(task.id)
            elif task.phase == "returned":
                self._work_again(task)
        self._merging = []
        self._changed.set()

    def _work_again(self, task: TaskState) -> None:
        self._turns.end(task.id)
        if task.conflicts:
            self._turns.wait(task.id, task.conflicts)
        else:
            self._schedule.again(task.id)

    # Endings

    async def _end_as_passed(self, name: str) -> None:
        # The merge has made the pass durable, and the next batch should not wait for each again.
        await self._run.recorder.post(TaskEnded(task=name, status="passed"))
        await self._settle(name, "passed")

    async def _end(self, name: str, failure: Failure) -> None:
        await self._run.recorder.record(
            TaskEnded(task=name, status=failure.status, code=failure.code, reason=failure.reason)
        )
        await self._settle(name, failure.status)

    async def _settle(self, name: str, status: Status) -> None:
        """Free what the task held, and skip the tasks that needed it to pass."""
        self._turns.end(name)
        dropped = self._schedule.settle(name, passed=status == "passed")
        reason = f"it needs {name}, which did not pass"
        skips = [
            TaskEnded(
                task=each, status="skipped", code="need_not_met", reason=reason, because=status
            )
            for each in dropped
        ]
        await self._run.recorder.record(*skips)
