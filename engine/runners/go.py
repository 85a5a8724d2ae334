"""Reads the output of `go test -v`, or of `go test -json`, which wraps the same lines."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable

import attrs

from engine.runners.details import Detail
from engine.runners.results import MAX_TESTS, Status, Tally

_TURN = re.compile(r"=== (RUN|CONT|NAME|PAUSE) +(\S*)$")
_RESULT = re.compile(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$")
_PACKAGE = re.compile(r"(ok  |FAIL)\t(\S+)(?:\t.*| \[(?:build|setup) failed\])$")
_STATUSES: dict[str, Status] = {"FAIL": "failed", "SKIP": "skipped", "PASS": "passed"}


def read(lines: Iterable[str], tally: Tally) -> bool:
    """Returns whether a package failed."""
    # Plain output comes one package at a time, and names the package last.
    packages: dict[str, _Package] = {}
    failed = False
    for wrapped in lines:
        key, line, ended = _unwrap(wrapped)
        if key not in packages:
            packages[key] = _Package()
        if end := _PACKAGE.search(line):
            packages.pop(key).finish(end[2], tally, ok=end[1] != "FAIL")
            failed = failed or end[1] == "FAIL"
        else:
            packages[key].feed(line, ended)
    if any(package.statuses for package in packages.values()):
        tally.complain("go test ended in the middle of a package")
    return failed


def _unwrap(line: str) -> tuple[str, str, bool]:
    """The package, the text, and whether that ends a line: Go wraps a long one in pieces."""
    if line.startswith(('{"Time":', '{"Action":')):
        try:
            event = json.loads(line)
            output = str(event.get("Output", ""))
            return str(event["Package"]), output.rstrip("\n"), output.endswith("\n")
        except (ValueError, KeyError, RecursionError):
            pass
    return "", line, True


@attrs.define
class _Package:
    statuses: dict[str, Status | None] = attrs.Factory(dict)  # None until its result comes.
    details: defaultdict[str, Detail] = attrs.Factory(lambda: defaultdict(Detail))
    speaking: str = ""
    summed_up: bool = False

    def feed(self, line: str, ended: bool) -> None:
        if line in ("PASS", "FAIL"):
            self.summed_up, self.speaking = True, ""
        # An indented line is from a test's log, which may quote another run.
        elif not line.startswith(" ") and (turn := _TURN.search(line)):
            if turn[1] == "RUN" and len(self.statuses) <= MAX_TESTS:
                self.statuses.setdefault(turn[2], None)
            self.speaking = turn[2] if turn[2] in self.statuses else ""
        elif (result := _RESULT.search(line)) and result[2] in self.statuses:
            name = result[2]
            both = (self.statuses[name], _STATUSES[result[1]])  # With -count it runs again.
            self.statuses[name] = next(s for s in _STATUSES.values() if s in both)
            self.speaking = name if self.statuses[name] == "failed" else ""
            if not self.speaking:
                self.details.pop(name, None)
        elif line and not line.startswith(("exit status ", "coverage: ", "?   \t")):
            self.details[self.speaking].add(line + "\n" if ended else line)

    def finish(self, name: str, tally: Tally, *, ok: bool) -> None:
        for test, status in self.statuses.items():
            tally.add(f"{name}::{test}", status or "failed", str(self.details.get(test, "")))
        results = set(self.statuses.values())
        if None in results or (results and not self.summed_up and not ok):
            tally.complain(f"the tests of {name} stopped part of the way through")
        elif ok and "failed" in results:
            tally.complain(f"{name} reported success although tests failed")
        if not ok and not results:
            # A pattern that matched nothing, such as `./...`, is no package to look for later.
            if not name.startswith(".") and "..." not in name:
                tally.add(name, "failed", suite=True)
            tally.add_load_error(name, str(self.details.get("", "")))
        elif not ok:
            detail = "" if "failed" in results else str(self.details.get("", ""))
            tally.add(name, "failed", detail, suite=True)
        else:
            tally.add(name, "passed" if results else "skipped", suite=True)
