"""Stands, on a worker, where the journal and the archive do: it passes all on through the store."""

from contextlib import suppress

import attrs
import trio

from engine.errors import Trouble
from engine.jobs.executor import JobResult
from engine.journal.codec import Record, masked, to_record
from engine.journal.events import BudgetReserved, Event, Warned
from engine.journal.failures import Failure
from engine.remote.blobs import Blobs
from engine.remote.parcels import Commit, Report, pack
from engine.remote.temporal import Ticket
from engine.text import Mask
from engine.workspace.archive import masked_patch_of
from engine.workspace.store import Store

_EVERY = 0.5


class Reporter:
    """Everything is masked here, since only this machine knows its keys."""

    store: Store  # set, with `mask`, once the run's kit is unpacked

    def __init__(self, ticket: Ticket, blobs: Blobs) -> None:
        self.mask: Mask = str
        self._ticket, self._blobs = ticket, blobs
        self._commits: list[Commit] = []
        self._events: list[Record] = []
        self._receipts: list[Record] = []

    async def record(self, event: Event, *, durable: bool = False) -> None:
        self.post_soon(event)

    post = record

    def post_soon(self, event: Event) -> None:
        if not isinstance(event, BudgetReserved):  # the lease stands for them all
            self._events.append({"type": event.type, **to_record(event, self.mask)})

    def warn(self, text: str) -> None:
        self.post_soon(Warned(text=text))

    def add_receipt(self, receipt: Record) -> None:
        self._receipts.append(masked(receipt, self.mask))

    async def keep(self, commit: str, parent: str) -> None:
        async with self.store.exported([commit], [parent]) as file:
            digest = await self._blobs.put(file)
        self._commits.append(Commit(commit=commit, parent=parent, pack=digest))

    async def keep_masked(self, commit: str, parent: str, mask: Mask) -> None:
        patch = await masked_patch_of(self.store, commit, parent, mask)
        self._commits.append(Commit(commit=commit, parent=parent, patch=patch))

    async def keep_reporting(self) -> None:
        while True:
            await trio.sleep(_EVERY)
            if self._events or self._receipts:
                with suppress(Trouble):  # it stays for the next report
                    await self.report()

    async def report(self, result: JobResult | None = None, fault: str | None = None) -> str:
        report = Report(
            after=self._ticket.report,
            commits=tuple(self._commits),
            events=tuple(self._events),
            receipts=tuple(self._receipts),
            result=result and JobResult(self._masked(result.failure)),
            fault=fault and self.mask(fault),
        )
        self._ticket.report = await self._blobs.put_json(pack(report))
        del self._commits[: len(report.commits)]
        del self._events[: len(report.events)]
        del self._receipts[: len(report.receipts)]
        return self._ticket.report

    def _masked(self, failure: Failure | None) -> Failure | None:
        if failure is None:
            return None
        return attrs.evolve(
            failure,
            reason=self.mask(failure.reason),
            feedback=self.mask(failure.feedback),
            key=self.mask(failure.key),
        )
