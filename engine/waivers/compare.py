"""Holds a check that passed on a commit to the base's definition of it."""

from collections.abc import Collection, Sequence

import attrs

from engine.checks.bound import BoundCheck
from engine.checks.checker import Checker
from engine.checks.old_tests import OldTests
from engine.checks.old_tests_check import OldTestsCheck
from engine.checks.result import CheckResult
from engine.journal.events import Waiver
from engine.waivers.causes import find_causes, silenced_tests
from engine.waivers.definition import Definition, find_definition
from engine.waivers.experiment import Experiment
from engine.waivers.questions import waivers_for
from engine.waivers.search import find_needs
from engine.workspace.store import Change, Edits
from missions import Tests


@attrs.frozen(kw_only=True)
class ChangeToCompare:
    commit: str
    changes: Sequence[Change]  # from the run's base, as merged tasks were free to edit it
    old_tests: OldTests
    tests: Tests
    granted: frozenset[str]  # the pins of the waivers that merged tasks got

    def without(self, paths: Collection[str]) -> "ChangeToCompare":
        """Return the change as if it had left these files alone."""
        old = self.old_tests
        old = attrs.evolve(
            old,
            put_back={path: entry for path, entry in old.put_back.items() if path not in paths},
            added_code=[path for path in old.added_code if path not in paths],
            added_data=[path for path in old.added_data if path not in paths],
        )
        changes = [change for change in self.changes if change.path not in paths]
        return attrs.evolve(self, changes=changes, old_tests=old)


@attrs.frozen
class Comparison:
    result: CheckResult
    waivers: Sequence[Waiver] = ()
    depends_on: Sequence[str] = ()  # what would need a waiver, if the mission set `tests.waivers`
    silenced: Sequence[str] = ()  # likewise: old tests that pass, but no longer run on the commit
    old_test_files: Edits = attrs.Factory(dict)  # the changed ones, in their old form


async def compare_with_base(
    checker: Checker, bound: BoundCheck, change: ChangeToCompare, own: CheckResult
) -> Comparison:
    """If the check passed on the commit, find out what that pass depends on."""
    if own.failure:
        return Comparison(own)
    experiment = await prepare_experiment(checker, bound, change, own)
    if change.tests.waivers is None:
        found = await _without_waivers(experiment, change.granted)
    else:
        found = await _with_waivers(experiment)
    return attrs.evolve(found, old_test_files=experiment.old_forms_of("test"))


async def _with_waivers(experiment: Experiment) -> Comparison:
    with_old = await experiment.old_tests()
    for run in (experiment.own.run, with_old.run):
        if altered := await experiment.check.setup_failure(run):
            return Comparison(CheckResult(run, altered))
    waivers = await waivers_for(experiment, await find_causes(experiment, with_old))
    return Comparison(_as_passed(experiment.own, with_old), waivers)


async def _without_waivers(experiment: Experiment, granted: frozenset[str]) -> Comparison:
    """Old tests and their runner's configuration must pass. The rest is only pointed out."""
    check, commit, own = experiment.check, experiment.commit, experiment.own
    required = {**experiment.old_forms_of("test"), **check.old.put_back}

    # These go back alone: a file wrongly taken for definition could hide their failure.
    with_old = await attrs.evolve(experiment, old_forms=required).old_tests()
    if with_old.failure is None:
        with_old = await check.failure_under_old_configuration(commit, own) or with_old
    if with_old.failure is None:
        depends_on = await _needed_beyond(experiment, required)
        silenced = await silenced_tests(experiment, with_old)
        return Comparison(_as_passed(own, with_old), depends_on=depends_on, silenced=silenced)

    # A task may have set `tests.waivers` for itself. What it was granted holds here too.
    if granted:
        found = await _with_waivers(experiment)
        if found.waivers and all(granted.issuperset(waiver.pins) for waiver in found.waivers):
            return found
    return Comparison(with_old)


async def _needed_beyond(experiment: Experiment, required: Edits) -> list[str]:
    others = sorted(path for path, _ in experiment.old_forms.items() - required.items())
    if not others:
        return []
    needs = await find_needs(experiment.old_tests, known=(), groups=[others])
    return [path for need in needs for path in need.paths]


def _as_passed(own: CheckResult, with_old: CheckResult) -> CheckResult:
    return attrs.evolve(own, flaky=own.flaky or with_old.flaky, remark=with_old.remark)


async def prepare_experiment(
    checker: Checker, bound: BoundCheck, change: ChangeToCompare, own: CheckResult
) -> Experiment:
    # The check never sees the change's form of a file that a hidden one replaces.
    change = change.without(checker.runner.hidden_paths(bound.check))
    old, on_base = change.old_tests, await checker.on_base_if_needed(bound, own.run)
    definition = Definition(changed={})
    if not old.files.off:
        definition = await find_definition(
            checker.store,
            base=checker.base,
            changes=change.changes,
            old_tests=old,
            command=bound.check.run,
            workdir=checker.runner.mission.workdir,
            tests=change.tests,
            on_base=on_base,
        )
    if any(file.role in ("settings", "script") for file in definition.changed.values()):
        on_base = await checker.on_base(bound)  # It may have had a report that is now gone.
    check = OldTestsCheck(checker.store, checker.runner, bound, checker.base, on_base, old)
    has_waivers = change.tests.waivers is not None
    if has_waivers and definition.added_tests:
        added = [path for path in definition.added_tests if path not in old.files.free]
        old = attrs.evolve(old, added_code=[*old.added_code, *added])
        check = attrs.evolve(check, old=old)
    counts_tests = definition.runs_tests or not has_waivers
    old_forms = {
        path: file.restored
        for path, file in definition.changed.items()
        if path not in old.files.free
        if counts_tests or file.role not in ("test", "data")
    }
    without_new_tests = await check.removal_of_added_code() if counts_tests else {}
    experiment = Experiment(check, change.commit, own, definition, old_forms, without_new_tests)
    if has_waivers and await _must_pass_without_new_tests(experiment):
        unnamed = [path for path in without_new_tests if path not in definition.named_new_tests]
        return attrs.evolve(experiment, old_forms=old_forms | dict.fromkeys(unnamed))
    return experiment


async def _must_pass_without_new_tests(experiment: Experiment) -> bool:
    """With no report, only a run without the new tests shows that they stop no old ones."""
    if experiment.has_report or experiment.definition.measures_coverage:
        return False
    if not experiment.without_new_tests:
        return False
    check = experiment.check
    if experiment.definition.added_tests:  # They are known by the old tests beside them.
        return True
    return any(check.old.files.kind(path) == "test" for path in await check.store.files(check.base))
