"""Whether a check shows that the change did something: it failed before, and passes now."""

from collections.abc import Collection, Sequence

import attrs

from engine import runners
from engine.checks.ahead import running_ahead
from engine.checks.bound import BoundCheck
from engine.checks.checker import NOT_RUN, Checker
from engine.checks.old_tests import TestFiles, compare_tests, tests_alone
from engine.checks.proof import fail_to_pass_tests
from engine.checks.result import CheckResult, failure_in, variant
from engine.checks.run import CheckRun
from engine.waivers.compare import ChangeToCompare, prepare_experiment
from engine.waivers.experiment import Experiment
from engine.workspace.store import Change, Edits, Store
from missions import Tests


@attrs.frozen
class Shown:
    """What one check shows. A flaky one shows nothing."""

    is_shown: bool = False
    tests: Collection[str] = ()  # none where the check as a whole shows it
    is_flaky: bool = False


async def as_strict_change(store: Store, base: str, commit: str, tests: Tests) -> ChangeToCompare:
    """Return the change with nothing freed or granted, since an edited test is no old one."""
    strict = Tests(paths=tests.paths or None, definition=tests.definition, waivers="never")
    changes = await store.changes(base, commit)
    old_tests = await compare_tests(store, changes, TestFiles(strict))
    return ChangeToCompare(
        commit=commit, changes=changes, old_tests=old_tests, tests=strict, granted=frozenset()
    )


async def shown_by(
    checker: Checker, bound: BoundCheck, change: ChangeToCompare, *, confirm: bool
) -> Shown:
    """Return what a check that passed shows. With `confirm`, its failure must come twice."""
    own = await checker.run(bound, change.commit)
    if not confirm and await checker.on_base_if_needed(bound, own.run) is NOT_RUN:
        return Shown()
    on_base = await checker.result_on_base(bound)
    if own.flaky or on_base.flaky:
        return Shown(is_flaky=True)

    experiment = await prepare_experiment(checker, bound, change, own)
    if on_base.failure or on_base.run.failed:
        old_definition = _Pair(checker, bound, checker.base, await experiment.trial(kept=()))
        shown = await old_definition.compare(confirm=confirm)
        if shown.is_shown or shown.is_flaky:
            return shown

    edits = await _new_definition(checker.store, experiment, change.changes, change.tests)
    if not edits:
        return Shown()
    new_definition = _Pair(
        checker,
        bound,
        await variant(checker.store, checker.base, edits),
        own,
        needs_a_test=own.run.tests is not None and not own.run.unread,
        counts_old_tests=bool(experiment.paths_of("test", "data")),
    )
    if only := _files_to_run_alone(own.run, change.changes, edits):
        alone = await _compare_alone(new_definition, change.commit, only, confirm=confirm)
        if alone and (alone.is_shown or not confirm):
            return alone
    return await new_definition.compare(confirm=confirm)


def _files_to_run_alone(own: CheckRun, changes: Sequence[Change], edits: Edits) -> list[str]:
    """Return the changed test files, unless a helper or a setting has changed with them."""
    altered = [each.path for each in changes if edits.get(each.path, each.old) != each.old]
    if not own.can_select or not all(map(runners.selection_of, altered)):
        return []
    return [path for path in altered if edits[path]]


async def _compare_alone(
    pair: "_Pair", commit: str, only: Sequence[str], *, confirm: bool
) -> Shown | None:
    """Compare these files' tests alone. Return None if they cannot run without the others."""
    checker, bound = pair.checker, pair.bound
    async with running_ahead(checker.runner, [bound], commit, only=only):
        before = await checker.run(bound, pair.with_old_source, only)
        if before.failure is None and not before.run.failed and not before.flaky:
            return Shown()
        # A test that needs another file's would fail alone on any source.
        after = await checker.run(bound, commit, only)
    if after.failure or not after.run.passed <= pair.after.run.passed:
        return None
    return await attrs.evolve(pair, after=after, only=only).compare(confirm=confirm)


@attrs.frozen
class _Pair:
    """One definition of a check, on the base's source and on the change's."""

    checker: Checker
    bound: BoundCheck
    with_old_source: str  # a commit
    after: CheckResult
    needs_a_test: bool = False  # a failure of the check as a whole is not enough
    counts_old_tests: bool = True
    only: Sequence[str] = ()  # the test files to run, if not all

    async def compare(self, *, confirm: bool) -> Shown:
        runner, bound, commit = self.checker.runner, self.bound, self.with_old_source
        on_base = await self.checker.on_base(bound)
        before = await self.checker.run(bound, commit, self.only)
        if before.flaky or self.after.flaky:
            return Shown(is_flaky=True)
        shown = self._difference(before.run, on_base)
        if not shown.is_shown or not confirm:
            return shown
        again = await runner.run(bound, commit, bound.check.retries + 1, only=self.only)
        repeated = self._difference(again.with_marks_enforced(), on_base)
        is_same = not shown.tests or not set(shown.tests).isdisjoint(repeated.tests)
        return shown if repeated.is_shown and is_same else Shown(is_flaky=True)

    def _difference(self, before: CheckRun, on_base: CheckRun) -> Shown:
        if before.exit_code is None:  # It never ran, which shows nothing of the source.
            return Shown()
        tests = fail_to_pass_tests(
            before, self.after.run, on_base, edits_old_tests=self.counts_old_tests
        )
        if tests or self.needs_a_test or before.failed:
            return Shown(is_shown=bool(tests), tests=tests)
        has_failed = failure_in(self.bound.check, before, on_base) is not None
        return Shown(is_shown=has_failed and self.after.failure is None)


async def _new_definition(
    store: Store, experiment: Experiment, changes: Sequence[Change], tests: Tests
) -> Edits:
    """Return the change's tests, with the data, settings and scripts that they may need.

    It is empty unless the change adds or edits a test.
    """
    old, changed = experiment.check.old, experiment.definition.changed
    has_new_tests = old.added_code or old.added_data or experiment.paths_of("test", "data")
    if not has_new_tests or not experiment.definition.runs_tests:
        return {}
    whole_files = {
        change.path: change.new
        for change in changes
        if change.path in changed and changed[change.path].restored == change.old
    }
    return whole_files | dict(await tests_alone(store, changes, tests))
