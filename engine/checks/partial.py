"""A run of the old tests in which only the changed files run again."""

import attrs

from engine import runners
from engine.checks.bound import BoundCheck
from engine.checks.result import failure_in, variant
from engine.checks.run import CheckRun
from engine.checks.runner import CheckRunner
from engine.workspace.store import Edits, Store


async def run_with_old_files(
    store: Store, runner: CheckRunner, bound: BoundCheck, commit: str, own: CheckRun, edits: Edits
) -> CheckRun | None:
    """Return how the check would run with the edits, or None if only a whole run can tell.

    `own` is the whole run on the commit. It answers for the files that the edits leave alone.
    """
    if not edits or not own.isolated.issuperset(edits):
        return None
    selections = {path: found for path in edits if (found := runners.selection_of(path))}
    restored = [path for path, entry in edits.items() if entry]
    to_run = [path for path, each in selections.items() if path in restored or each.is_by_folder]
    if not to_run:
        return own

    again = await runner.run(bound, await variant(store, commit, edits), only=to_run)
    if again.tests is None or failure_in(bound.check, again.with_marks_enforced(), CheckRun()):
        return None
    parts = set(map(runners.part_of, again.tests))
    if not all(any(selections[path].is_in(path, part) for part in parts) for path in to_run):
        return None
    others = {
        name: test for name, test in (own.tests or {}).items() if runners.part_of(name) not in parts
    }
    return attrs.evolve(again, tests={**others, **again.tests})
