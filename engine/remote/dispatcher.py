"""The run's side: sends jobs to workers, and takes their reports into its own journal."""

import secrets
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any

import attrs
import trio

from engine.errors import Trouble
from engine.gate.context import JobContext
from engine.gate.input import GateInput
from engine.jobs.attempt import AttemptSpec
from engine.jobs.executor import Job, JobResult
from engine.jobs.merge_check import MergeCheck
from engine.journal import events as e
from engine.journal.codec import to_event
from engine.journal.fold import IllegalEvent
from engine.journal.folder import RunFolder
from engine.journal.state import RunState
from engine.preflight.prepare import Prepared
from engine.remote.bundle import send_bundle
from engine.remote.shared_store import SharedStore
from engine.remote.temporal import Temporal, WorkflowEnding, open_temporal
from engine.remote.wire import JobReport, JobRequest, decode, encode, release
from sandbox import open_nursery
from workers import Usage

TRIES = 3
_POLL_SECONDS = 1.0
_CANCEL_SECONDS = 20
_OF_THE_MACHINE = e.Warned | e.HostRefused | e.SetupStarted
_OF_AN_ATTEMPT = e.AttemptSaved | e.GateEvent


class Dispatcher:
    """The executor of a run with --on."""

    def __init__(
        self,
        prepared: Prepared,
        context: JobContext,
        state: RunState,
        folder: RunFolder,
        deadline: float,
        temporal: Temporal,
        shared: SharedStore,
    ) -> None:
        self._prepared = prepared
        self._recorder = context.recorder
        self._gateway = context.gateway
        self._state = state
        self._folder = folder
        self._deadline = deadline
        self._temporal = temporal
        self._shared = shared
        self._bundle: str | None = None
        self._packs: dict[tuple[str, str], str] = {}  # by commit, and the one that it builds on
        self._sending = trio.Lock()
        self._leasing = trio.StrictFIFOLock()
        self._job_ended = trio.Event()
        self._lost = Counter[str | None]()  # tries in a row, by task
        self._outgrown = Counter[str | None]()  # leases that were too small, by task
        self._left_running = {job.started.task: name for name, job in state.jobs.items()}

    async def execute(self, job: Job) -> JobResult | None:
        task = None if isinstance(job, MergeCheck) else _gate_input_of(job).task
        self._ensure_can_travel(job)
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
            await self._recorder.record(e.JobStarted(task=task, id=name, lease=lease))
        # A margin, so that it is the run's own limit that stops the job, and its work is saved.
        start = partial(
            self._temporal.start, name, release(), digest, seconds + 2 * _CANCEL_SECONDS
        )
        return await self._await_result(name, start)

    async def rejoin(self, task: str | None) -> JobResult | None:
        name = self._left_running.pop(task, None)
        return await self._await_result(name, trio.lowlevel.checkpoint) if name else None

    async def drop_old_merge_check(self) -> None:
        """The queue forms its batches anew, so an earlier engine's check is of no use."""
        if name := self._left_running.pop(None, None):
            await self._temporal.cancel(name)
            await self._end_job(name, WorkflowEnding(began=False))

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
        mask, gate = self._gateway.mask, _gate_input_of(job)
        gate = attrs.evolve(gate, messages=tuple(map(mask, gate.messages)))
        if isinstance(job, AttemptSpec):
            return {
                "attempt": attrs.evolve(
                    job,
                    gate=gate,
                    feedback=mask(job.feedback),
                    said=[mask(text) for text in job.said],
                    baseline=[
                        attrs.evolve(c, output=mask(c.output), reason=mask(c.reason))
                        for c in job.baseline
                    ],
                    history=None,
                )
            }
        return {"gate": gate}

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

    async def _await_result(
        self, name: str, start: Callable[[], Awaitable[None]]
    ) -> JobResult | None:
        started = self._state.jobs[name].started
        try:
            await start()
            ending = await self._follow(name)
        except BaseException:
            with trio.move_on_after(_CANCEL_SECONDS, shield=True), suppress(Trouble):
                if await self._temporal.withdraw(name):
                    await self._end_job(name, WorkflowEnding(began=False))
                else:
                    await self._temporal.cancel(name)
                    await self._end_job(name, await self._temporal.ending(name))
            raise
        last = await self._end_job(name, ending)
        result, task = last.result if last else None, started.task
        code = result.failure.code if result and result.failure else None
        if result is None or code == "cancelled":
            why = (last and last.fault) or ending.fault or "its worker was stopped"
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

    async def _follow(self, name: str) -> WorkflowEnding:
        async with open_nursery() as nursery:
            nursery.start_soon(self._poll_reports, name)
            ending = await self._temporal.ending(name)
            nursery.cancel_scope.cancel()
        return ending

    async def _poll_reports(self, name: str) -> None:
        while True:
            await trio.sleep(_POLL_SECONDS)
            with suppress(Trouble):  # it comes up again when the job ends
                taken, latest = await self._temporal.progress(name)
                await self._record_reports(name, latest)
                if not taken and not await self._temporal.has_workers():
                    self._recorder.warn(
                        f"No worker is polling the task queue `{self._temporal.queue}`, so the run "
                        "is waiting. Start one with `engine worker`, and the same --on and --store."
                    )

    async def _end_job(self, name: str, ending: WorkflowEnding) -> JobReport | None:
        """Settle a job's lease. Without its last report, all of that counts as spent."""
        try:
            last = await self._record_reports(name, ending.report)
        except Trouble as trouble:
            last, ending = JobReport(after=None, fault=str(trouble)), WorkflowEnding()
        job = self._state.jobs[name]
        forfeit = job.unspent if ending.report is None and ending.began else None
        await self._recorder.record(e.JobEnded(task=job.started.task, id=name, forfeit=forfeit))
        self._job_ended.set()
        self._job_ended = trio.Event()
        return last

    async def _record_reports(self, name: str, latest: str | None) -> JobReport | None:
        """Journal each report up to the latest, once: the journal knows how far it has come."""
        job, unseen, digest = self._state.jobs[name], [], latest
        while digest is not None and digest not in job.reports:
            report = decode(await self._shared.get_json(digest), JobReport)
            unseen.append((digest, report))
            digest = report.after
        for digest, report in reversed(unseen):
            await self._keep_commits(report)
            events = [to_event(record) for record in report.events]
            relayed = [ev for ev in events if ev and may_report(ev, job.started.task)]
            spent = sum((ev.usage for ev in relayed if isinstance(ev, e.BudgetSettled)), Usage())
            for receipt in report.receipts:
                self._recorder.add_receipt(receipt)
            with suppress(IllegalEvent):  # a worker's slip must not end the run
                await self._recorder.record(
                    *relayed, e.JobReported(id=name, report=digest, spent=spent)
                )
        if latest is None:
            return None
        return unseen[0][1] if unseen else decode(await self._shared.get_json(latest), JobReport)

    async def _keep_commits(self, report: JobReport) -> None:
        archive = self._prepared.archive
        for made in report.commits:
            if made.pack:
                await archive.store.receive(await self._shared.get(made.pack))
                await archive.keep(made.commit, made.parent)
            elif made.patch is not None:
                archive.keep_patch(made.commit, made.patch)


