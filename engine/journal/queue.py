"""The run's one event queue. Its consumer numbers events, folds them and writes them down."""

import os
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import attrs
import trio

from engine.errors import Trouble
from engine.files import write_whole
from engine.journal.codec import Record, masked, timestamp, to_line, to_record
from engine.journal.events import Alive, Event, RunStarted, Warned
from engine.journal.fold import IllegalEvent, begin, fold
from engine.journal.folder import RunFolder
from engine.journal.state import RunState
from engine.text import Mask
from sandbox import open_nursery

_QUEUE = 1024
_LONGEST_SILENCE = 30


class JournalCrashed(RuntimeError):
    """A bug ended the consumer, so nothing more can be recorded."""


class _Lines:
    """A file that only ever grows by whole lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o644)
        size = os.fstat(self._file).st_size
        while size and (block := os.pread(self._file, min(size, 4096), max(0, size - 4096))):
            size -= len(block) - block.rfind(b"\n") - 1
            if b"\n" in block:
                break
        os.ftruncate(self._file, size)  # drops a line that a crash tore
        self._size = size

    def append(self, data: bytes) -> None:
        written = 0
        try:
            while written < len(data):
                written += os.write(self._file, data[written:])
        except OSError:
            os.ftruncate(self._file, self._size)
            raise
        self._size += written

    def restore(self) -> None:
        """If the file was removed, write it again from the descriptor, and go on in the new one."""
        if self._path.exists():
            return
        with open(self._file, "rb", closefd=False) as removed:
            removed.seek(0)
            write_whole(self._path, removed.read())
        with self._path.open("a+b") as restored:
            os.dup2(restored.fileno(), self._file, inheritable=False)

    def sync(self) -> None:
        os.fsync(self._file)

    def close(self) -> None:
        os.close(self._file)


@attrs.define(eq=False)
class _Ticket:
    durable: bool
    done: trio.Event = attrs.Factory(trio.Event)
    error: Exception | None = None


_Entry = tuple[Sequence[Event], _Ticket | None]


class Journal:
    def __init__(
        self,
        folder: RunFolder,
        state: RunState,
        mask: Mask,
        on_written: Callable[[], None],
        nursery: trio.Nursery,
    ) -> None:
        self.state = state
        self.failure: Trouble | None = None
        self.failed = trio.Event()
        self._mask, self._on_written, self._nursery = mask, on_written, nursery
        self._events, self._receipts = _Lines(folder.events), _Lines(folder.receipts)
        self._send, self._receive = trio.open_memory_channel[_Entry](_QUEUE)
        # Its own, so that busy threads elsewhere never hold up a write.
        self._threads = trio.CapacityLimiter(1)
        self._waiting: set[_Ticket] = set()

    async def record(self, event: Event, *, durable: bool = False) -> None:
        """Returns once `state` shows the event. It gets through from a cancelled task too."""
        await self.record_all([event], durable=durable)

    async def record_all(self, events: Sequence[Event], *, durable: bool = False) -> None:
        """In one write. IllegalEvent says that some were left out, and the others are in."""
        if not events:
            return
        ticket = _Ticket(durable or any(event.durable for event in events))
        self._waiting.add(ticket)
        try:
            with trio.CancelScope(shield=True):
                await self._send.send((events, ticket))
                await ticket.done.wait()
        except trio.BrokenResourceError:
            ticket.error = self.failure
        finally:
            self._waiting.remove(ticket)
        if ticket.error:
            raise ticket.error

    async def post(self, event: Event) -> None:
        """For an event that nothing waits on."""
        if not self._post_nowait(event):
            with trio.CancelScope(shield=True), suppress(trio.BrokenResourceError):
                await self._send.send(([event], None))

    def post_soon(self, event: Event) -> None:
        """The same, for a callback that cannot wait."""
        if not self._post_nowait(event):
            self._nursery.start_soon(self.post, event)

    def _post_nowait(self, event: Event) -> bool:
        """Queue the event, or drop it if the consumer has gone. False if the queue is full."""
        try:
            with suppress(trio.BrokenResourceError):
                self._send.send_nowait(([event], None))
        except trio.WouldBlock:
            return False
        return True

    def warn(self, text: str) -> None:
        """Each text is said once in a run."""
        self.post_soon(Warned(text=text))

    def add_receipt(self, receipt: Record) -> None:
        try:
            self._receipts.append(to_line(masked(receipt, self._mask)))
        except OSError as error:
            self._fail(error)

    def restore_files(self) -> None:
        self._receipts.restore()
        self._events.restore()

    def _line(self, event: Event) -> bytes:
        head = {"seq": self.state.seq, "at": timestamp(self.state.now), "type": event.type}
        return to_line(head | to_record(event, self._mask))

    def _fail(self, error: OSError) -> None:
        self.failure = self.failure or Trouble(f"cannot write to the run's folder: {error}")
        self.failed.set()

    async def _consume(self) -> None:
        """Write events until the queue is closed. However this ends, nobody is left waiting."""
        try:
            with trio.CancelScope(shield=True):
                await self._write_batches()
        except BaseException as error:
            self.failure = Trouble("the run's journal has stopped")
            self.failed.set()
            self._receive.close()
            for ticket in self._waiting:
                if not ticket.done.is_set():
                    ticket.error = self.failure
                    ticket.done.set()
            if isinstance(error, Exception):  # of whatever class, here it is a bug
                raise JournalCrashed("an event could not be recorded") from error
            raise

    async def _write_batches(self) -> None:
        while True:
            batch: list[_Entry] = [([Alive()], None)]
            with trio.move_on_after(min(_LONGEST_SILENCE, max(0.5, self.state.limits.time / 50))):
                try:
                    batch = [await self._receive.receive()]
                except trio.EndOfChannel:
                    return
            while self._receive.statistics().current_buffer_used:
                batch.append(self._receive.receive_nowait())
            await self._write(batch)

    async def _write(self, batch: list[_Entry]) -> None:
        tickets, lines, now = [ticket for _, ticket in batch if ticket], [], time.time()
        for event, ticket in ((event, t) for events, t in batch for event in events):
            if self.failure or (isinstance(event, Warned) and event.text in self.state.warnings):
                continue
            try:
                fold(self.state, event, now)
            except IllegalEvent as error:
                if ticket is None:
                    raise
                ticket.error = error
            else:
                lines.append(self._line(event))
        try:
            self._events.append(b"".join(lines))
            self._on_written()
            if any(ticket.durable for ticket in tickets):
                await trio.to_thread.run_sync(self._events.sync, limiter=self._threads)
        except OSError as error:
            self._fail(error)
        for ticket in tickets:
            ticket.error = self.failure or ticket.error
            ticket.done.set()


@asynccontextmanager
async def open_journal(
    folder: RunFolder,
    start: RunStarted | RunState,
    mask: Mask,
    on_written: Callable[[], None],
) -> AsyncIterator[Journal]:
    """Begin a journal, or go on with one. Cancel the run inside this block, never around it."""
    state = start if isinstance(start, RunState) else begin(start, time.time())
    with ExitStack() as files:
        async with open_nursery() as nursery:
            journal = Journal(folder, state, mask, on_written, nursery)
            files.callback(journal._events.close)
            files.callback(journal._receipts.close)
            if isinstance(start, RunStarted):
                journal._events.append(journal._line(start))
            on_written()
            nursery.start_soon(journal._consume)
            try:
                yield journal
            finally:
                journal._send.close()
