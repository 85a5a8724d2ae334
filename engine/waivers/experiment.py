"""One check on one commit, with more or less of the base's definition put back."""

from collections.abc import Collection, Iterable, Mapping

import attrs

from engine import runners
from engine.checks.old_tests_check import OldTestsCheck
from engine.checks.result import CheckResult, run_with_retries, variant
from engine.checks.run import CheckRun
from engine.waivers.definition import Definition, Role
from engine.workspace.store import Edits, Entry


@attrs.frozen
class Experiment:
    check: OldTestsCheck
    commit: str
    own: CheckResult  # the pass on the commit as it is
    definition: Definition
    old_forms: Edits  # puts back all of the definition that may not change
    without_new_tests: Edits

    def paths_of(self, *roles: Role) -> list[str]:
        changed = self.definition.changed
        return [path for path in self.old_forms if path in changed and changed[path].role in roles]

    def old_forms_of(self, role: Role) -> Edits:
        return {path: self.old_forms[path] for path in self.paths_of(role)}

    @property
    def has_report(self) -> bool:
        return self.check.on_base.ran_tests or self.own.run.ran_tests

    async def old_tests(self, kept: Collection[str] = ()) -> CheckResult:
        """Run the base's definition, but for the `kept` files, and hold it to the base's tests."""
        old = attrs.evolve(self.check.old, put_back=_without(self.old_forms, kept))
        return await attrs.evolve(self.check, old=old).with_old_tests(self.commit, self.own)

    async def trial(self, kept: Collection[str]) -> CheckResult:
        """Run with only the `kept` files of the definition and the new tests as they are now."""
        edits = _without({**self.old_forms, **self.without_new_tests}, kept)
        edited = await variant(self.check.store, self.commit, edits)
        return await run_with_retries(
            self.check.runner, self.check.bound, edited, self.check.on_base
        )

    async def on_old_source(self, new_forms: Mapping[str, Entry | None]) -> CheckRun:
        """Run the base with these files of the change."""
        check = self.check
        edited = await variant(check.store, check.base, {**check.old.freed, **new_forms})
        return await check.runner.run(check.bound, edited)

    def failed_in(self, run: CheckRun) -> set[str]:
        """Return the single tests that failed, without those that are allowed to."""
        may_fail = self.check.on_base.failed if self.check.bound.check.allow_preexisting else set()
        return single_tests(run, run.failed - may_fail)


def single_tests(run: CheckRun, names: Iterable[str]) -> set[str]:
    """Leave out the run's entries for whole files and packages."""
    tests = run.tests or {}
    return {name for name in names if not tests[name].suite and not runners.is_load_error(name)}


def _without(edits: Edits, kept: Collection[str]) -> Edits:
    return {path: entry for path, entry in edits.items() if path not in kept}
