"""The run's side: sends jobs to workers, and decides what follows when one is lost."""

import secrets
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import trio

from engine.errors import Trouble
from engine.gate.context import JobContext
from engine.gate.input import GateInput
from engine.jobs.attempt import AttemptSpec
from engine.jobs.executor import Job, JobResult
from engine.jobs.merge_check import MergeCheck
from engine.journal import events as e
from engine.journal.folder import RunFolder
from engine.journal.state import RunState
from engine.preflight.prepare import Prepared
from engine.remote.bundle import send_bundle
from engine.remote.left_behind import forfeit
from engine.remote.masking import masked_attempt, masked_gate
from engine.remote.tracker import CANCEL_SECONDS, Tracker, open_tracker
from engine.remote.wire import JobReport, JobRequest, encode

TRIES = 3
# Seconds before a declined job is offered again: short while a fit worker may be free, then longer.
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 5.0


class Dispatcher:
    """The executor of a run with --on."""

    def __init__(
        self,
        prepared: Prepared,
        context: JobContext,
        state: RunState,
        folder: RunFolder,
        deadline: float,
        tracker: Tracker,
    ) -> None:
        self._prepared = prepared
        self._recorder = context.recorder
        self._gateway = context.gateway
        self._state = state
        self._folder = folder
        self._deadline = deadline
        self._tracker = tracker
        self._temporal = tracker.temporal
        self._shared = tracker.shared
        self._bundle: str | None = None
        self._packs: dict[tuple[str, str], str] = {}  # by commit, and the one that it builds on
        self._sending = trio.Lock()
        self._leasing = trio.StrictFIFOLock()
        self._job_ended = trio.Event()
        self._lost = Counter[str | None]()  # tries in a row, by task
        self._outgrown = Counter[str | None]()  # leases that were too small, by task
        self._unfit: set[str] = set()  # the workers that declined a job of this run
        self._left_running = {job.started.task: name for name, job in state.jobs.items()}

    async def execute(self, job: Job) -> JobResult | None:
        task = None if isinstance(job, MergeCheck) else _gate_input_of(job).task
        self._ensure_can_travel(job)
        pause = _FIRST_PAUSE
        while True:
            started, last = await self._send(job, task)
            if not await self._another_may_take(last):
                return self._result_of(started, last)
            await trio.sleep(pause)
            pause = min(1.3 * pause, _LONGEST_PAUSE)

    async def rejoin(self, task: str) -> JobResult | None:
        name = self._left_running.get(task)
        if name is None:
            return None
        if await self._waits_in_another_queue(name):
            await self._give_up(self._left_running.pop(task))
            return None
        started = self._state.jobs[self._left_running.pop(task)].started
        last = await self._see_through(name, trio.lowlevel.checkpoint)
        return None if last.declined_by else self._result_of(started, last)

    async def drop_old_merge_check(self) -> None:
        """The queue forms its batches anew, so an earlier engine's check is of no use."""
        if name := self._left_running.pop(None, None):
            await self._give_up(name)

    async def stop_the_rest(self) -> None:
        """Cancel the jobs that an earlier engine left, and that no task has taken up."""
        await self._tracker.stop_all(self._left_running.values())

    async def _send(self, job: Job, task: str | None) -> tuple[e.JobStarted, JobReport]:
        """Make one try, and return how it started and its last report."""
        name = f"engine-{self._state.id}-{secrets.token_hex(6)}"
        bundle, packs = await self._send_commits(job)
        async with self._leasing:
            lease = await self._lease(task)
            seconds = max(1.0, self._deadline - trio.current_time())
            outage = self._state.limits.outage
            request = JobRequest(
                bundle=bundle,
                packs=packs,
                lease=lease,
                seconds=seconds,
                outage=outage,
                **self._request_field(job),
            )
            digest = await self._shared.put_json(encode(request))
            on, store = self._prepared.options.on, self._prepared.options.store
            started = e.JobStarted(task=task, id=name, lease=lease, on=on, store=store)
            await self._recorder.record(started)
        # A margin, so that it is the run's own limit that stops the job, and its work is saved.
        start = partial(self._temporal.start, name, digest, seconds + 2 * CANCEL_SECONDS)
        return started, await self._see_through(name, start)

    def _ensure_can_travel(self, job: Job) -> None:
        """Refuse a job whose item or prompt holds a secret. These may come after the start."""
        if isinstance(job, MergeCheck):
            return
        text = _gate_input_of(job).prompt
        if isinstance(job, AttemptSpec):
            text += f" {job.task.item or ''} {job.task.prompt}"
        if any(secret in text for secret in self._gateway.secrets):
            raise Trouble(
                "its item or prompt holds a key or a masked value, and --on would copy that into "
                "the store. Resume with `--on here`"
            )

    def _request_field(self, job: Job) -> dict[str, Any]:
        if isinstance(job, MergeCheck):
            return {"merge": job}
        if isinstance(job, AttemptSpec):
            return {"attempt": masked_attempt(job, self._gateway.mask)}
        return {"gate": masked_gate(job, self._gateway.mask)}

    async def _send_commits(self, job: Job) -> tuple[str, tuple[str, ...]]:
        """Send the bundle and the packs that lead to the job's commits, and return the digests."""
        store = self._prepared.workspace.store
        head = job.head if isinstance(job, MergeCheck) else self._state.head
        commit = job.tip if isinstance(job, MergeCheck) else _gate_input_of(job).commit
        async with self._sending:
            self._bundle = self._bundle or await send_bundle(
                self._prepared, self._state.started, self._folder, self._shared
            )
            steps = [(head, self._state.started.base), (commit, head)]
            for new, known in (step for step in steps if step[0] != step[1]):
                if (new, known) not in self._packs:
                    async with store.exported([new], [known]) as file:
                        self._packs[new, known] = await self._shared.put(file)
        return self._bundle, tuple(self._packs[step] for step in steps if step in self._packs)

    async def _lease(self, task: str | None) -> e.Lease:
        """Small at first, since a lost one is spent. It grows for a task that needs more."""
        state = self._state
        if task is None or (state.limits.cost is None and state.limits.tokens is None):
            return state.lease(0.0)
        share = min(1.0, 4 ** self._outgrown[task] / (2 * state.limits.parallel))
        while share == 1 and set(state.jobs) - set(self._left_running.values()):
            await self._job_ended.wait()  # what the others leave unspent comes back
        return state.lease(share)

    async def _see_through(self, name: str, start: Callable[[], Awaitable[None]]) -> JobReport:
        try:
            await start()
            return await self._tracker.follow(name)
        except BaseException:
            if name in self._state.jobs:
                await self._tracker.stop(name)
            raise
        finally:
            self._wake_leases()

    async def _give_up(self, name: str) -> None:
        await self._tracker.stop(name)
        await forfeit(self._state, self._recorder, [name])
        self._wake_leases()

    def _wake_leases(self) -> None:
        self._job_ended.set()
        self._job_ended = trio.Event()

    async def _waits_in_another_queue(self, name: str) -> bool:
        """After an upgrade, no worker may be left for it. One that is under way is let finish."""
        with suppress(Trouble):  # following it will tell why
            progress = await self._temporal.progress(name)
            return not progress.taken and progress.queue != self._temporal.queue
        return False

    async def _another_may_take(self, last: JobReport) -> bool:
        """A worker that lacks a key, a tool or the store is always free. It must cost no try."""
        if last.declined_by is None:
            return False
        if last.declined_by not in self._unfit:
            self._unfit.add(last.declined_by)
            self._recorder.warn(f"A worker cannot take this run's jobs: {last.fault}")
        return bool(await self._temporal.workers(self._temporal.queue) - self._unfit)

    def _result_of(self, started: e.JobStarted, last: JobReport) -> JobResult | None:
        """Return None if the job must be tried again. Raises Trouble after too many tries."""
        result, task = last.result, started.task
        code = result.failure.code if result and result.failure else None
        if result is None or code == "cancelled":
            why = last.fault or "its worker was stopped"
            self._lost[task] += 1
            if self._lost[task] >= TRIES:
                del self._lost[task]
                raise Trouble(f"no worker saw it through in {TRIES} tries. The last: {why}")
            self._recorder.warn(f"A try of {task or 'a merge check'} was lost: {why}")
            return None
        del self._lost[task]
        if code == "spend_limit" and started.lease.share < 1:
            self._outgrown[task] += 1
            return None
        return result


def _gate_input_of(job: AttemptSpec | GateInput) -> GateInput:
    return job.gate if isinstance(job, AttemptSpec) else job


@asynccontextmanager
async def open_dispatcher(
    prepared: Prepared, context: JobContext, state: RunState, folder: RunFolder, deadline: float
) -> AsyncIterator[Dispatcher]:
    """Connect to the store and the server that the options name. `deadline` is the run's."""
    on, store = prepared.options.on, prepared.options.store
    assert on is not None
    assert store is not None
    async with open_tracker(on, store, prepared, context.recorder, state) as tracker:
        dispatcher = Dispatcher(prepared, context, state, folder, deadline, tracker)
        try:
            await dispatcher.drop_old_merge_check()
            yield dispatcher
        finally:
            await dispatcher.stop_the_rest()
