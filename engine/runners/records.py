"""Reads reports in JSON: the lines that our own probes write, and Jest's format."""

import json
import posixpath
from collections.abc import Iterable

from engine.runners.reading import Unreadable
from engine.runners.results import Status, Tally

_STATUSES: dict[str, Status] = {"passed": "passed", "failed": "failed", "skipped": "skipped"}
_PRINTED = 800
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


def read_lines(lines: Iterable[str], tally: Tally) -> None:
    """A record for each test, then `{"end": PROBLEM}`."""
    try:
        for record in map(json.loads, lines):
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
            else:
                tally.add(name, _STATUSES[status], detail, suite=bool(record.get("suite")))
    except _MALFORMED:
        raise Unreadable("is damaged") from None
    raise Unreadable("is incomplete: the process ended before the tests did")


def read_jest(data: bytes, cwd: str, tally: Tally) -> None:
    """Vitest writes the same format."""
    try:
        report = json.loads(data)
        failed = False
        for file in sorted(report["testResults"], key=lambda file: file["name"]):
            name = posixpath.relpath(file["name"], cwd)
            statuses = set()
            for test in file["assertionResults"]:
                statuses.add(status := _STATUSES.get(test["status"], "skipped"))
                title = " > ".join(filter(None, [*test["ancestorTitles"], test["title"]]))
                detail = "\n".join(test.get("failureMessages") or ())
                tally.add(f"{name}::{title.replace(cwd, '.')}", status, detail)
            if file["status"] == "failed" and "failed" not in statuses:
                tally.add(name, "failed", suite=True)
                tally.add_load_error(name, file.get("message") or "")
            else:
                tally.add(name, "passed" if statuses - {"skipped"} else "skipped", suite=True)
            failed = failed or file["status"] == "failed"
        if report.get("wasInterrupted"):
            raise Unreadable("is incomplete")
        if not report["success"] and not failed:
            tally.complain("the runner failed outside its tests")
    except _MALFORMED:
        raise Unreadable("is damaged") from None
