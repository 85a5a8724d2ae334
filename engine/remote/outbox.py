"""Stands, on a worker, where the journal and the archive do: it passes all on through the store."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import attrs
import trio

from engine.errors import Trouble
from engine.jobs.executor import JobResult
from engine.journal.codec import Record, masked, to_record
from engine.journal.events import BudgetReserved, Event, Warned
from engine.remote.shared_store import SharedStore
from engine.remote.temporal import Assignment
from engine.remote.wire import JobReport, ReportedCommit, encode
from engine.text import Mask
from engine.workspace.archive import masked_patch_of
from engine.workspace.store import Store
from sandbox import open_helpers

_REPORT_SECONDS = 0.5


class Outbox:
    """One job's recorder. Nothing leaves it unmasked, since only this machine knows its keys."""

    def __init__(self, assignment: Assignment, shared: SharedStore) -> None:
        self.has_begun = False  # the machine was found fit for the job
        self._assignment = assignment
        self._shared = shared
        self._unmasked_events: list[Event] = []
        self._unmasked_receipts: list[Record] = []
        # What the next report will hold.
        self._commits: list[ReportedCommit] = []
        self._events: list[Record] = []
        self._receipts: list[Record] = []

    async def record(self, *events: Event, durable: bool = False) -> None:
        for event in events:
            self.post_soon(event)

    async def post(self, event: Event) -> None:
        self.post_soon(event)

    def post_soon(self, event: Event) -> None:
        if not isinstance(event, BudgetReserved):  # the lease stands for them all
            self._unmasked_events.append(event)

    def warn(self, text: str) -> None:
        self.post_soon(Warned(text=text))

    def add_receipt(self, receipt: Record) -> None:
        self._unmasked_receipts.append(receipt)

    def add_commit(self, commit: ReportedCommit) -> None:
        self._commits.append(commit)

    @asynccontextmanager
    async def reporting(self, mask: Mask) -> AsyncIterator[None]:
        """Send reports while the block lasts. What is left is masked for the last one."""
        try:
            async with open_helpers() as helpers:
                helpers.start_soon(self._keep_reporting, mask)
                yield
        finally:
            self._mask_new(mask)

    async def send_report(self, result: JobResult | None = None, fault: str | None = None) -> str:
        """Send all that is masked, and return the report's digest. Pass the arguments masked."""
        report = JobReport(
            after=self._assignment.report,
            commits=tuple(self._commits),
            events=tuple(self._events),
            receipts=tuple(self._receipts),
            result=result,
            fault=fault,
            declined_by=self._assignment.worker if fault and not self.has_begun else None,
        )
        self._assignment.report = await self._shared.put_json(encode(report))
        del self._commits[: len(report.commits)]
        del self._events[: len(report.events)]
        del self._receipts[: len(report.receipts)]
        return self._assignment.report

    async def _keep_reporting(self, mask: Mask) -> None:
        while True:
            await trio.sleep(_REPORT_SECONDS)
            self._mask_new(mask)
            if self._events or self._receipts:
                with suppress(Trouble):  # it stays for the next report
                    await self.send_report()

    def _mask_new(self, mask: Mask) -> None:
        for event in self._unmasked_events:
            self._events.append({"type": event.type, **to_record(event, mask)})
        self._receipts += [masked(receipt, mask) for receipt in self._unmasked_receipts]
        self._unmasked_events.clear()
        self._unmasked_receipts.clear()


@attrs.frozen
class CommitUploader:
    """A job's `CommitSink`: it puts each commit into the shared store, and names it in a report."""

    store: Store
    shared: SharedStore
    outbox: Outbox

    async def keep(self, commit: str, parent: str) -> None:
        async with self.store.exported([commit], [parent]) as file:
            digest = await self.shared.put(file)
        self.outbox.add_commit(ReportedCommit(commit=commit, parent=parent, pack=digest))

    async def keep_masked(
        self, commit: str, parent: str, mask: Mask, *, binary: bool = False
    ) -> None:
        patch = await masked_patch_of(self.store, commit, parent, mask, binary=binary)
        self.outbox.add_commit(ReportedCommit(commit=commit, parent=parent, patch=patch))

    def keep_patch(self, commit: str, patch: str) -> None:
        """Only a pack's parent is read."""
        self.outbox.add_commit(ReportedCommit(commit=commit, parent=commit, patch=patch))
