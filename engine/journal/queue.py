"""The run's one event queue.

    producers --Recorder--> EventQueue --> JournalWriter --> RunState, events.jsonl, receipts.jsonl

It is made before anything else of a run, so each producer is given it when it is built. Entries
wait in it until the journal opens. Displays read the journal's file, and never the queue.
"""

from collections.abc import Sequence
from contextlib import suppress

import attrs
import trio

from engine.errors import Trouble
from engine.journal.codec import Record
from engine.journal.events import Event, Warned

CAPACITY = 1024


@attrs.define(eq=False)
class Acknowledgement:
    """What a caller of `record` waits for."""

    durable: bool
    done: trio.Event = attrs.Factory(trio.Event)
    error: Exception | None = None


@attrs.frozen
class QueueEntry:
    events: Sequence[Event] = ()
    receipt: Record | None = None
    acknowledgement: Acknowledgement | None = None


class EventQueue:
    """A bounded queue with many producers, who know it as a `Recorder`, and one consumer."""

    def __init__(self) -> None:
        self.has_consumer = False
        self._send, self._receive = trio.open_memory_channel[QueueEntry](CAPACITY)
        self._overflow: list[QueueEntry] = []  # from callbacks, which cannot wait for room
        self._waiting: set[Acknowledgement] = set()
        self._failure: Trouble | None = None

    # For producers

    async def record(self, *events: Event, durable: bool = False) -> None:
        """Raises IllegalEvent if the fold left some out. The others are then in the journal."""
        if not events:
            return
        acknowledgement = Acknowledgement(durable or any(event.durable for event in events))
        self._waiting.add(acknowledgement)
        try:
            with trio.CancelScope(shield=True):
                await self._send.send(QueueEntry(events, acknowledgement=acknowledgement))
                await acknowledgement.done.wait()
        except trio.BrokenResourceError:
            acknowledgement.error = self._failure
        finally:
            self._waiting.remove(acknowledgement)
        if acknowledgement.error:
            raise acknowledgement.error

    async def post(self, event: Event) -> None:
        entry = QueueEntry([event])
        if not self._offer(entry):
            with trio.CancelScope(shield=True), suppress(trio.BrokenResourceError):
                await self._send.send(entry)

    def post_soon(self, event: Event) -> None:
        self._put_without_waiting(QueueEntry([event]))

    def warn(self, text: str) -> None:
        self.post_soon(Warned(text=text))

    def add_receipt(self, receipt: Record) -> None:
        self._put_without_waiting(QueueEntry(receipt=receipt))

    def _put_without_waiting(self, entry: QueueEntry) -> None:
        if not self._offer(entry):
            self._overflow.append(entry)

    def _offer(self, entry: QueueEntry) -> bool:
        """Queue the entry, or drop it if the consumer has gone. Return False if it is full."""
        try:
            with suppress(trio.BrokenResourceError):
                self._send.send_nowait(entry)
        except trio.WouldBlock:
            return False
        return True

    # For the consumer

    def attach_consumer(self) -> None:
        assert not self.has_consumer, "the queue has one consumer"
        self.has_consumer = True

    async def next_batch(self) -> list[QueueEntry]:
        """Wait for an entry, and return all that there are. A closed, empty queue returns none."""
        try:
            batch = [await self._receive.receive()]
        except trio.EndOfChannel:
            return []
        while self._receive.statistics().current_buffer_used:
            batch.append(self._receive.receive_nowait())
        batch += self._overflow
        self._overflow.clear()
        return batch

    def close(self) -> None:
        """Take no more entries. The consumer still gets those that are queued."""
        self._send.close()

    def abandon(self, failure: Trouble) -> None:
        """Fail every `record`, waiting or still to come, because the consumer has gone."""
        self._failure = failure
        self._receive.close()
        for acknowledgement in self._waiting:
            if not acknowledgement.done.is_set():
                acknowledgement.error = failure
                acknowledgement.done.set()
