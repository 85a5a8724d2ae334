"""`engine worker`: runs jobs for any run, with the code that a local run uses."""

import os
import secrets
import socket
import tempfile
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar
from pathlib import Path

import attrs
import trio

from engine.checks.checker import Checker
from engine.errors import MACHINE_FAULTS, Refusal
from engine.gate.context import JobContext
from engine.jobs.attempt import run_attempt
from engine.jobs.executor import JobResult, LocalExecutor
from engine.journal.events import Event
from engine.journal.failures import Failure
from engine.journal.folder import cache_folder
from engine.journal.recorder import WarningsOnly
from engine.preflight.baseline import try_the_base
from engine.preflight.gateway import open_run_gateway
from engine.preflight.job_context import make_context
from engine.preflight.prepare import Prepared
from engine.remote.bundle import unpack_bundle
from engine.remote.outbox import CommitUploader, Outbox
from engine.remote.shared_store import SharedStore
from engine.remote.temporal import Assignment, Declined, open_temporal
from engine.remote.wire import JobRequest, RunBundle, decode
from engine.text import Mask
from engine.workspace.copying import discard
from missions import MissionError
from workers import Cutter

_IDLE_RUNS_KEPT = 4
_EXPLAINED = (Refusal, MissionError, *MACHINE_FAULTS)
# The jobs of a run share its workspace, but each has its own trio task, gateway and outbox.
_CURRENT_JOB: ContextVar[JobContext] = ContextVar("current_job")


@attrs.define
class _RunCache:
    """One run's store, checkouts and check results on this machine."""

    folder: Path
    lock: trio.Lock = attrs.Factory(trio.Lock)
    users: int = 0
    ready: tuple[RunBundle, Prepared] | None = None
    checker: Checker | None = None  # set once the base has been tried here
    packs: set[str] = attrs.Factory(set)


async def serve(on: str, store: str, slots: int, say: Callable[[str], None]) -> None:
    """Take jobs until cancelled."""
    work = Path(tempfile.mkdtemp(prefix=f"worker-{os.getpid()}-", dir=cache_folder()))
    try:
        shared = SharedStore(store, work / "blobs")
        await shared.ensure_usable()
        async with open_temporal(on, say) as temporal:
            say(f"Taking up to {slots} at a time from the task queue `{temporal.queue}`.")
            await temporal.serve(slots, _Worker(shared, work, say).take)
    finally:
        await discard(work)


class _Worker:
    def __init__(self, shared: SharedStore, work: Path, say: Callable[[str], None]) -> None:
        self._shared, self._work, self._say = shared, work, say
        self._caches: OrderedDict[str, _RunCache] = OrderedDict()

    async def take(self, assignment: Assignment) -> str:
        """Run one job, and return the digest of its last report."""
        host = socket.gethostname()
        try:
            request = decode(await self._shared.get_json(assignment.request), JobRequest)
        except _EXPLAINED as error:
            why = f"on {host}, {error}. Is its --store the run's?"
            self._say(f"Declined a job: {why}")
            raise Declined(why) from None
        outbox = Outbox(assignment, self._shared)
        result = JobResult(Failure("cancelled", ""))
        fault = None
        async with self._use_cache(request.bundle) as cache:
            try:
                with assignment.scope:
                    result = await self._run_job(request, cache, outbox)
            except _EXPLAINED as error:  # `_run_job` has masked it, if it came to know any key
                fault = f"on {host}, {error}"
        gate = request.attempt.gate if request.attempt else request.gate
        status = result.failure.status if result.failure else "passed"
        self._say(f"{gate.task if gate else 'a merge check'}: {fault or status}")
        return await outbox.send_report(None if fault else result, fault)

    async def _run_job(self, request: JobRequest, cache: _RunCache, outbox: Outbox) -> JobResult:
        """Run a job under a gateway that holds it to its lease, and return the result masked."""
        bundle, prepared = await self._set_up(cache, request)
        limits = attrs.evolve(
            prepared.mission.limits,
            cost=request.lease.cost,
            tokens=request.lease.tokens,
            outage=request.outage,
        )
        mission = attrs.evolve(prepared.mission, limits=limits)
        roles, options = prepared.roles, prepared.options
        async with (
            open_run_gateway(mission, roles, options, outbox, request.seconds) as gateway,
            outbox.reporting(gateway.mask),
        ):
            context = attrs.evolve(
                make_context(bundle.run, prepared, gateway, outbox),
                mission=mission,
                protected=bundle.protected,
                archive=CommitUploader(prepared.workspace.store, self._shared, outbox),
            )
            _CURRENT_JOB.set(context)
            context = attrs.evolve(context, checker=await self._checker(cache, context, prepared))
            outbox.has_begun = True
            return JobResult(_masked(await _execute(request, context), gateway.mask))

    async def _set_up(self, cache: _RunCache, request: JobRequest) -> tuple[RunBundle, Prepared]:
        async with cache.lock:
            if cache.ready is None:
                await discard(cache.folder)
                bundle = decode(await self._shared.get_json(request.bundle), RunBundle)
                cutter = Cutter(lambda: _CURRENT_JOB.get().gateway.masker)
                prepared = await unpack_bundle(bundle, self._shared, cache.folder, cutter, _post)
                cache.ready = bundle, prepared
            for digest in request.packs:
                if digest not in cache.packs:
                    await cache.ready[1].workspace.store.receive(await self._shared.get(digest))
                    cache.packs.add(digest)
            return cache.ready

    async def _checker(self, cache: _RunCache, context: JobContext, prepared: Prepared) -> Checker:
        """A machine that lacks a tool, or would import an installed copy, must judge nothing."""
        async with cache.lock:
            if cache.checker is None:
                await try_the_base(attrs.evolve(context, recorder=WarningsOnly([])), ())
                for warning in prepared.warnings:
                    context.recorder.warn(warning)
                cache.checker = context.checker
            return cache.checker

    @asynccontextmanager
    async def _use_cache(self, bundle: str) -> AsyncIterator[_RunCache]:
        cache = self._caches.setdefault(bundle, _RunCache(self._work / secrets.token_hex(6)))
        self._caches.move_to_end(bundle)
        cache.users += 1
        try:
            yield cache
        finally:
            cache.users -= 1
            idle = [name for name, each in self._caches.items() if not each.users]
            for old in [self._caches.pop(name) for name in idle[:-_IDLE_RUNS_KEPT]]:
                await discard(old.folder)


async def _execute(request: JobRequest, context: JobContext) -> Failure | None:
    if request.attempt:
        # A try that was given up for lost may still be in the task's usual place.
        return await run_attempt(context, request.attempt, context.workspace.new_place())
    job = request.gate or request.merge
    assert job is not None
    result = await LocalExecutor(context).execute(job)
    return result.failure


def _post(event: Event) -> None:
    _CURRENT_JOB.get().recorder.post_soon(event)


def _masked(failure: Failure | None, mask: Mask) -> Failure | None:
    if failure is None:
        return None
    return attrs.evolve(
        failure, reason=mask(failure.reason), feedback=mask(failure.feedback), key=mask(failure.key)
    )
