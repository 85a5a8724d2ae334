"""Old tests judge new code: how a change's tests differ from the base's, and how to undo that."""

import functools
from collections.abc import Mapping, Sequence
from typing import Literal

import attrs

from engine import runners
from engine.globs import Globs
from engine.workspace.attributes import is_attributes
from engine.workspace.blobs import open_blobs
from engine.workspace.carry import is_in_dependencies
from engine.workspace.store import REGULAR, Change, Edits, Entry, Store
from missions import Tests

# "config" steers a runner as a whole. Of a "manifest", only a part is a runner's.
FileKind = Literal["config", "test", "manifest"]


class TestFiles:
    """Sorts paths by the mission's `tests`."""

    __test__ = False

    def __init__(self, tests: Tests) -> None:
        self.off = tests.paths == ()
        self.all_free = tests.may_change is True
        self._listed = tests.paths
        if isinstance(tests.may_change, bool):
            free: Sequence[str] = ["*"] if tests.may_change else []
        else:
            free = tests.may_change
        self.free = Globs(free, exact_names=True)  # what the change may edit

    def kind(self, path: str) -> FileKind | None:
        """Return what the file is to the tests, or None if it is only the project's."""
        return None if self.off else _kind(path, self._listed)


# Each task's gate asks again about every path that the tasks before it changed.
@functools.lru_cache(2**15)
def _kind(path: str, listed: tuple[str, ...] | None) -> FileKind | None:
    if runners.is_runner_config(path) or is_in_dependencies(path):
        return "config"
    is_test = runners.is_test_path(path) if listed is None else path in _globs(listed)
    if is_test:
        return "test"
    return "manifest" if runners.is_manifest(path) else None


_globs = functools.lru_cache(64)(Globs)


@attrs.frozen
class OldTests:
    """How a commit's tests differ from the base's."""

    files: TestFiles
    put_back: Edits  # undoes each edit and deletion, and takes out added runner configuration
    added_code: Sequence[str]  # new test files that may be loaded with the old ones, and alter them
    added_data: Sequence[str]  # the other new test files
    freed: Edits  # the changes that were allowed, as they would apply to the base
    free_changes: Sequence[Change]  # all under `may_change`, for a source file can hold tests too
    renamed: Mapping[str, str]  # source files

    @property
    def configuration(self) -> Edits:
        """The part of `put_back` that is neither test files nor inline tests."""
        return {
            path: entry
            for path, entry in self.put_back.items()
            if self.files.kind(path) != "test" and not runners.inline_tests_of(path)
        }


async def compare_tests(
    store: Store,
    changes: Sequence[Change],
    files: TestFiles,
    *,
    accepted: Edits | None = None,
    renamed: Mapping[str, str] | None = None,
    converted: Sequence[str] = (),
) -> OldTests:
    """Sort the changes, which lead from the run's base, by what they do to its tests.

    `accepted` is what merged tasks made of those tests. `converted` are the files that new
    attributes make git check out in another way.
    """
    accepted = accepted or {}
    renamed = {old: new for old, new in (renamed or {}).items() if files.kind(old) != "test"}
    before_move = _moved_inline_tests(changes, renamed)
    converts_tests = any(
        files.kind(path) and not _hint_of(path, files) and path not in files.free
        for path in converted
    )
    put_back: dict[str, Entry | None] = {}
    freed = dict(accepted)
    added = []
    plain = await _plain_source(store, changes, files, before_move)
    for change in changes:
        path, new = change.path, change.new
        old = accepted.get(path, change.old)
        kind = "config" if converts_tests and is_attributes(path) else files.kind(path)
        if kind is None or old == new or path in plain:
            continue

        restored = old
        if kind == "manifest":
            donor = old or before_move.get(path)
            restored = await _with_runner_part(store, path, new, donor=donor)
        if restored == new:
            continue

        if path in files.free and kind == "manifest":
            freed[path] = await _with_runner_part(store, path, old, donor=new)
        elif path in files.free:
            freed[path] = new
        elif kind == "test" and old is None:
            added.append(change)
        else:
            put_back[path] = restored

    added = await _without_helpers_of(store, freed, added)
    return OldTests(
        files,
        put_back,
        added_code=[change.path for change in added if _may_be_loaded(change)],
        added_data=[change.path for change in added if not _may_be_loaded(change)],
        freed=freed,
        free_changes=[change for change in changes if change.path in files.free],
        renamed=renamed,
    )


async def tests_alone(store: Store, changes: Sequence[Change], tests: Tests) -> Edits:
    """Return the change without its non-test files."""
    files = TestFiles(tests if tests.paths else Tests())
    edits: dict[str, Entry | None] = {}
    plain = await _plain_source(store, changes, files, {})
    for change in changes:
        path = change.path
        kind = None if path in plain else files.kind(path)
        if kind == "manifest":
            edits[path] = await _with_runner_part(store, path, change.old, donor=change.new)
        elif kind is not None:
            edits[path] = change.new
    return edits


async def _plain_source(
    store: Store, changes: Sequence[Change], files: TestFiles, before_move: Edits
) -> set[str]:
    """Return the files that could hold inline tests, but have none in any of their forms."""
    hinted = [
        (change.path, hint, (change.old, change.new, before_move.get(change.path)))
        for change in changes
        if (hint := _hint_of(change.path, files))
    ]
    async with open_blobs(store, [form for _, _, forms in hinted for form in forms]) as blobs:
        return {
            path for path, hint, forms in hinted if not any(blobs.count(f, hint) for f in forms)
        }


def _hint_of(path: str, files: TestFiles) -> bytes:
    """Return what a source file has to contain to hold tests, where few files of its kind do."""
    inline = runners.inline_tests_of(path)
    return inline.hint if inline and files.kind(path) == "manifest" else b""


def _moved_inline_tests(
    changes: Sequence[Change], renamed: Mapping[str, str]
) -> dict[str, Entry | None]:
    """Return the base's form of each moved file that can hold inline tests, by its new path."""
    return {
        renamed[change.path]: change.old
        for change in changes
        if change.path in renamed and runners.inline_tests_of(change.path)
    }


def _may_be_loaded(added: Change) -> bool:
    is_link = added.new is not None and not added.new.is_file
    return is_link or runners.is_code(added.path) or runners.is_manifest(added.path)


async def _without_helpers_of(store: Store, freed: Edits, added: list[Change]) -> list[Change]:
    """Leave out the added files that a freed test names: it runs in its new form, with them."""
    if not freed or not added:
        return added
    kept = []
    async with open_blobs(store, freed.values()) as blobs:
        for change in added:
            module = runners.module_name(change.path).encode(errors="replace")
            if not any(blobs.count(test, module) for test in freed.values()):
                kept.append(change)
    return kept


async def _with_runner_part(
    store: Store, path: str, manifest: Entry | None, *, donor: Entry | None
) -> Entry | None:
    """Return the manifest with the test runners' parts taken from `donor`."""
    if any(side and not side.is_file for side in (donor, manifest)):
        return donor  # a link could lead to anything
    content = await store.read(manifest)
    mixed = runners.restore_runner_section(path, await store.read(donor), content)
    if mixed == content:
        return manifest
    if mixed is None:
        return None
    return await store.write(mixed, manifest.mode if manifest else REGULAR)
