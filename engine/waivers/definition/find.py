"""Finds what a change did to a check's definition."""

import functools
import posixpath
from collections.abc import Collection, Mapping, Sequence

import attrs
import trio

from engine.checks.old_tests import OldTests
from engine.checks.run import CheckRun
from engine.waivers.definition import manifests, names
from engine.waivers.definition.sorting import OnBase, Role, Sorter
from engine.waivers.definition.tree import folders_of, stored_tree
from engine.workspace.blobs import MappedBlobs, open_blobs
from engine.workspace.store import Change, Entry, Store
from missions import Command, Tests

_MOST_EDITED = 4 << 20  # characters of a file that is put back in part


@attrs.frozen
class DefinitionFile:
    role: Role
    restored: Entry | None  # the change's file with its part of the definition as on the base


@attrs.frozen(kw_only=True)
class Definition:
    changed: Mapping[str, DefinitionFile]  # with all that `OldTests.put_back` has
    runs_tests: bool = True  # a linter does not: to it, tests are part of the program
    measures_coverage: bool = False  # or may count the tests in another way
    named_new_tests: Collection[str] = ()  # added tests that the command or its scripts ask for
    added_tests: Sequence[str] = ()  # with their data; those that `OldTests.added_code` lacks


async def find_definition(
    store: Store,
    *,
    base: str,
    changes: Sequence[Change],
    old_tests: OldTests,
    command: Command,
    workdir: str,
    tests: Tests,
    on_base: CheckRun,
) -> Definition:
    """Sort the `changes`, which lead from the base. `may_change` is for the caller to apply."""
    added = {change.path for change in changes if change.old is None}
    tree = stored_tree(store, await store.files(base), added)
    shown = OnBase(
        test_ids=on_base.tests or (), passed=not on_base.exit_code, output=on_base.output
    )
    sorter = Sorter(tree, command, workdir, tests, shown)
    changes = [_since_accepted(change, old_tests) for change in changes]
    sides = [side for change in changes for side in (change.old, change.new)]
    async with open_blobs(store, [*sides, *old_tests.put_back.values()]) as blobs:
        finder = _Finder(store, blobs, sorter, old_tests, changes)
        # The rules are plain functions that read the base as they go, and may take seconds.
        return await trio.to_thread.run_sync(finder.definition)


def _since_accepted(change: Change, old_tests: OldTests) -> Change:
    """Start from what merged tasks were free to make of the file."""
    if change.path in old_tests.files.free:
        return change
    return attrs.evolve(change, old=old_tests.freed.get(change.path, change.old))


@attrs.frozen(slots=False)
class _Finder:
    store: Store
    blobs: MappedBlobs
    sorter: Sorter
    old_tests: OldTests
    changes: Sequence[Change]

    def definition(self) -> Definition:
        configuration = self.old_tests.configuration
        changed = {
            path: DefinitionFile("settings" if path in configuration else "test", entry)
            for path, entry in self.old_tests.put_back.items()
        }
        added_tests = [change.path for change in self.changes if self._is_added_test(change)]
        for change in self.changes:
            is_sorted = change.old == change.new or change.path in added_tests
            if not is_sorted and (file := self._sorted(change, changed.get(change.path))):
                changed[change.path] = file

        reach, text = self.sorter.reach, self.sorter.command.text
        added = [*self.old_tests.added_code, *added_tests]
        return Definition(
            changed=changed,
            runs_tests=self.sorter.runs_tests,
            # A check that only reads the tests may count them, and new ones cannot stop old ones.
            measures_coverage=reach.measures_coverage or not (reach.runs_code or reach.compares),
            named_new_tests=[path for path in added if path in reach.named or path in text],
            added_tests=[*added_tests, *(p for p in self.old_tests.added_data if p not in changed)],
        )

    def _is_added_test(self, change: Change) -> bool:
        if change.old or self.old_tests.files.kind(change.path) in ("test", "config"):
            return False
        return self.sorter.is_added_test(change.path, self._text(change.new))

    def _sorted(self, change: Change, usual: DefinitionFile | None) -> DefinitionFile | None:
        """Return what the general rules add to `usual`, which the runners' records gave."""
        kind = self.old_tests.files.kind(change.path)
        # To a linter, tests are part of the program. But without `waivers` they still go back.
        tests_go_back = self.sorter.runs_tests or self.sorter.tests.waivers is None
        if kind == "config" or (kind == "test" and self._is_free(change)):
            return None
        if kind == "test" and tests_go_back:
            is_new_settings = change.old is None and self.sorter.steers_a_linter(change.path)
            return DefinitionFile("settings", None) if is_new_settings else None
        if usual and usual.role == "test" and not tests_go_back:
            usual = None

        role = self.sorter.whole_file(change.path, self._text(change.old))
        if role:
            return DefinitionFile(role, change.old)
        return self._in_part(change, usual)

    def _in_part(self, change: Change, usual: DefinitionFile | None) -> DefinitionFile | None:
        path, new = change.path, usual.restored if usual else change.new
        is_manifest = manifests.is_manifest(path)
        if new is None and (not is_manifest or self._went_with_its_folder(change)):
            return None
        if any(side and not side.is_file for side in (change.old, new)):
            return DefinitionFile("settings", change.old) if is_manifest else None
        old_text, new_text = self._text(change.old or self._moved.get(path)), self._text(new)
        if max(len(old_text), len(new_text)) >= _MOST_EDITED:
            return DefinitionFile("settings", change.old) if is_manifest else None
        is_binary = "\0" in new_text and not (is_manifest or names.is_code(path))
        if is_binary:
            return None

        # The records may have put the scripts back already, and then they would not be noticed.
        own = self.sorter.part_of(path, old_text, self._text(change.new)) if usual else None
        part = self.sorter.part_of(path, old_text, new_text)
        first = own or part
        if first is None:
            return None
        role = "test" if usual and usual.role == "test" else first.role
        if part is None:
            return DefinitionFile(role, new)
        if part.text is None or new is None:
            return DefinitionFile(role, change.old)
        content = part.text.encode(errors="surrogateescape")
        return DefinitionFile(role, trio.from_thread.run(self.store.write, content, new.mode))

    def _is_free(self, change: Change) -> bool:
        return change.path in self.old_tests.files.free

    def _went_with_its_folder(self, change: Change) -> bool:
        return change.new is None and posixpath.dirname(change.path) not in self._remaining_folders

    @functools.cached_property
    def _remaining_folders(self) -> set[str]:
        tree = self.sorter.tree
        deleted = {change.path for change in self.changes if change.new is None}
        remaining = {*tree.files, *tree.added} - deleted
        return {folder for path in remaining for folder in folders_of(path)}

    @functools.cached_property
    def _moved(self) -> dict[str, Entry | None]:
        """The base's form of each file that was renamed, by its new path."""
        renamed = self.old_tests.renamed
        return {renamed[each.path]: each.old for each in self.changes if each.path in renamed}

    def _text(self, entry: Entry | None) -> str:
        return self.blobs.head(entry, 4 * _MOST_EDITED).decode("utf-8-sig", "surrogateescape")
