"""A pytest plugin that records each test's outcome. The engine copies it, and never imports it.

It runs in the project's own Python and pytest, which may be much older than the engine's.
"""

from __future__ import annotations

import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from _pytest.monkeypatch import MonkeyPatch  # Public only since pytest 6.2.
from engine_evidence_parts import Selector, Watcher  # type: ignore[import-not-found]

_HERE = str(Path(__file__).parent)
_RUNS_NO_TEST = (
    *("help", "version", "markers", "cacheshow", "collectonly"),
    *("showfixtures", "show_fixtures_per_test", "setuponly", "setupplan"),
)
_TEST_FILE = re.compile(r"(.*/)?(test_[^/:]*|[^/:]*_test)\.py")
_UNEXPECTED_PASS = re.compile(r"\[XPASS\(strict\)\]|(Failed: )?Unexpected success(: |$)")
_FOR_SUBTESTS = re.compile(r"contains \d+ failed subtests?")
_LOAD_OPTION = "-p engine_evidence"
_WORST_FIRST = ("failed", "skipped", "passed")
# Of each end of a long text. The engine shows far less, and needs the rest to recognise secrets.
_HELD = 32000


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> None:
    """Starts the record before any of the project's code is imported."""
    runs = os.environ.get("ENGINE_EVIDENCE")
    if not runs:
        return
    fallback = f"--junitxml={runs}/fallback.xml"
    args[:] = [word for word in args if word != fallback]
    _hide_from_children(early_config)
    if not any(getattr(early_config.known_args_namespace, name, None) for name in _RUNS_NO_TEST):
        folder = _new_run(Path(runs))
        register = early_config.pluginmanager.register
        register(_Recorder(early_config, folder), "engine-evidence-recorder")
        if not getattr(early_config.known_args_namespace, "numprocesses", None):
            register(Selector(folder), "engine-evidence-selector")
            register(Watcher(folder), "engine-evidence-watcher")


def _hide_from_children(config: Any) -> None:
    """A runner that these tests start is their subject, and not more evidence."""
    patch = MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.delenv("ENGINE_EVIDENCE")
    search_path = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    options = os.environ.get("PYTEST_ADDOPTS", "")
    for ours in (os.environ.get("ENGINE_EVIDENCE_OPTION", ""), _LOAD_OPTION):
        options = options.replace(ours, "")
    for name, value in (
        ("PYTHONPATH", os.pathsep.join(entry for entry in search_path if entry != _HERE)),
        ("PYTEST_ADDOPTS", options.strip()),
    ):
        if value:
            patch.setenv(name, value)
        else:
            patch.delenv(name, raising=False)


def _new_run(runs: Path) -> Path:
    for number in itertools.count(1):
        try:
            (runs / str(number)).mkdir()
        except FileExistsError:
            continue
        break
    (runs / str(number) / "runner").write_text("pytest\n")
    return runs / str(number)


