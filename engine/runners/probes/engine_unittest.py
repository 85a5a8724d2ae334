"""`python -m unittest`, with a record of each test. The engine copies it, and never imports it.

It runs in the project's own Python, which may be much older than the engine's.
"""

from __future__ import annotations

import json
import os
import sys
import unittest
from pathlib import Path
from typing import Any

_NOT_LOADED = ("_FailedTest", "_ErrorHolder")
# Of each end of a long text. The engine shows far less, and needs the rest to recognise secrets.
_HELD = 32000
_dumps = json.dumps  # Tests may patch it.


class _Result(unittest.TextTestResult):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.started: list[str] = []

    def startTest(self, test: unittest.TestCase) -> None:
        self.started.append(test.id())
        super().startTest(test)


class _Runner(unittest.TextTestRunner):
    resultclass = _Result


def _tests(result: _Result) -> dict[str, tuple[str, str]]:
    tests = dict.fromkeys(result.started, ("passed", ""))
    for test, _ in result.skipped + result.expectedFailures:
        if not hasattr(test, "test_case"):  # One subtest's skip is not its test's.
            tests[test.id()] = ("skipped", "")
    unexpected = [(test, "It was expected to fail.") for test in result.unexpectedSuccesses]
    for test, detail in result.failures + result.errors + unexpected:
        status = "unloaded" if type(test).__name__ in _NOT_LOADED else "failed"
        tests[getattr(test, "test_case", test).id()] = (status, _ends(detail))
    return tests


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _HELD else text[:_HELD] + text[-_HELD:]


def _modules(tests: dict[str, tuple[str, str]], root: str) -> dict[str, str]:
    """A module's own entry shows, in a later run, whether it was mended or merely skipped."""
    modules = {}
    for name, module in list(sys.modules.items()):
        last = name.rpartition(".")[2]
        file = str(getattr(module, "__file__", "")) if last.startswith("test_") else ""
        if file.startswith(root) and "-packages" not in file:
            own = {status for test, (status, _) in tests.items() if test.startswith(name + ".")}
            modules[last] = "skipped" if own == {"skipped"} else "passed"
    for test, (status, detail) in tests.items():
        last = test.rpartition(".")[2]
        if status == "unloaded" and last.startswith("test_") and "Failed to import" in detail:
            modules[last] = "failed"
    return modules


def _main() -> None:
    root = str(Path.cwd())
    with Path(os.environ.pop("ENGINE_EVIDENCE_REPORT")).open("w", encoding="ascii") as report:
        if sys.path[0] == str(Path(__file__).parent):  # As `-m` would have it.
            sys.path[0] = root
        sys.argv[0] = "python -m unittest"
        result: Any = unittest.main(module=None, testRunner=_Runner, exit=False).result
        tests = _tests(result)
        for name, (status, detail) in tests.items():
            report.write(_dumps({"id": name[:_HELD], "status": status, "detail": detail}) + "\n")
        for name, status in _modules(tests, root).items():
            report.write(_dumps({"id": name, "status": status, "suite": True}) + "\n")
        problem = "unittest stopped before its last test" if result.shouldStop else None
        report.write(_dumps({"end": problem}) + "\n")
    if sys.version_info[:2] >= (3, 12) and not (result.testsRun or result.skipped or result.errors):
        sys.exit(5)
    sys.exit(not result.wasSuccessful())


if __name__ == "__main__":
    _main()
