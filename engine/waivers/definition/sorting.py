"""Gives each changed file its role in a check's definition, and the form that it goes back to."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Literal

import attrs

from engine.checks.old_tests import TestFiles
from engine.globs import Globs
from engine.waivers.definition import manifests, names
from engine.waivers.definition.data import ExpectedData
from engine.waivers.definition.follow import follow
from engine.waivers.definition.reach import Reach
from engine.waivers.definition.settings import Settings
from engine.waivers.definition.sources import Sources
from engine.waivers.definition.suppressions import restore_suppressions
from engine.waivers.definition.tree import Tree
from engine.waivers.definition.unusual_tests import UnusualTests, restore_definitions
from missions import Command, Tests

Role = Literal["test", "data", "settings", "script"]


@attrs.frozen
class Sorted:
    role: Role
    text: str | None = None  # the change's file with the base's part; None for the base's file


@attrs.frozen(kw_only=True)
class OnBase:
    """What the check's run on the base showed."""

    test_ids: Collection[str] = ()
    passed: bool = False
    output: str = ""


@attrs.frozen(slots=False)
class Sorter:
    tree: Tree
    command: Command
    workdir: str
    tests: Tests
    on_base: OnBase

    @functools.cached_property
    def reach(self) -> Reach:
        reach = follow(self.tree, self.command.script, self.command.env, self.workdir)
        reach.runs_code |= bool(self.on_base.test_ids)
        return reach

    @property
    def runs_tests(self) -> bool:
        """In doubt it does, since a test that is not put back could be emptied unseen."""
        return self.reach.runs_code or self.reach.compares or not self.reach.lints

    def whole_file(self, path: str, old: str) -> Role | None:
        """Return the role of a file that goes back as a whole. The usual tests are not asked."""
        is_added = path in self.tree.added
        role = self._found(path, old, is_added=is_added)
        if role is None and path in self._listed:
            return "settings"
        return role

    def steers_a_linter(self, path: str) -> bool:
        """Return whether a file among the tests is a linter's settings, and no fixture."""
        return self.reach.lints and path not in names.FIXTURES and self._settings.has(path)

    def is_added_test(self, path: str, new: str) -> bool:
        if self._finds_tests and names.is_code(path) and self._unusual.is_test(path, new):
            return True
        is_for_tools = manifests.is_manifest(path) or path in names.DEPENDENCIES
        return not is_for_tools and not self.whole_file(path, "") and self._data.gains(path)

    def part_of(self, path: str, old: str, new: str) -> Sorted | None:
        """Return a file that is partly the check's, with that part put back."""
        restored, role = new, None
        for part, restore in self._parts(path).items():
            try:
                text = restore(old, restored)
            except (ValueError, RecursionError):
                # A tool may accept what we cannot read, unless it is the base that is broken.
                return Sorted(part) if _can_read(restore, old) else None
            if text != restored:
                restored, role = text, role or part
        return Sorted(role, restored) if role else None

    def _found(self, path: str, old: str, *, is_added: bool) -> Role | None:
        reach = self.reach
        if manifests.is_manifest(path) or path in names.DEPENDENCIES:
            return None
        if not is_added and self._finds_tests and self._unusual.is_test(path, old):
            return "test"
        if path in reach.scripts and (path in reach.named or path not in reach.tests):
            return "script"
        if self._has_tools and self._settings.has(path):
            return "settings"
        if not is_added and self._data.has(path):
            # A linter has no expected data, so what its script reads must steer it.
            if self.runs_tests:
                return "data"
            return "settings" if path in reach.inputs else None
        return None

    def _parts(self, path: str) -> Mapping[Role, Callable[[str, str], str]]:
        parts: dict[Role, Callable[[str, str], str]] = {}
        if scripts := self.reach.package_scripts.get(path):
            parts["script"] = functools.partial(manifests.restore_scripts, scripts)
        if self._finds_tests and (inline := self._unusual.inline_tests(path)):
            parts["test"] = functools.partial(restore_definitions, inline)
        if self._has_tools and manifests.is_manifest(path):
            parts["settings"] = functools.partial(
                manifests.restore_settings, path, lints=self.reach.lints
            )
        elif self._has_tools and (names.is_code(path) or self.reach.lints):
            parts["settings"] = restore_suppressions
        return parts

    @property
    def _has_tools(self) -> bool:
        return self.reach.runs_code or bool(self.reach.tools)

    @property
    def _finds_tests(self) -> bool:
        return self.tests.paths is None and self.reach.runs_code

    @functools.cached_property
    def _listed(self) -> Globs:
        return Globs(self.tests.definition)

    @functools.cached_property
    def _sources(self) -> Sources:
        files = TestFiles(self.tests)

        def is_test(path: str) -> bool:
            return files.kind(path) in ("test", "config") or path in self.reach.tests

        return Sources(self.tree, is_test, self.reach.scripts)

    @functools.cached_property
    def _unusual(self) -> UnusualTests:
        return UnusualTests(self.tree, self.reach, self._sources, self.on_base.test_ids)

    @functools.cached_property
    def _data(self) -> ExpectedData:
        return ExpectedData(
            self.tree, self.reach, self._sources, self._unusual, self.tests.paths is None
        )

    @functools.cached_property
    def _settings(self) -> Settings:
        output = self.on_base.output
        got_to_its_tool = len(self.reach.tools) == 1 and output and "No module named" not in output
        has_modules = self.on_base.passed or bool(got_to_its_tool)
        return Settings(self.tree, self.reach, self._sources, missing_modules=not has_modules)


def _can_read(restore: Callable[[str, str], str], text: str) -> bool:
    try:
        restore(text, text)
    except (ValueError, RecursionError):
        return False
    return True