class _Recorder:
    def __init__(self, config: Any, folder: Path) -> None:
        self.config = config
        self.root = str(config.rootpath if hasattr(config, "rootpath") else config.rootdir)
        self.start = str(Path.cwd())
        self.file = (folder / "report").open("w", encoding="ascii", buffering=1)
        config.add_cleanup(self.file.close)
        self.dumps = json.dumps  # Tests may patch it.
        self.collected: set[str] = set()
        self.finished: set[str] = set()
        self.reports: dict[str, list[Any]] = {}
        self.files: dict[str, str] = {}
        self.unloaded: set[str] = set()
        self.failures = 0  # counted as pytest counts them
        self.has_unfinished_subtests = False
        self.is_partial = bool(os.environ.get("ENGINE_ONLY"))
        self.allows_failures = bool(os.environ.get("ENGINE_ALLOW_FAILURES"))

    def write(self, nodeid: str, status: str, detail: str = "", **more: object) -> None:
        # Not pytest's own cwd_relative_nodeid: from 9.2 on, that takes no text.
        path, joint, rest = str(nodeid).partition("::")
        if self.start != self.root:
            path = os.path.relpath(Path(self.root, path), self.start)
        name = (path + joint + rest).replace(self.root, ".")
        record = {"id": name[:_HELD], "status": status, "detail": _ends(detail), **more}
        self.file.write(self.dumps(record) + "\n")

    def write_report(self, nodeid: str, report: Any, status: str | None = None) -> None:
        if _outcome(report) == "failed":
            printed = (report.capstdout + report.capstderr)[-_HELD:]
            self.write(nodeid, status or "failed", str(report.longreprtext), printed=printed)
        else:
            is_known = report.skipped and hasattr(report, "wasxfail")
            is_marked = is_known or hasattr(report, "passed_unexpectedly")
            self.write(nodeid, _outcome(report), expected_to_fail=is_marked)

    def pytest_configure(self, config: Any) -> None:
        # Otherwise one broken file would hide every other test of the base.
        config.option.continue_on_collection_errors = True

    def pytest_collectreport(self, report: Any) -> None:
        self.failures += report.failed
        if report.nodeid in self.unloaded:  # Each xdist worker reports it.
            return
        if report.failed:
            self.unloaded.add(report.nodeid)
            self.write(report.nodeid, "unloaded", report.longreprtext)
        # A file with tests passes once one of them has run.
        if not (report.passed and (report.result or self.is_partial)):
            self.files[report.nodeid] = report.outcome

    def pytest_collection_finish(self, session: Any) -> None:
        self.collected.update(item.nodeid for item in session.items)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self.collected.update(ids)

    @pytest.hookimpl(hookwrapper=True)  # so that it comes before pytest counts the report
    def pytest_runtest_logreport(self, report: Any) -> Iterator[None]:
        if _passed_unexpectedly(report):
            # The engine decides whether that is a failure. In an old test's old form it is none.
            report.outcome, report.longrepr, report.wasxfail = "passed", None, ""
            report.passed_unexpectedly = True
        self.failures += report.failed and not hasattr(report, "wasxfail")
        reports = self.reports.setdefault(report.nodeid, [])
        if report.outcome not in _WORST_FIRST:  # It is about to be run again.
            reports.clear()
        elif report.when == "call" or not report.passed:
            reports.append(report)
        if report.when not in ("setup", "call"):  # The teardown, or the death of an xdist worker.
            self.finish(report.nodeid)
        yield

    def finish(self, nodeid: str) -> None:
        reports = self.reports.pop(nodeid)
        own = [report for report in reports if not _is_subtest(report)]
        subtests = [report for report in reports if _is_subtest(report)]
        if not own:
            return
        worst, *others = sorted(own, key=lambda report: _WORST_FIRST.index(_outcome(report)))
        self.finished.add(nodeid)
        self.note_file(nodeid.partition("::")[0], "skipped" if worst.skipped else "passed")
        self.write_report(nodeid, worst)
        for report in others:
            if _outcome(report) == "failed":
                self.write_report(f"{nodeid} (teardown)", report, "stray")
        for report in subtests:
            self.write_report(f"{nodeid} ({_label(report.context)})", report)
        self.has_unfinished_subtests = any(report.failed for report in subtests)

    def note_file(self, path: str, status: str) -> None:
        if self.files.get(path, "skipped") == "skipped":
            self.files[path] = status

    @pytest.hookimpl(hookwrapper=True)
    def pytest_sessionfinish(self, session: Any) -> Iterator[None]:
        for nodeid in sorted(filter(_TEST_FILE.fullmatch, self.files)):
            self.write(nodeid, self.files[nodeid], suite=True)
        problem = self.why_cut_short()
        # A plugin fails the run by adding to this count, as pytest-cov does, or in this hook.
        only_tests_failed = session.exitstatus == 1 and session.testsfailed == self.failures
        is_excused = self.allows_failures and only_tests_failed and not problem
        if is_excused:
            session.exitstatus = 0
        yield
        if session.exitstatus not in (0, 1, 5):
            problem = problem or f"pytest was interrupted (status {int(session.exitstatus)})"
        elif self.failures and session.exitstatus == 0 and not is_excused:
            problem = problem or "pytest ended with status 0 although tests failed"
        self.file.write(self.dumps({"end": problem}) + "\n")

    def why_cut_short(self) -> str | None:
        limit = self.config.option.maxfail
        cause = ""
        if limit and self.failures >= limit:
            option = "`-x` (`--exitfirst`, `--maxfail=1`)" if limit == 1 else f"`--maxfail={limit}`"
            cause = f", because of {option} in its command or its `addopts`,"
        left = sorted(self.collected - self.finished)
        if left:
            return (
                f"pytest stopped{cause} with {len(left)} test(s) not run, such as {_ends(left[0])}"
            )
        if cause and (self.has_unfinished_subtests or not self.finished):
            return f"pytest stopped{cause} before it had run everything"
        return None


def _passed_unexpectedly(report: Any) -> bool:
    """Return whether a test failed only because it is marked as expected to fail."""
    is_failed_call = report.failed and report.when == "call"
    return bool(is_failed_call and _UNEXPECTED_PASS.match(str(report.longrepr)))


def _outcome(report: Any) -> str:
    """pytest fails a test for its subtests, which would hide a later failure of its own."""
    is_for_subtests = isinstance(report.longrepr, str) and _FOR_SUBTESTS.fullmatch(report.longrepr)
    return "passed" if is_for_subtests else str(report.outcome)


def _is_subtest(report: Any) -> bool:
    return hasattr(report, "context")


def _label(context: Any) -> str:
    message = [] if context.msg is None else [str(context.msg)]
    values = [f"{name}={value}" for name, value in context.kwargs.items()]
    return f"subtest {', '.join(message + values)}".strip()


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _HELD else text[:_HELD] + text[-_HELD:]
