"""Old tests judge new code: the other trees on which a change's checks must run."""

import re
from collections.abc import Sequence
from typing import Literal

import attrs

from engine.gate import evidence
from engine.globs import Globs
from engine.workspace.store import REGULAR, Change, Edits, Entry, Store
from missions import Tests

# An added file of these kinds can be loaded along with the old tests, and rig them.
_CODE = re.compile(r"\.(?:pyc?|so|[cm]?[jt]sx?|go|rs|rb)$")


class TestFiles:
    """Sorts paths by the mission's `tests`."""

    __test__ = False

    def __init__(self, tests: Tests) -> None:
        self._off = tests.paths == ()
        self._listed = None if tests.paths is None else Globs(tests.paths)
        free = tests.may_change
        self.free = Globs(["*"] * free if isinstance(free, bool) else free, exact_names=True)

    def kind(self, path: str) -> Literal["config", "test", "manifest"] | None:
        if self._off:
            return None
        if evidence.is_runner_config(path):
            return "config"
        if evidence.is_test_path(path) if self._listed is None else path in self._listed:
            return "test"
        return "manifest" if evidence.is_manifest(path) else None


@attrs.frozen
class OldTests:
    """How a commit's tests differ from the base's."""

    put_back: Edits  # undoes each edit and deletion, and takes out added runner configuration
    added: Edits  # takes out added test code
    freed: Edits  # the changes that were allowed, as they would apply to the base


async def compare_tests(
    store: Store, changes: Sequence[Change], tests: Tests, accepted: Edits
) -> OldTests:
    """`changes` lead from the run's base. `accepted` is what merged tasks made of its tests."""
    files = TestFiles(tests)
    put_back: dict[str, Entry | None] = {}
    added: dict[str, Entry | None] = {}
    freed = dict(accepted)
    for change in changes:
        path, old = change.path, accepted.get(change.path, change.old)
        if (kind := files.kind(path)) is None or old == change.new:
            continue
        restored = (
            await _with_runner_part(store, path, old, change.new) if kind == "manifest" else old
        )
        if restored == change.new:
            continue
        if path in files.free:
            new = change.new
            freed[path] = (
                await _with_runner_part(store, path, new, old) if kind == "manifest" else new
            )
        elif old is not None or kind != "test":
            put_back[path] = restored
        elif _CODE.search(path) or (change.new and not change.new.is_file):
            added[path] = None
    return OldTests(put_back, added, freed)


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


async def _with_runner_part(
    store: Store, path: str, donor: Entry | None, entry: Entry | None
) -> Entry | None:
    """The manifest `entry`, with the test runner's part of `donor`."""
    if any(side and not side.is_file for side in (donor, entry)):
        return donor  # a link could lead to anything
    content = await store.read(entry)
    mixed = evidence.restore_runner_section(path, await store.read(donor), content)
    if mixed == content:
        return entry
    return None if mixed is None else await store.write(mixed, entry.mode if entry else REGULAR)