def _gate_input_of(job: AttemptSpec | GateInput) -> GateInput:
    return job.gate if isinstance(job, AttemptSpec) else job


def may_report(event: e.Event, task: str | None) -> bool:
    """Return whether the worker of this task's job may put the event into the journal.

    A worker gives evidence on its own job. What that proves is for the run's fold to find.
    A job with no task is a merge check.
    """
    if isinstance(event, _OF_THE_MACHINE):
        return True
    if task is None:
        return isinstance(event, e.CheckStarted | e.CheckEnded) and event.stage == "merge"
    if isinstance(event, e.BudgetSettled):
        return True
    is_of_a_job = event.type.startswith("session.") or isinstance(event, _OF_AN_ATTEMPT)
    return is_of_a_job and event.task == task


@asynccontextmanager
async def open_dispatcher(
    prepared: Prepared, context: JobContext, state: RunState, folder: RunFolder, deadline: float
) -> AsyncIterator[Dispatcher]:
    """Connect to the store and the server that the options name. `deadline` is the run's."""
    on, store = prepared.options.on, prepared.options.store
    assert on is not None
    assert store is not None
    shared = SharedStore(store, prepared.workspace.temp_dir / "blobs")
    await shared.ensure_usable()
    async with open_temporal(on, context.recorder.warn) as temporal:
        dispatcher = Dispatcher(prepared, context, state, folder, deadline, temporal, shared)
        await dispatcher.drop_old_merge_check()
        yield dispatcher
