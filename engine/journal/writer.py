"""The event queue's one consumer. It numbers events, folds them and writes them down."""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing

import trio

from engine.clock import SHORTEST_PAUSE
from engine.errors import Trouble
from engine.journal.codec import masked, timestamp, to_line, to_record
from engine.journal.events import Alive, Event, Warned, Woke
from engine.journal.fold import IllegalEvent, fold
from engine.journal.folder import RunFolder
from engine.journal.line_file import LineFile
from engine.journal.queue import EventQueue, QueueEntry
from engine.journal.state import RunState
from engine.text import Mask
from sandbox import open_nursery

_LONGEST_SILENCE = 30


class JournalCrashed(RuntimeError):
    """A bug ended the consumer, so nothing more can be recorded."""


class JournalWriter:
    def __init__(
        self,
        state: RunState,
        events: LineFile,
        receipts: LineFile,
        mask: Mask,
        on_written: Callable[[], None],
    ) -> None:
        self.failure: Trouble | None = None  # once set, the state may be ahead of the file
        self.failed = trio.Event()
        self._state = state
        self._events = events
        self._receipts = receipts
        self._mask = mask
        self._on_written = on_written
        self._clock_lag = time.time() - trio.current_time()  # It grows with each pause.
        # Its own, so that busy threads elsewhere never hold up a write.
        self._threads = trio.CapacityLimiter(1)

    def restore_files(self) -> None:
        """Write the two files again if they were removed."""
        self._receipts.restore()
        self._events.restore()

    async def consume(self, queue: EventQueue) -> None:
        """Write entries until the queue is closed. However this ends, nobody is left waiting."""
        try:
            with trio.CancelScope(shield=True):
                while batch := await self._next_batch(queue):
                    await self._write(batch)
        except BaseException as error:
            self.failure = Trouble("the run's journal has stopped")
            self.failed.set()
            queue.abandon(self.failure)
            if isinstance(error, Exception):  # of whatever class, here it is a bug
                raise JournalCrashed("an event could not be recorded") from error
            raise

    async def _next_batch(self, queue: EventQueue) -> list[QueueEntry]:
        """Return the queue's next batch or, after a long silence, a sign of life."""
        silence = min(_LONGEST_SILENCE, max(0.5, self._state.limits.time / 50))
        with trio.move_on_after(silence):
            return await queue.next_batch()
        return [QueueEntry([Alive()])]

    async def _write(self, batch: list[QueueEntry]) -> None:
        """Append the batch with one write to each file, and then acknowledge it."""
        now = time.time()
        lag_before, self._clock_lag = self._clock_lag, now - trio.current_time()
        if self._clock_lag - lag_before > SHORTEST_PAUSE / 2:
            batch = [QueueEntry([Woke()]), *batch]
        lines = [line for entry in batch for line in self._fold(entry, now)]
        receipts = [to_line(masked(entry.receipt, self._mask)) for entry in batch if entry.receipt]
        acknowledgements = [entry.acknowledgement for entry in batch if entry.acknowledgement]
        try:
            self._receipts.append(b"".join(receipts))
        except OSError as error:
            self._fail(error)
        try:
            self._events.append(b"".join(lines))
            self._on_written()
            if any(each.durable for each in acknowledgements):
                await trio.to_thread.run_sync(self._events.sync, limiter=self._threads)
        except OSError as error:
            self._fail(error)
        for each in acknowledgements:
            each.error = self.failure or each.error
            each.done.set()

    def _fold(self, entry: QueueEntry, now: float) -> list[bytes]:
        """Fold the entry's events into the state, and return the lines of those that count."""
        if self.failure:
            return []
        lines = []
        for event in entry.events:
            if isinstance(event, Warned) and event.text in self._state.warnings:
                continue
            try:
                fold(self._state, event, now)
            except IllegalEvent as error:
                if entry.acknowledgement is None:
                    raise
                entry.acknowledgement.error = error
            else:
                lines.append(_line(event, self._state, self._mask))
        return lines

    def _fail(self, error: OSError) -> None:
        self.failure = self.failure or Trouble(f"cannot write to the run's folder: {error}")
        self.failed.set()


def _line(event: Event, state: RunState, mask: Mask) -> bytes:
    """Return the journal's line for the event that was folded last."""
    head = {"seq": state.seq, "at": timestamp(state.now), "type": event.type}
    return to_line(head | to_record(event, mask))


@asynccontextmanager
async def open_journal(
    queue: EventQueue,
    folder: RunFolder,
    state: RunState,
    mask: Mask,
    on_written: Callable[[], None],
) -> AsyncIterator[JournalWriter]:
    """Consume the queue until the block ends. Cancel the run inside the block, never around it.

    A journal that is still empty first gets `run.started`, from the state.
    """
    with closing(LineFile(folder.events)) as events, closing(LineFile(folder.receipts)) as receipts:
        if events.size == 0:
            events.append(_line(state.started, state, mask))
        on_written()
        writer = JournalWriter(state, events, receipts, mask, on_written)
        queue.attach_consumer()
        async with open_nursery() as nursery:
            nursery.start_soon(writer.consume, queue)
            with closing(queue):
                yield writer
