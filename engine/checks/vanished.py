"""The tests that ran on the base and no longer do, and which of them the mission lets go."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection
from pathlib import PurePosixPath

import attrs

from engine import runners
from engine.checks.old_tests import OldTests
from engine.checks.run import CheckRun
from engine.workspace.store import Entry, Store


def vanished(on_base: CheckRun, run: CheckRun, old: OldTests) -> set[str]:
    """Return the base's tests that are missing or skipped in this run.

    A test that has moved along with its source file is neither.
    """
    if old.files.off:
        return set()
    appeared = run.ran - on_base.ran

    def has_moved(test: str) -> bool:
        return any(name_after_move(test, *paths) in appeared for paths in old.renamed.items())

    missing = {test for test in on_base.ran - run.ran if not _is_gone_once_mended(test)}
    return {test for test in missing - _relabelled(on_base, run) if not has_moved(test)}


def _is_gone_once_mended(test: str) -> bool:
    return runners.is_load_error(test) or runners.is_stray_error(test)


def _relabelled(on_base: CheckRun, run: CheckRun) -> set[str]:
    """Return the absent subtests of the tests that still run as many.

    A subtest's label shows values, and how the source prints those may change.
    """
    before = Counter(map(runners.subtest_parent, on_base.ran))
    now = Counter(map(runners.subtest_parent, run.ran))
    absent = on_base.ran.difference(run.tests or ())
    parents = {test: runners.subtest_parent(test) for test in absent}
    return {test for test, parent in parents.items() if parent and now[parent] >= before[parent]}


def named_anew(on_base: CheckRun, again: CheckRun, run: CheckRun) -> set[str]:
    """Return the tests whose names hold a time or a random value, as a second base run shows.

    They count only if both later runs have at least as many new names in their place.
    """
    unsteady = on_base.ran.difference(again.tests or ())
    replaced = all(len(other.ran - on_base.ran) >= len(unsteady) for other in (again, run))
    return unsteady if replaced else set()


def name_after_move(test: str, old_path: str, new_path: str) -> str:
    """Return a test's name once its file has moved: a path, or a module's name, is part of it."""
    old_module = runners.module_in_test_names(old_path)
    new_module = runners.module_in_test_names(new_path)
    spellings = {old_path: new_path}
    for separator in ("/", "::", "."):
        spellings[separator.join(old_module)] = separator.join(new_module)
    pattern = "|".join(re.escape(spelling) for spelling in spellings if spelling)
    return re.sub(rf"\b(?:{pattern})\b", lambda found: spellings[found[0]], test)


def file_of(test: str, workdir: str, files: Collection[str]) -> str | None:
    """Return the file that a test's name begins with, as most runners' names do."""
    for word in re.split(r"::| - | > ", runners.without_case(test))[:2]:
        path = posixpath.normpath(posixpath.join(workdir, word))
        if path in files:
            return path
    return None


@attrs.frozen(kw_only=True)
class MayChange:
    """Tells which vanished tests are accounted for by the files that `may_change` frees."""

    old: OldTests
    workdir: str
    base_files: Collection[str]
    words_before: set[str]  # in the free files that changed
    words_after: set[str]

    def deleted(self, gone: set[str], run: CheckRun) -> set[str]:
        """Return those that were taken out of a free file.

        A skipped test is never among them, since the code under test can skip one too.
        """
        absent = gone.difference(run.tests or ())
        if self.old.files.all_free:
            return absent
        removed_words = self.words_before - self.words_after
        by_name = {test for test in self._of_no_file(absent) if _own_name(test) in removed_words}
        return self._of_free_files(absent) | by_name

    def stopped(self, gone: set[str], freed_on_base: CheckRun) -> set[str]:
        """Return those that the freed files stop by themselves, as a run on the base shows."""
        stopped = gone - freed_on_base.ran
        is_incomplete = freed_on_base.report_problem or freed_on_base.failed_to_load
        if freed_on_base.tests and not is_incomplete:
            return stopped
        # The freed tests do not load on the base, so names are all there is to go by.
        stems = {PurePosixPath(path).stem for path in self.old.freed}
        by_name = {
            test
            for test in self._of_no_file(stopped)
            if _own_name(test) in self.words_before or stems.intersection(re.split(r"\W", test))
        }
        return self._of_free_files(stopped) | by_name

    def _of_free_files(self, tests: set[str]) -> set[str]:
        files = {test: file_of(test, self.workdir, self.base_files) for test in tests}
        return {test for test, file in files.items() if file and file in self.old.files.free}

    def _of_no_file(self, tests: set[str]) -> set[str]:
        return {test for test in tests if file_of(test, self.workdir, self.base_files) is None}


async def read_may_change(store: Store, base: str, old: OldTests, workdir: str) -> MayChange:
    return MayChange(
        old=old,
        workdir=workdir,
        base_files=await store.files(base),
        words_before=await _words(store, [change.old for change in old.free_changes]),
        words_after=await _words(store, [change.new for change in old.free_changes]),
    )


async def _words(store: Store, entries: list[Entry | None]) -> set[str]:
    contents = await store.read_all([entry for entry in entries if entry and entry.is_file])
    return {word for text in contents for word in re.findall(r"\w+", text.decode(errors="replace"))}


def _own_name(test: str) -> str:
    """Return a test's name as its source spells it, without its file, class or parameters."""
    return re.split(r"\W+", runners.without_case(test))[-1]
