"""Drives the tasks through their attempts, approvals and merges, until none can go on."""

import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from engine.errors import MACHINE_FAULTS
from engine.journal.events import ApprovalRequested, TaskEnded, TaskStarted
from engine.journal.failures import Code, Status
from engine.journal.fold import is_released
from engine.run.active_run import ActiveRun
from engine.run.merge_queue import Candidate, merge_batch
from engine.run.schedule import Schedule
from engine.run.task import run_task
from sandbox import open_nursery

_GATHER_SECONDS = 1


class Scheduler:
    """Only a task that is being worked on or gated holds one of the `parallel` slots."""

    def __init__(self, run: ActiveRun) -> None:
        self._run = run
        tasks = run.state.tasks.values()
        # On a resume, those that were under way take their locks back first.
        self._schedule = Schedule(t.outline for t in sorted(tasks, key=lambda t: not t.rounds))
        self._working = 0
        self._merging: list[Candidate] = []
        self._candidates: list[Candidate] = []
        self._gather_until = 0.0
        self._held: set[str] = set()
        # Tasks that conflicted go again one at a time, and the others wait to merge the same
        # files. Otherwise each could lose the race for a shared file again and again.
        self._conflicted: deque[str] = deque()
        self._turn: tuple[str, frozenset[str]] | None = None
        self._out_of_budget: str | None = None
        self._changed = trio.Event()

    async def run(self) -> None:
        for task in self._run.state.tasks.values():
            if task.status in ("passed", "failed"):
                await self._settle(task.id, task.status)
        async with open_nursery() as nursery:
            while self._dispatch(nursery):
                with trio.move_on_after(_GATHER_SECONDS if self._candidates else math.inf):
                    await self._changed.wait()
                self._changed = trio.Event()
        held, self._held = self._held, set()  # an answer that comes now is the next engine's
        for name in held:
            await self._end(name, "paused", "it waits for approval", "awaiting_approval")

    def reconsider(self, name: str) -> None:
        """A person has answered."""
        if name in self._held:
            self._held.remove(name)
            self._schedule.again(name)
            self._changed.set()

    def _dispatch(self, nursery: trio.Nursery) -> bool:
        """Start all that can start, and say whether anything is under way."""
        state = self._run.state
        if self._turn is None and self._conflicted:
            first = self._conflicted.popleft()
            self._turn = (first, frozenset(state.tasks[first].conflicts))
            self._schedule.again(first)
        batch = [] if self._merging else [c for c in self._candidates if self._may_merge(c)]
        if batch and (self._needs_no_check(batch) or not self._is_gathering()):
            self._candidates = [c for c in self._candidates if not self._may_merge(c)]
            self._merging, self._gather_until = batch, trio.current_time() + _GATHER_SECONDS
            nursery.start_soon(self._merge, batch)
        if self._needs_no_check(self._merging):
            return True  # it is over at once, and a task that starts after it may need none either
        while self._working < state.limits.parallel and (name := self._schedule.take()):
            self._working += 1
            nursery.start_soon(self._work, name)
        return bool(self._working or self._merging or batch)

    def _needs_no_check(self, batch: list[Candidate]) -> bool:
        return len(batch) == 1 and batch[0].onto == self._run.state.head

    def _is_gathering(self) -> bool:
        """While there is work for every slot no merge is urgent, and larger ones save checks."""
        busy = self._working + self._schedule.backlog > self._run.state.limits.parallel
        return busy and self._turn is None and trio.current_time() < self._gather_until

    def _may_merge(self, candidate: Candidate) -> bool:
        turn = self._turn
        return turn is None or turn[0] == candidate.task or turn[1].isdisjoint(candidate.paths)

    async def _work(self, name: str) -> None:
        run, task = self._run, self._run.state.tasks[name]
        async with self._unverified_on_trouble([name]):
            if self._out_of_budget and not task.rounds:
                await self._end(
                    name, "budget", f"not started: {self._out_of_budget}", "spend_limit"
                )
            else:
                if task.status == "pending":
                    await run.journal.record(TaskStarted(task=name))
                failure = await run_task(run, run.tasks[name])
                if failure is None:
                    await self._offer(name)
                else:
                    if failure.code == "spend_limit":
                        self._out_of_budget = failure.reason
                    await self._end(name, failure.status, failure.reason, failure.code)
        self._working -= 1
        self._changed.set()

    async def _offer(self, name: str) -> None:
        """Queue a task that passed its gate for the merge, once any person has agreed."""
        task = self._run.state.tasks[name]
        if not is_released(task) and task.decision is None:
            await self._run.journal.record(ApprovalRequested(task=name))
        if is_released(task):
            onto, commit = task.rounds[-1].onto, task.commit or ""
            changes = await self._run.context.store.changes(onto, commit)
            paths = frozenset(change.path for change in changes)
            self._candidates.append(Candidate(name, onto, commit, paths))
        elif task.decision:
            reason = f"rejected: {task.decision.text or 'no reason given'}"
            await self._end(name, "failed", reason, "rejected")
        else:
            self._held.add(name)
            self._yield_turn(name)

    async def _merge(self, batch: list[Candidate]) -> None:
        async with self._unverified_on_trouble([candidate.task for candidate in batch]):
            self._candidates[:0] = await merge_batch(self._run, batch)
        for task in (self._run.state.tasks[candidate.task] for candidate in batch):
            if task.merged:
                await self._end(task.id, "passed")
            elif not task.gate_passed:
                self._yield_turn(task.id)
                (self._conflicted.append if task.conflicts else self._schedule.again)(task.id)
        self._merging = []
        self._changed.set()

    @asynccontextmanager
    async def _unverified_on_trouble(self, names: list[str]) -> AsyncIterator[None]:
        """A fault of the machine's ends these tasks, and lets the others go on."""
        waiting = {name for name in names if self._run.state.tasks[name].gate_passed}
        try:
            yield
        except MACHINE_FAULTS as error:
            for task in (self._run.state.tasks[name] for name in names):
                returned = task.id in waiting and not task.gate_passed
                if not task.merged and not returned:
                    await self._end(task.id, "unverified", str(error), "machine_error")

    async def _end(
        self, name: str, status: Status, reason: str = "", code: Code | None = None
    ) -> None:
        # The merge has made a pass durable, and the next batch should not wait for each again.
        write = self._run.journal.post if status == "passed" else self._run.journal.record
        await write(TaskEnded(task=name, status=status, reason=reason, code=code))
        self._yield_turn(name)
        await self._settle(name, status)

    async def _settle(self, name: str, status: Status) -> None:
        lost = self._schedule.settle(name, passed=status == "passed")
        reason = f"it needs {name}, which did not pass"
        await self._run.journal.record_all(
            [
                TaskEnded(
                    task=each, status="skipped", code="need_not_met", reason=reason, because=status
                )
                for each in lost
            ]
        )

    def _yield_turn(self, name: str) -> None:
        if self._turn and self._turn[0] == name:
            self._turn = None
