"""Takes back a resume that was refused, so that the run stands as it did."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from engine.errors import Refusal
from engine.files import write_whole
from engine.run import events as e
from engine.run.codec import Record, read_records
from engine.run.folder import RunFolder
from engine.run.inbox import put_back
from missions import MissionError

# All that a resume records before it calls a model or touches a task.
_PRELUDE = {
    kind.type
    for kind in (
        e.RunResumed,
        e.Alive,
        e.Warned,
        e.Message,
        e.SetupStarted,
        e.HostRefused,
        e.CheckStarted,
        e.CheckEnded,
    )
}


def can_rewind(folder: RunFolder) -> bool:
    """Whether the run was resumed, and has done nothing since that would be missed."""
    return _prelude(folder) is not None


@contextmanager
def rewound_if_refused(folder: RunFolder) -> Iterator[None]:
    """Around the journal of a resume. Meanwhile there is no result, as it would be out of date."""
    result = folder.result.read_bytes() if folder.result.exists() else None
    folder.result.unlink(missing_ok=True)
    try:
        yield
    except (Refusal, MissionError):
        if prelude := _prelude(folder):
            _drop(folder, prelude)
            if result is not None:
                write_whole(folder.result, result)
        raise


def _prelude(folder: RunFolder) -> list[Record] | None:
    """The events from the last resume on, unless the run has got further than trying the base."""
    records: list[Record] | None = None
    for record in read_records(folder.events):
        if record["type"] == e.RunResumed.type:
            records = [record]
        elif record["type"] not in _PRELUDE:
            records = None
        elif records:
            records.append(record)
    return records


def _drop(folder: RunFolder, records: list[Record]) -> None:
    for record in records:
        if record["type"] == e.Message.type:
            put_back(folder, record)
    with folder.events.open("rb") as file:
        size = sum(map(len, islice(file, records[0]["seq"] - 1)))
    os.truncate(folder.events, size)
