"""What a producer may rely on once it has handed something to the event queue."""

import os

import pytest

from engine.journal import queue as queues
from engine.journal.codec import read_records
from engine.journal.events import Alive, Halted, Warned
from engine.journal.fold import begin
from engine.journal.folder import RunFolder
from engine.journal.writer import open_journal
from tests.engine.run.test_journal_bugs import START


def journal_of(queue, folder):
    return open_journal(queue, folder, begin(START, 0), str, lambda: None)


@pytest.mark.parametrize(
    ("event", "asked", "is_durable"),
    [
        (Halted(status="budget", reason="r"), False, True),
        (Alive(), True, True),
        (Alive(), False, False),
    ],
)
async def test_a_durable_event_is_on_disk_before_record_returns(
    tmp_path, monkeypatch, event, asked, is_durable
):
    folder, queue, synced = RunFolder(tmp_path), queues.EventQueue(), []

    def fsync(descriptor, real=os.fsync):
        content = os.pread(descriptor, 2**16, 0)
        real(descriptor)
        synced.append(content)

    monkeypatch.setattr(os, "fsync", fsync)
    async with journal_of(queue, folder):
        await queue.record(event, durable=asked)
        assert [record["type"] for record in read_records(folder.events)][1:] == [event.type]
        assert synced == ([folder.events.read_bytes()] if is_durable else [])


async def test_what_callbacks_post_early_and_past_the_bound_is_written_in_order(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(queues, "CAPACITY", 2)
    folder, queue = RunFolder(tmp_path), queues.EventQueue()
    for text in "abcde":
        queue.post_soon(Warned(text=text))
    queue.add_receipt({"model": "m"})
    async with journal_of(queue, folder):
        pass
    assert [record.get("text") for record in read_records(folder.events)] == [None, *"abcde"]
    assert folder.receipts.read_text() == '{"model":"m"}\n'
