"""`python -m unittest`, with a record of each test. The engine copies it, and never imports it.

It runs in the project's own Python, which may be much older than the engine's.
"""

from __future__ import annotations

import json
import os
import sys
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Of each end of a long text. The engine shows far less, and needs the rest to recognise secrets.
_HELD = 32000
_dumps = json.dumps  # Tests may patch it.


class _Result(unittest.TextTestResult):
    """Keeps a record of each test and subtest."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.records: list[dict[str, Any]] = []
        self.running: dict[int, dict[str, Any]] = {}  # by the test's identity

    def record(self, name: str, status: str, detail: str = "") -> dict[str, Any]:
        self.records.append({"id": name[:_HELD], "status": status, "detail": _ends(detail)})
        return self.records[-1]

    def note(self, test: Any, status: str, detail: str = "", *, is_marked: bool = False) -> None:
        own = self.running.get(id(test))
        if hasattr(test, "test_case"):
            self.record(_subtest_id(test), status, detail)
        elif own is None:  # A class's or a module's fixture.
            self.record(test.id(), "unloaded" if status == "failed" else status, detail)
        elif own["status"] != "failed":
            status = "unloaded" if type(test).__name__ == "_FailedTest" else status
            own.update(status=status, detail=_ends(detail), expected_to_fail=is_marked)
        elif status == "failed":
            self.record(f"{own['id']} (teardown)", "stray", detail)

    def startTest(self, test: Any) -> None:
        self.running[id(test)] = self.record(test.id(), "passed")
        super().startTest(test)

    def stopTest(self, test: Any) -> None:
        self.running.pop(id(test), None)
        super().stopTest(test)

    def addError(self, test: Any, err: Any) -> None:
        super().addError(test, err)
        self.note(test, "failed", self.errors[-1][1])

    def addFailure(self, test: Any, err: Any) -> None:
        super().addFailure(test, err)
        self.note(test, "failed", self.failures[-1][1])

    def addSkip(self, test: Any, reason: str) -> None:
        super().addSkip(test, reason)
        self.note(test, "skipped")

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        super().addExpectedFailure(test, err)
        self.note(test, "skipped", is_marked=True)

    def addUnexpectedSuccess(self, test: Any) -> None:
        # The engine decides whether that is a failure. In an old test's old form it is none.
        self.addSuccess(test)
        self.note(test, "passed", is_marked=True)

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        super().addSubTest(test, subtest, err)
        if err is None:
            self.note(subtest, "passed")
        else:
            found = self.failures if issubclass(err[0], test.failureException) else self.errors
            self.note(subtest, "failed", found[-1][1])


class _Runner(unittest.TextTestRunner):
    resultclass = _Result


def _subtest_id(subtest: Any) -> str:
    message = subtest._message  # a plain `object` if none was given
    parts = [] if message is None or type(message) is object else [_shown(str, message)]
    parts += [f"{name}={_shown(repr, value)}" for name, value in subtest.params.items()]
    return "{} ({})".format(subtest.test_case.id(), f"subtest {', '.join(parts)}".strip())


def _shown(convert: Callable[[object], str], value: object) -> str:
    """unittest itself never shows the values of a subtest that passes, so they may refuse."""
    try:
        return convert(value)
    except Exception:
        return type(value).__name__


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _HELD else text[:_HELD] + text[-_HELD:]


def _modules(records: list[dict[str, Any]], root: str) -> dict[str, str]:
    """A module's own entry shows, in a later run, whether it was mended or merely skipped."""
    modules = {}
    for name, module in list(sys.modules.items()):
        last = name.rpartition(".")[2]
        file = str(getattr(module, "__file__", "")) if last.startswith("test_") else ""
        if file.startswith(root) and "-packages" not in file:
            own = {record["status"] for record in records if record["id"].startswith(name + ".")}
            modules[last] = "skipped" if own == {"skipped"} else "passed"
    for record in records:
        last = record["id"].rpartition(".")[2]
        is_import_error = record["status"] == "unloaded" and "Failed to import" in record["detail"]
        if is_import_error and last.startswith("test_"):
            modules[last] = "failed"
    return modules


def _main() -> None:
    root = str(Path.cwd())
    allows_failures = bool(os.environ.get("ENGINE_ALLOW_FAILURES"))
    with Path(os.environ.pop("ENGINE_EVIDENCE_REPORT")).open("w", encoding="ascii") as report:
        if sys.path[0] == str(Path(__file__).parent):  # As `-m` would have it.
            sys.path[0] = root
        sys.argv[0] = "python -m unittest"
        result: Any = unittest.main(module=None, testRunner=_Runner, exit=False).result
        report.writelines(_dumps(record) + "\n" for record in result.records)
        for name, status in _modules(result.records, root).items():
            report.write(_dumps({"id": name, "status": status, "suite": True}) + "\n")
        cause = ", because of `-f` (`--failfast`)," if result.failfast else ""
        problem = f"unittest stopped{cause} before its last test" if result.shouldStop else None
        report.write(_dumps({"end": problem}) + "\n")
    if sys.version_info[:2] >= (3, 12) and not (result.testsRun or result.skipped or result.errors):
        sys.exit(5)
    is_excused = allows_failures and not problem
    sys.exit(not (result.wasSuccessful() or is_excused))


if __name__ == "__main__":
    _main()
