"""`engine worker`: carries out jobs for any run, with the code that a local run uses."""

import os
import secrets
import socket
import tempfile
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import attrs
import trio

from engine.checks.checker import Checker
from engine.errors import MACHINE_FAULTS, Refusal
from engine.gate.context import JobContext
from engine.jobs.attempt import run_attempt
from engine.jobs.executor import JobResult, LocalExecutor
from engine.journal.failures import Failure
from engine.journal.folder import cache_folder
from engine.preflight.baseline import try_the_base
from engine.preflight.prepare import Prepared
from engine.preflight.wiring import SpendRecorder, WarningsOnly, make_context, open_run_gateway
from engine.remote.blobs import Blobs
from engine.remote.kit import unpack_kit
from engine.remote.parcels import JobRequest, RunBundle, release, unpack
from engine.remote.reporter import Reporter
from engine.remote.temporal import Declined, Ticket, open_temporal
from engine.workspace.copying import discard
from missions import MissionError
from sandbox import open_nursery

_IDLE_RUNS_KEPT = 4
_EXPLAINED = (Refusal, MissionError, *MACHINE_FAULTS)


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
    """Until it is cancelled."""
    work = Path(tempfile.mkdtemp(prefix=f"worker-{os.getpid()}-", dir=cache_folder()))
    try:
        blobs = Blobs(store, work / "blobs")
        await blobs.ensure_usable()
        async with open_temporal(on, say) as temporal:
            say(f"Taking up to {slots} at a time from the task queue `{temporal.queue}`.")
            await temporal.serve(slots, _Worker(blobs, work, say).take)
    finally:
        await discard(work)


class _Worker:
    def __init__(self, blobs: Blobs, work: Path, say: Callable[[str], None]) -> None:
        self._blobs, self._work, self._say = blobs, work, say
        self._benches: OrderedDict[str, _RunCache] = OrderedDict()

    async def take(self, ticket: Ticket) -> str:
        """Returns the digest of the last report."""
        host = socket.gethostname()
        if ticket.release != release():
            raise self._declined(
                f"the worker on {host} has engine {release()}, and the run has {ticket.release}. "
                "Install one release on both"
            )
        try:
            parcel = unpack(await self._blobs.get_json(ticket.parcel), JobRequest)
        except _EXPLAINED as error:
            raise self._declined(f"on {host}, {error}. Is its --store the run's?") from None
        async with self._bench(parcel.kit) as bench:
            reporter = Reporter(ticket, self._blobs)
            result = JobResult(Failure("cancelled", ""))
            fault = None
            async with open_nursery() as nursery:
                nursery.start_soon(reporter.keep_reporting)
                try:
                    with ticket.scope:
                        result = await self._carry_out(parcel, bench, reporter)
                except _EXPLAINED as error:
                    fault = reporter.mask(f"on {host}, {error}")
                nursery.cancel_scope.cancel()
        gate = parcel.order.gate if parcel.order else parcel.gate
        status = result.failure.status if result.failure else "passed"
        self._say(f"{gate.task if gate else 'a merge check'}: {fault or status}")
        return await reporter.report(None if fault else result, fault)

    async def _carry_out(
        self, parcel: JobRequest, bench: _RunCache, reporter: Reporter
    ) -> JobResult:
        kit, prepared = await self._set_up(bench, parcel)
        limits = attrs.evolve(
            prepared.mission.limits,
            cost=parcel.lease.cost,
            tokens=parcel.lease.tokens,
            outage=parcel.outage,
        )
        mission, spending = attrs.evolve(prepared.mission, limits=limits), SpendRecorder()
        spending.journal = reporter
        async with open_run_gateway(mission, prepared.roles, prepared.options, spending) as gateway:
            gateway.deadline = trio.current_time() + parcel.seconds
            reporter.mask, reporter.store = gateway.mask, prepared.workspace.store
            context = make_context(kit.run, prepared, gateway, reporter)
            context = attrs.evolve(
                context, mission=mission, protected=kit.protected, archive=reporter
            )
            context = attrs.evolve(context, checker=await self._checker(bench, context, prepared))
            if parcel.order is None:
                job = parcel.gate or parcel.merge
                assert job is not None
                return await LocalExecutor(context).execute(job)
            # A try that was given up for lost may still be in the task's usual place.
            place = context.workspace.new_place()
            return JobResult(await run_attempt(context, parcel.order, place))

    async def _set_up(self, bench: _RunCache, parcel: JobRequest) -> tuple[RunBundle, Prepared]:
        async with bench.lock:
            if bench.ready is None:
                await discard(bench.folder)
                kit = unpack(await self._blobs.get_json(parcel.kit), RunBundle)
                bench.ready = kit, await unpack_kit(kit, self._blobs, bench.folder)
            for digest in parcel.packs:
                if digest not in bench.packs:
                    await bench.ready[1].workspace.store.receive(await self._blobs.get(digest))
                    bench.packs.add(digest)
            return bench.ready

    async def _checker(self, bench: _RunCache, context: JobContext, prepared: Prepared) -> Checker:
        """A machine that lacks a tool, or would import an installed copy, must judge nothing."""
        async with bench.lock:
            if bench.checker is None:
                await try_the_base(attrs.evolve(context, recorder=WarningsOnly([])), ())
                for warning in prepared.warnings:
                    context.recorder.warn(warning)
                bench.checker = context.checker
            return bench.checker

    @asynccontextmanager
    async def _bench(self, kit: str) -> AsyncIterator[_RunCache]:
        bench = self._benches.setdefault(kit, _RunCache(self._work / secrets.token_hex(6)))
        self._benches.move_to_end(kit)
        bench.users += 1
        try:
            yield bench
        finally:
            bench.users -= 1
            idle = [name for name, each in self._benches.items() if not each.users]
            for old in [self._benches.pop(name) for name in idle[:-_IDLE_RUNS_KEPT]]:
                await discard(old.folder)

    def _declined(self, why: str) -> Declined:
        self._say(f"Declined a job: {why}")
        return Declined(why)
