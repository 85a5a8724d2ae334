"""A run of the old tests in which only some files run again."""

from collections.abc import Collection, Iterable

import attrs

from engine import runners
from engine.checks.bound import BoundCheck
from engine.checks.result import failure_in, variant
from engine.checks.run import CheckRun
from engine.checks.runner import CheckRunner
from engine.workspace.store import Edits, Store


async def run_with_old_files(
    store: Store,
    runner: CheckRunner,
    bound: BoundCheck,
    commit: str,
    edits: Edits,
    *,
    own: CheckRun,
    on_base: CheckRun,
) -> CheckRun | None:
    """Return how the check would run with the edits, or None if only a whole run can tell.

    `own` is the whole run on the commit. It answers for a file that the edits leave alone, if that
    passed on the base too. One that did not has to pass without the new tests.
    """
    if not edits or not own.isolated.issuperset(edits):
        return None
    restored = files_to_run_again(edits)
    removed = set(edits) - restored
    newly_passing = set(map(runners.part_of, own.passed - on_base.passed))
    mended = {part for part in newly_passing if not _files_of([part], removed)}
    to_run = restored | _files_of(mended, await store.files(commit)).difference(edits)
    if not to_run:
        return None if mended else own

    again = await runner.run(bound, await variant(store, commit, edits), only=to_run)
    if again.tests is None or failure_in(bound.check, again.with_marks_enforced(), CheckRun()):
        return None
    parts = set(map(runners.part_of, again.tests))
    if not mended <= parts or _files_of(parts, restored) != restored:
        return None
    others = {
        name: test for name, test in (own.tests or {}).items() if runners.part_of(name) not in parts
    }
    return attrs.evolve(again, tests={**others, **again.tests})


def files_to_run_again(edits: Edits) -> set[str]:
    """Return the edited files, but for those whose removal leaves nothing to run."""
    return {path for path, entry in edits.items() if entry or not _runs_alone(path)}


def _runs_alone(path: str) -> bool:
    selection = runners.selection_of(path)
    return selection is not None and not selection.is_by_folder


def _files_of(parts: Collection[str], paths: Iterable[str]) -> set[str]:
    """Return the test files among the paths that hold tests of these parts."""
    return {
        path
        for path in paths
        if (selection := runners.selection_of(path))
        if any(selection.is_in(path, part) for part in parts)
    }
