"""Reads the lines of JSON that our own probes write."""

import json

from engine.runners.reading import Recording, Unreadable
from engine.runners.results import Status, Tally

STATUSES: dict[str, Status] = {"passed": "passed", "failed": "failed", "skipped": "skipped"}
CUT_OFF = "is incomplete: the process ended before the tests did"
_PRINTED = 800
# What JSON of the wrong shape raises.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def read_records(recording: Recording, tally: Tally) -> None:
    """Read a record for each test, then `{"end": PROBLEM}`."""
    try:
        for record in map(json.loads, recording.lines()):
            if "end" in record:
                if record["end"]:
                    tally.complain(str(record["end"]))
                return
            name, status, detail = record["id"], record["status"], record.get("detail") or ""
            if printed := tally.cutter.tail(record.get("printed") or "", _PRINTED).strip():
                # Feedback keeps the end of a long text, so the error itself comes last.
                detail = f"It printed:\n{printed}\n{detail}"
            if status == "unloaded":
                tally.add_load_error(name, detail)
            elif status == "stray":
                tally.add_stray_error(name, detail)
            else:
                tally.add(
                    name,
                    STATUSES[status],
                    detail,
                    suite=bool(record.get("suite")),
                    expected_to_fail=bool(record.get("expected_to_fail")),
                )
    except MALFORMED:
        raise Unreadable("is damaged") from None
    raise Unreadable(CUT_OFF)
