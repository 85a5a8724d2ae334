"""The rules on what a change may touch and hold."""

import os
from collections.abc import Callable, Collection, Iterable, Sequence

from engine.globs import Globs
from engine.journal.failures import Code, Failure
from engine.text import listing
from engine.workspace.blobs import open_blobs
from engine.workspace.filters import described, unfiltered
from engine.workspace.merge import CONFLICT_MARKS
from engine.workspace.store import Change, Store


def path_failures(
    changes: Sequence[Change],
    converted: Sequence[str],
    protected: Sequence[str],
    allowed: Sequence[str],
) -> list[Failure]:
    """Hold the change to the mission's `protect` and the task's `paths`, where it has any."""
    failures = []
    paths = [change.path for change in changes]
    guarded = Globs(protected)
    if touched := [path for path in paths if path in guarded]:
        failures.append(_failure("protected_path", "the change touches protected files:", touched))
    if altered := [path for path in converted if path in guarded]:
        what = "the change's .gitattributes alter protected files:"
        failures.append(_failure("protected_path", what, altered))
    scope = Globs(allowed, exact_names=True)
    strays = [path for path in paths if path not in scope]
    if allowed and strays:
        what = f"the change touches files outside the task's paths ({listing(allowed)}):"
        failures.append(_failure("outside_paths", what, strays))
    return failures


async def secret_failures(
    store: Store, changes: Sequence[Change], secrets: Collection[str]
) -> list[Failure]:
    if leaking := await files_adding(store, changes, map(os.fsencode, secrets)):
        return [_failure("secret_added", "the change adds a key or a masked secret to", leaking)]
    return []


async def conflict_failures(
    store: Store, changes: Sequence[Change], unresolved: Sequence[str]
) -> list[Failure]:
    """Find the merge's markers. `unresolved` are the conflicts that could have none."""
    failures = []
    if marked := await files_adding(store, changes, (b"\n" + mark for mark in CONFLICT_MARKS)):
        failures.append(_failure("conflict_unresolved", "conflict markers are left in", marked))
    if unresolved:
        failures.append(_failure("conflict_unresolved", "conflicts are left in", unresolved))
    return failures


async def filter_failures(
    store: Store, base: str, commit: str, changes: Sequence[Change]
) -> list[Failure]:
    if raw := await unfiltered(store, base, commit, changes):
        what = "the engine runs no git filter, so it cannot commit files that need one:"
        return [_failure("filter_needed", what, described(raw))]
    return []


def placeholder_failures(
    added: Iterable[tuple[str, str]], placeholders_in: Callable[[str], list[str]]
) -> list[Failure]:
    """Find placeholders in added text. Each stands where a real value was meant to be."""
    if names := [name for name, text in added if placeholders_in(text)]:
        what = "a masked value's placeholder was written into"
        return [_failure("placeholder_added", what, names)]
    return []


def _failure(code: Code, what: str, paths: Sequence[str]) -> Failure:
    return Failure(code, f"{what} {listing(paths, 20)}")


async def files_adding(
    store: Store, changes: Sequence[Change], values: Iterable[bytes]
) -> list[str]:
    """The files whose name or content holds one of the values more often than it did."""
    wanted = list(values)
    written = [change for change in changes if change.new and wanted]
    named = {c.path for c in written if not c.old for v in wanted if v in os.fsencode(c.path)}
    async with open_blobs(store, (change.new for change in written)) as blobs:
        counts = [(c, v, n) for c in written for v in wanted if (n := blobs.count(c.new, v))]
    async with open_blobs(store, (change.old for change, _, _ in counts)) as blobs:
        return sorted(named | {c.path for c, value, n in counts if n > blobs.count(c.old, value)})
