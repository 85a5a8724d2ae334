"""Events as JSON lines, and back."""

import functools
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import cattrs

from engine.errors import Refusal
from engine.journal.events import FORMAT, TYPES, Event, RunStarted
from engine.journal.fold import IllegalEvent, begin, fold, tick
from engine.journal.state import RunState
from engine.text import Mask

Record = dict[str, Any]

# Masking a short secret inside these would break the journal, and none holds free text.
_STRUCTURAL = frozenset({
    "at", "base", "because", "code", "commit", "commits", "digest", "head", "id", "judge", "judges",
    "kind", "onto", "origin", "role", "run", "session", "severity", "signature", "stage",
    "report", "reviewed", "trusted", "start", "status", "step", "steps", "type", "verdict",
    "granted_by", "new_test", "pins", "require", "tree", "tips",
})  # fmt: skip
_VERBATIM = frozenset({"arguments", "plan", "items", "inputs"})  # their keys are not ours
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


@functools.cache
def _converter() -> cattrs.Converter:
    return cattrs.Converter(detailed_validation=False)


def plain(value: object) -> Any:
    """Any of our frozen values as dicts and lists."""
    return _converter().unstructure(value)


def to_record(event: Event, mask: Mask) -> Record:
    record: Record = masked(plain(event), mask)
    for optional in ("task", "session"):
        if record[optional] is None:
            del record[optional]
    return record


def masked(value: Any, mask: Mask, *, ours: bool = True) -> Any:
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, list | tuple):
        return [masked(item, mask, ours=ours) for item in value]
    if not isinstance(value, dict):
        return value
    if not ours:
        return {mask(key): masked(item, mask, ours=False) for key, item in value.items()}
    return {
        key: item if key in _STRUCTURAL else masked(item, mask, ours=key not in _VERBATIM)
        for key, item in value.items()
    }


def to_line(record: Record) -> bytes:
    """A CI runner obeys `##[` anywhere in a line, so that is written as an escape."""
    return _encode(record).replace("##[", "#\\u0023[").encode() + b"\n"


def timestamp(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def time_of(record: Record) -> float:
    return datetime.fromisoformat(record["at"]).timestamp()


def to_event(record: Record) -> Event | None:
    """None for a type that a later release added."""
    cls = TYPES.get(record["type"])
    return _converter().structure(record, cls) if cls else None


def read_records(path: Path) -> Iterator[Record]:
    """Every whole line. The last may be torn, or still being written."""
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                return
            try:
                record = json.loads(line.decode())
                intact = record["seq"] == number
            except (ValueError, KeyError, TypeError):
                intact = False
            if not intact:
                raise Refusal(
                    f"{path}:{number}: this line is damaged. Restore the file, or cut it short "
                    "before that line to go back to how the run stood then."
                )
            yield record


def replay(path: Path) -> RunState:
    state = None
    for record in read_records(path):
        try:
            state = advance(state, record)
        except (IllegalEvent, KeyError, TypeError, ValueError) as error:
            raise Refusal(f"{path}:{record['seq']}: this event is damaged: {error}") from None
    if state is None:
        raise Refusal(f"{path} is empty: the run never began. Start it again with `engine run`.")
    return state


def advance(state: RunState | None, record: Record) -> RunState:
    """Fold one line of a journal into the state so far."""
    if state is None:
        if record.get("format", FORMAT) > FORMAT:
            raise Refusal("A later release of engine wrote this run. Upgrade to read it.")
        return begin(_converter().structure(record, RunStarted), time_of(record))
    cls = TYPES.get(record["type"])
    if cls is not None and cls.folded:
        fold(state, _converter().structure(record, cls), time_of(record))
    else:
        tick(state, time_of(record))
    return state
