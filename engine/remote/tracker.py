"""Follows jobs that were sent to workers, and takes their reports into the run's journal."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress

import attrs
import trio

from engine.errors import Trouble
from engine.journal import events as e
from engine.journal.codec import to_event
from engine.journal.fold import IllegalEvent
from engine.journal.recorder import Recorder
from engine.journal.state import RunState
from engine.preflight.prepare import Prepared
from engine.remote.shared_store import SharedStore
from engine.remote.temporal import Temporal, WorkflowEnding, open_temporal
from engine.remote.wire import JobReport, decode
from engine.workspace.archive import Archive
from sandbox import open_nursery
from workers import Usage

CANCEL_SECONDS = 20
_POLL_SECONDS = 1.0
# Answers of the server that show no new heartbeat, after which a worker counts as dead. Time in
# which the server is away does not count, since no heartbeat can reach it then.
_SILENT_POLLS = 15
_OF_THE_MACHINE = e.Warned | e.HostRefused | e.SetupStarted
_OF_AN_ATTEMPT = e.AttemptSaved | e.GateEvent


@attrs.frozen
class Tracker:
    temporal: Temporal
    shared: SharedStore
    _archive: Archive
    _recorder: Recorder
    _state: RunState

    async def follow(self, name: str) -> JobReport:
        """Wait until the job has ended in the journal, and return its last report.

        If its worker gave none, the report holds only a fault that says why.
        """
        endings: list[WorkflowEnding] = []

        async def wait_for(find: Callable[[str], Awaitable[WorkflowEnding]]) -> None:
            endings.append(await find(name))
            nursery.cancel_scope.cancel()

        async with open_nursery() as nursery:
            nursery.start_soon(wait_for, self.temporal.ending)
            nursery.start_soon(wait_for, self._watch)
        return await self._end(name, endings[0])

    async def stop(self, name: str) -> None:
        """Cancel a job, and keep what it had done. If that takes too long, the job stays open."""
        with trio.move_on_after(CANCEL_SECONDS, shield=True), suppress(Trouble):
            progress = await self.temporal.progress(name)
            if progress.taken:
                await self.temporal.cancel(name)
                await self.follow(name)
                return
            # A cancellation would need a worker to carry it out.
            await self.temporal.terminate(name)
            progress = await self.temporal.progress(name)
            await self._end(name, WorkflowEnding(began=progress.taken))

    async def stop_all(self, names: Iterable[str]) -> None:
        async with open_nursery() as nursery:
            for name in names:
                nursery.start_soon(self.stop, name)

    async def _watch(self, name: str) -> WorkflowEnding:
        """Record its reports as they come. Return at an end that its workflow may never show."""
        heartbeat, silent_polls = None, 0
        while silent_polls < _SILENT_POLLS:
            await trio.sleep(_POLL_SECONDS)
            with suppress(Trouble):  # it comes up again when the job ends
                progress = await self.temporal.progress(name)
                if progress.is_done:
                    return WorkflowEnding(progress.report)
                is_silent = progress.taken and progress.heartbeat == heartbeat
                silent_polls = silent_polls + 1 if is_silent else 0
                heartbeat = progress.heartbeat
                if not progress.taken:
                    await self._warn_if_no_worker(progress.queue)
                await self._record_reports(name, progress.report)
        return WorkflowEnding(fault="its worker went silent")

    async def _warn_if_no_worker(self, queue: str) -> None:
        if not await self.temporal.workers(queue) and not self.temporal.has_just_returned:
            self._recorder.warn(
                f"No worker is polling the task queue `{queue}`, so the run is waiting. "
                "Start one of this release with `engine worker`, and the same --on and --store."
            )

    async def _end(self, name: str, ending: WorkflowEnding) -> JobReport:
        """Settle a job's lease. Without its last report, all of that counts as spent."""
        is_lost = ending.report is None and ending.began
        last = JobReport(after=None, fault=ending.fault, declined_by=ending.declined_by)
        if is_lost:
            with suppress(Trouble):  # the server may have lost it too
                await self._record_reports(name, (await self.temporal.progress(name)).report)
            await self.temporal.terminate(name)
        try:
            last = await self._record_reports(name, ending.report) or last
        except Trouble as trouble:
            last, is_lost = JobReport(after=None, fault=str(trouble)), True
        job = self._state.jobs[name]
        forfeit = job.unspent if is_lost else None
        await self._recorder.record(e.JobEnded(task=job.started.task, id=name, forfeit=forfeit))
        return last

    async def _record_reports(self, name: str, latest: str | None) -> JobReport | None:
        """Journal each report up to the latest, once: the journal knows how far it has come."""
        job, unseen, digest = self._state.jobs[name], [], latest
        while digest is not None and digest not in job.reports:
            report = await self._fetch(digest)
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
        return unseen[0][1] if unseen else await self._fetch(latest)

    async def _fetch(self, digest: str) -> JobReport:
        content = await self.shared.get_json(digest)
        try:
            return decode(content, JobReport)
        except (LookupError, TypeError, ValueError):
            raise Trouble("its report is in the form of another release") from None

    async def _keep_commits(self, report: JobReport) -> None:
        for made in report.commits:
            if made.pack:
                await self._archive.store.receive(await self.shared.get(made.pack))
                await self._archive.keep(made.commit, made.parent)
            elif made.patch is not None:
                self._archive.keep_patch(made.commit, made.patch)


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
async def open_tracker(
    on: str, store: str, prepared: Prepared, recorder: Recorder, state: RunState
) -> AsyncIterator[Tracker]:
    """Connect to this server and this store."""
    shared = SharedStore(store, prepared.workspace.temp_dir / "blobs")
    await shared.ensure_usable()
    async with open_temporal(on, recorder.warn) as temporal:
        yield Tracker(temporal, shared, prepared.archive, recorder, state)
