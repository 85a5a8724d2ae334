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
from engine.gate.input import GateInput
from engine.jobs.attempt import AttemptSpec
from engine.jobs.executor import Job, JobResult
from engine.jobs.merge_check import MergeCheck
from engine.journal import events as e
from engine.journal.codec import to_event
from engine.journal.fold import IllegalEvent
from engine.preflight.prepare import Prepared
from engine.remote.blobs import Blobs
from engine.remote.kit import send_kit
from engine.remote.parcels import JobRequest, Report, pack, release, unpack
from engine.remote.temporal import Ending, Temporal, open_temporal
from engine.run.active_run import ActiveRun
from sandbox import open_nursery
from workers import Usage

TRIES = 3
_LOOK_EVERY = 1.0
_PATIENCE_TO_CANCEL = 20
_OF_THE_MACHINE = e.Warned | e.HostRefused | e.SetupStarted
_OF_AN_ATTEMPT = e.AttemptSaved | e.GateEvent


class Dispatcher:
    def __init__(
        self, run: ActiveRun, prepared: Prepared, temporal: Temporal, blobs: Blobs
    ) -> None:
        self._run, self._prepared, self._temporal, self._blobs = run, prepared, temporal, blobs
        self._kit: str | None = None
        self._packs: dict[tuple[str, str], str] = {}  # by commit, and the one that it builds on
        self._sending = trio.Lock()
        self._leasing = trio.StrictFIFOLock()
        self._job_ended = trio.Event()
        self._lost = Counter[str | None]()  # tries in a row, by task
        self._outgrown = Counter[str | None]()  # leases that were too small, by task
        self._left_running = {job.started.task: name for name, job in run.state.jobs.items()}

    async def execute(self, job: Job) -> JobResult | None:
        task = None if isinstance(job, MergeCheck) else _subject(job).task
        self._ensure_can_travel(task)
        name = f"engine-{self._run.state.id}-{secrets.token_hex(6)}"
        kit, packs = await self._send_commits(job)
        async with self._leasing:
            lease = await self._lease(task)
            seconds = max(1.0, self._run.context.gateway.deadline - trio.current_time())
            outage = self._run.state.limits.outage
            parcel = JobRequest(
                kit=kit,
                packs=packs,
                lease=lease,
                seconds=seconds,
                outage=outage,
                **self._field(job),
            )
            digest = await self._blobs.put_json(pack(parcel))
            await self._run.journal.record(e.JobStarted(task=task, id=name, lease=lease))
        # A margin, so that it is the run's own limit that stops the job, and its work is saved.
        start = partial(
            self._temporal.start, name, release(), digest, seconds + 2 * _PATIENCE_TO_CANCEL
        )
        return await self._see_out(name, start)

    async def rejoin(self, task: str | None) -> JobResult | None:
        name = self._left_running.pop(task, None)
        return await self._see_out(name, trio.lowlevel.checkpoint) if name else None

    async def drop_old_merge_check(self) -> None:
        """The queue forms its batches anew, so an earlier engine's check is of no use."""
        if name := self._left_running.pop(None, None):
            await self._temporal.cancel(name)
            await self._close(name, Ending(began=False))

    def _ensure_can_travel(self, name: str | None) -> None:
        """The mission was looked through at the start. Its items and a plan come later."""
        task = self._run.tasks.get(name or "")
        told = f"{task.item or ''} {task.prompt}" if task else ""
        if any(secret in told for secret in self._run.context.gateway.secrets):
            raise Trouble(
                "its item or prompt holds a key or a masked value, and --on would copy that into "
                "the store. Resume with `--on here`"
            )

    def _field(self, job: Job) -> dict[str, Any]:
        if isinstance(job, AttemptSpec):
            mask = self._run.context.gateway.mask
            return {
                "order": attrs.evolve(
                    job,
                    feedback=mask(job.feedback),
                    said=[mask(text) for text in job.said],
                    baseline=[
                        attrs.evolve(c, output=mask(c.output), reason=mask(c.reason))
                        for c in job.baseline
                    ],
                    history=None,
                )
            }
        return {"merge" if isinstance(job, MergeCheck) else "gate": job}

    async def _send_commits(self, job: Job) -> tuple[str, tuple[str, ...]]:
        """The digests of the kit, and of the packs that lead from the base to the job's commits."""
        run, store = self._run, self._run.context.store
        head = job.head if isinstance(job, MergeCheck) else run.state.head
        commit = job.tip if isinstance(job, MergeCheck) else _subject(job).commit
        async with self._sending:
            self._kit = self._kit or await send_kit(run, self._prepared, self._blobs)
            steps = [(head, run.context.base), (commit, head)]
            for new, known in (step for step in steps if step[0] != step[1]):
                if (new, known) not in self._packs:
                    async with store.exported([new], [known]) as file:
                        self._packs[new, known] = await self._blobs.put(file)
        return self._kit, tuple(self._packs[step] for step in steps if step in self._packs)

    async def _lease(self, task: str | None) -> e.Lease:
        """Small at first, since a lost one is spent. It grows for a task that needs more."""
        state = self._run.state
        if task is None or (state.limits.cost is None and state.limits.tokens is None):
            return state.lease(0.0)
        share = min(1.0, 4 ** self._outgrown[task] / (2 * state.limits.parallel))
        while share == 1 and set(state.jobs) - set(self._left_running.values()):
            await self._job_ended.wait()  # what the others leave unspent comes back
        return state.lease(share)

    async def _see_out(self, name: str, start: Callable[[], Awaitable[None]]) -> JobResult | None:
        started = self._run.state.jobs[name].started
        try:
            await start()
            ending = await self._follow(name)
        except BaseException:
            with trio.move_on_after(_PATIENCE_TO_CANCEL, shield=True), suppress(Trouble):
                if await self._temporal.withdraw(name):
                    await self._close(name, Ending(began=False))
                else:
                    await self._temporal.cancel(name)
                    await self._close(name, await self._temporal.ending(name))
            raise
        last = await self._close(name, ending)
        result, task = last.result if last else None, started.task
        code = result.failure.code if result and result.failure else None
        if result is None or code == "cancelled":
            why = (last and last.fault) or ending.fault or "its worker was stopped"
            self._lost[task] += 1
            if self._lost[task] >= TRIES:
                del self._lost[task]
                raise Trouble(f"no worker saw it through in {TRIES} tries. The last: {why}")
            self._run.journal.warn(f"A try of {task or 'a merge check'} was lost: {why}")
            return None
        del self._lost[task]
        if code == "spend_limit" and started.lease.share < 1:
            self._outgrown[task] += 1
            return None
        return result

    async def _follow(self, name: str) -> Ending:
        async with open_nursery() as nursery:
            nursery.start_soon(self._keep_up, name)
            ending = await self._temporal.ending(name)
            nursery.cancel_scope.cancel()
        return ending

    async def _keep_up(self, name: str) -> None:
        while True:
            await trio.sleep(_LOOK_EVERY)
            with suppress(Trouble):  # it comes up again when the job ends
                taken, latest = await self._temporal.progress(name)
                await self._take_in(name, latest)
                if not taken and not await self._temporal.has_workers():
                    self._run.journal.warn(
                        f"No worker is polling the task queue `{self._temporal.queue}`, so the run "
                        "is waiting. Start one with `engine worker`, and the same --on and --store."
                    )

    async def _close(self, name: str, ending: Ending) -> Report | None:
        """Settle a job's lease. Without its last report, all of that counts as spent."""
        run = self._run
        try:
            last = await self._take_in(name, ending.report)
        except Trouble as trouble:
            last, ending = Report(after=None, fault=str(trouble)), Ending()
        job = run.state.jobs[name]
        forfeit = job.unspent if ending.report is None and ending.began else None
        await run.journal.record(e.JobEnded(task=job.started.task, id=name, forfeit=forfeit))
        self._job_ended.set()
        self._job_ended = trio.Event()
        return last

    async def _take_in(self, name: str, latest: str | None) -> Report | None:
        """Journal each report up to the latest, once: the journal knows how far it has come."""
        job, unseen, digest = self._run.state.jobs[name], [], latest
        while digest is not None and digest not in job.reports:
            report = unpack(await self._blobs.get_json(digest), Report)
            unseen.append((digest, report))
            digest = report.after
        for digest, report in reversed(unseen):
            await self._keep_commits(report)
            events = [to_event(record) for record in report.events]
            relayed = [ev for ev in events if ev and _may_say(ev, job.started.task)]
            spent = sum((ev.usage for ev in relayed if isinstance(ev, e.BudgetSettled)), Usage())
            for receipt in report.receipts:
                self._run.journal.add_receipt(receipt)
            with suppress(IllegalEvent):  # a worker's slip must not end the run
                await self._run.journal.record_all(
                    [*relayed, e.JobReported(id=name, report=digest, spent=spent)]
                )
        if latest is None:
            return None
        return unseen[0][1] if unseen else unpack(await self._blobs.get_json(latest), Report)

    async def _keep_commits(self, report: Report) -> None:
        archive = self._prepared.archive
        for made in report.commits:
            if made.pack:
                await archive.store.receive(await self._blobs.get(made.pack))
                await archive.keep(made.commit, made.parent)
            elif made.patch is not None:
                archive.keep_patch(made.commit, made.patch)


def _subject(job: AttemptSpec | GateInput) -> GateInput:
    return job.gate if isinstance(job, AttemptSpec) else job


def _may_say(event: e.Event, task: str | None) -> bool:
    """A worker gives evidence on its own job. What that proves is for the run's fold to find."""
    if task is None:  # a merge check
        is_merges = isinstance(event, e.CheckStarted | e.CheckEnded) and event.stage == "merge"
        return is_merges or isinstance(event, _OF_THE_MACHINE)
    about_the_run = isinstance(event, e.BudgetSettled | _OF_THE_MACHINE)
    about_the_task = event.type.startswith("session.") or isinstance(event, _OF_AN_ATTEMPT)
    return about_the_run or (about_the_task and event.task == task)


@asynccontextmanager
async def open_dispatcher(
    run: ActiveRun, prepared: Prepared, on: str, store: str
) -> AsyncIterator[Dispatcher]:
    blobs = Blobs(store, run.context.workspace.folder / "passing/blobs")
    await blobs.ensure_usable()
    async with open_temporal(on, run.journal.warn) as temporal:
        dispatcher = Dispatcher(run, prepared, temporal, blobs)
        await dispatcher.drop_old_merge_check()
        yield dispatcher
