"""The part of the pytest plugin that runs some files alone, and tells whether that is safe."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
from _pytest.reports import CollectReport
from engine_evidence_state import State, is_in_project  # type: ignore[import-not-found]


class Selector:
    """Leaves out the test files that ENGINE_ONLY does not name."""

    def __init__(self, folder: Path) -> None:
        self.only = {os.path.realpath(path) for path in _lines_of("ENGINE_ONLY")}
        (folder / "selects").touch()

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        file = _file_of(collector)
        is_test_file = isinstance(collector, pytest.File) and not file.endswith("__init__.py")
        if self.only and is_test_file and file not in self.only:
            return CollectReport(collector.nodeid, "passed", None, [])  # It is never imported.
        return None

    def pytest_sessionfinish(self, session: Any) -> None:
        if self.only and session.exitstatus == 5:  # Another command of the check has those files.
            session.exitstatus = 0


class Watcher:
    """Looks for what the tests that ENGINE_WATCH names, as `FILE::FUNCTION`, leave behind."""

    def __init__(self, folder: Path) -> None:
        named = [line.rpartition("::") for line in _lines_of("ENGINE_WATCH")]
        self.watched = {(os.path.realpath(file), name) for file, _, name in named}
        self.files = {file for file, _ in self.watched}
        self.root = os.path.realpath(os.environ.get("ENGINE_TOP", "/"))
        self.early_modules = set(sys.modules)
        self.mark = folder / "isolated"
        self.before: State | None = None
        self.is_isolated = True

    def is_watched(self, item: Any) -> bool:
        return (_file_of(item), item.name.partition("[")[0]) in self.watched

    def shares_a_fixture(self, item: Any) -> bool:
        info = getattr(item, "_fixtureinfo", None)
        return any(
            fixture.scope in ("session", "package") and self.is_own(fixture.func)
            for fixtures in (info.name2fixturedefs.values() if info else ())
            for fixture in fixtures
        )

    def is_own(self, function: Any) -> bool:
        module = sys.modules.get(getattr(function, "__module__", ""))
        file = os.path.realpath(getattr(module, "__file__", None) or "/")
        return bool(is_in_project(file, self.root))

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: Any, nextitem: Any) -> Iterator[None]:
        if self.watched and self.is_isolated and self.is_watched(item):
            self.is_isolated = not self.shares_a_fixture(item)
            self.before = self.before or self.state()
        yield
        if self.before and nextitem and not self.is_watched(nextitem):
            before, self.before, after = self.before, None, self.state()
            self.is_isolated = bool(self.is_isolated and after and before.is_kept_in(after))

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        self.is_isolated = False  # `--tx` needs no `-n`, and the tests run in other processes.

    def state(self) -> State | None:
        try:
            return State(self.root, self.files, self.early_modules)
        except Exception:  # An odd object must not fail the project's tests.
            self.is_isolated = False
            return None

    def pytest_sessionfinish(self) -> None:
        if self.is_isolated:
            self.mark.touch()


def _lines_of(variable: str) -> list[str]:
    return os.environ.get(variable, "").splitlines()


def _file_of(node: Any) -> str:
    return os.path.realpath(str(node.path if hasattr(node, "path") else node.fspath))
