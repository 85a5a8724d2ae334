"""Old tests judge new code: the other trees on which a change's checks must run."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Literal

import attrs

from engine import runners
from engine.globs import Globs
from engine.workspace.attributes import is_attributes
from engine.workspace.blobs import open_blobs
from engine.workspace.carry import is_in_dependencies
from engine.workspace.store import REGULAR, Change, Edits, Entry, Store
from missions import Tests

# An added file of these kinds can be loaded along with the old tests, and rig them.
_CODE = re.compile(r"\.(?:pyc?|so|[cm]?[jt]sx?|go|rs|rb|sh|bash|bats|java|kt|php|exs)$")
_Kind = Literal["config", "test", "manifest"]


class TestFiles:
    """Sorts paths by the mission's `tests`."""

    __test__ = False

    def __init__(self, tests: Tests) -> None:
        self.off = tests.paths == ()
        self.all_free = tests.may_change is True
        self._listed = tests.paths
        free = tests.may_change
        self.free = Globs(["*"] * free if isinstance(free, bool) else free, exact_names=True)

    def kind(self, path: str) -> _Kind | None:
        return None if self.off else _kind(path, self._listed)


# Each task's gate asks again about every path that the tasks before it changed.
@functools.lru_cache(2**15)
def _kind(path: str, listed: tuple[str, ...] | None) -> _Kind | None:
    if runners.is_runner_config(path) or is_in_dependencies(path):
        return "config"
    if runners.is_test_path(path) if listed is None else path in _globs(listed):
        return "test"
    return "manifest" if runners.is_manifest(path) else None


_globs = functools.lru_cache(64)(Globs)


@attrs.frozen
class OldTests:
    """How a commit's tests differ from the base's."""

    files: TestFiles
    put_back: Edits  # undoes each edit and deletion, and takes out added runner configuration
    added_code: Sequence[str]
    added_data: Sequence[str]
    freed: Edits  # the changes that were allowed, as they would apply to the base
    free_changes: Sequence[Change]  # all under `may_change`, for a source file can hold tests too
    renamed: Mapping[str, str]  # source files

    @property
    def configuration(self) -> Edits:
        """The part of `put_back` that is not tests. A Rust source file's part is its tests."""
        return {
            path: entry
            for path, entry in self.put_back.items()
            if self.files.kind(path) != "test" and not path.endswith(".rs")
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
    """`changes` lead from the run's base. `accepted` is what merged tasks made of its tests."""
    accepted = accepted or {}
    renamed = {old: new for old, new in (renamed or {}).items() if files.kind(old) != "test"}
    # Rust's inline tests move with their file.
    moved = {renamed[c.path]: c.old for c in changes if c.path in renamed and c.path[-3:] == ".rs"}
    converts_tests = any(files.kind(path) and path not in files.free for path in converted)
    put_back: dict[str, Entry | None] = {}
    freed = dict(accepted)
    added = []
    for change in changes:
        path, old = change.path, accepted.get(change.path, change.old)
        kind = "config" if converts_tests and is_attributes(path) else files.kind(path)
        if kind is None or old == change.new:
            continue
        restored = old
        if kind == "manifest":
            restored = await _with_runner_part(store, path, old or moved.get(path), change.new)
        if restored == change.new:
            continue
        if path in files.free:
            new = change.new
            freed[path] = (
                await _with_runner_part(store, path, new, old) if kind == "manifest" else new
            )
        elif old is not None or kind != "test":
            put_back[path] = restored
        else:
            added.append(change)
    added = await _unused_by(store, freed, added)
    return OldTests(
        files,
        put_back,
        added_code=[change.path for change in added if _can_rig(change)],
        added_data=[change.path for change in added if not _can_rig(change)],
        freed=freed,
        free_changes=[change for change in changes if change.path in files.free],
        renamed=renamed,
    )


async def tests_alone(store: Store, changes: Sequence[Change], tests: Tests) -> Edits:
    """The change without its non-test files."""
    files = TestFiles(tests if tests.paths else Tests())
    edits: dict[str, Entry | None] = {}
    for change in changes:
        if (kind := files.kind(change.path)) == "manifest":
            edits[change.path] = await _with_runner_part(store, change.path, change.new, change.old)
        elif kind:
            edits[change.path] = change.new
    return edits


def _can_rig(added: Change) -> bool:
    is_link = added.new is not None and not added.new.is_file
    return is_link or bool(_CODE.search(added.path)) or runners.is_manifest(added.path)


async def _unused_by(store: Store, freed: Edits, added: list[Change]) -> list[Change]:
    """Freed tests run in their new form, so the new helpers that they name must stay."""
    if not (freed and added):
        return added

    def name(change: Change) -> bytes:
        path = PurePosixPath(change.path)
        module = path.parent.name if path.stem in ("__init__", "mod", "index") else path.stem
        return module.encode(errors="replace")

    async with open_blobs(store, freed.values()) as blobs:
        return [c for c in added if not any(blobs.count(e, name(c)) for e in freed.values())]


async def _with_runner_part(
    store: Store, path: str, donor: Entry | None, entry: Entry | None
) -> Entry | None:
    """The manifest `entry`, with the test runner's part of `donor`."""
    if any(side and not side.is_file for side in (donor, entry)):
        return donor  # a link could lead to anything
    content = await store.read(entry)
    mixed = runners.restore_runner_section(path, await store.read(donor), content)
    if mixed == content:
        return entry
    return None if mixed is None else await store.write(mixed, entry.mode if entry else REGULAR)
