"""All that can be asked of one check on one commit."""

from collections.abc import Collection

import attrs

from engine import runners
from engine.checks.bound import BoundCheck
from engine.checks.old_tests import tests_alone
from engine.checks.proof import NO_PROOF, NO_TEST_RAN, fail_to_pass_tests
from engine.checks.result import CheckResult, run_with_retries, variant
from engine.checks.run import CheckRun
from engine.checks.runner import CheckRunner
from engine.journal.events import CheckStarted, Stage
from engine.workspace.store import Store
from missions import Tests

NOT_RUN = CheckRun()


@attrs.frozen
class Checker:
    store: Store
    runner: CheckRunner
    base: str

    def starting(
        self, bound: BoundCheck, task: str | None, stage: Stage, commit: str
    ) -> CheckStarted:
        name = bound.check.name
        usual = self.runner.seconds_on_base.get(name)
        return CheckStarted(task=task, name=name, stage=stage, commit=commit, seconds_on_base=usual)

    async def on_base(self, bound: BoundCheck) -> CheckRun:
        return await self.runner.run(bound, self.base, may_be_cached=True)

    async def result_on_base(self, bound: BoundCheck) -> CheckResult:
        """Return how the check does on the base, for comparing with. It proves no commit."""
        on_base = await self.on_base(bound)
        if on_base.source == "cache" and not on_base.with_marks_enforced().failed:
            return CheckResult(on_base)
        return await run_with_retries(self.runner, bound, self.base, on_base, has_old_tests=False)

    async def on_base_if_needed(self, bound: BoundCheck, own: CheckRun) -> CheckRun:
        """Return the run on the base or, where that could not matter to a final check, NOT_RUN."""
        if bound.check.allow_preexisting and own.failed:  # A cached pass may no longer hold.
            return await self.runner.run(bound, self.base)
        has_tests = own.tests is not None or runners.mentions_tests(bound.check.run.text)
        may_lack_tests = has_tests and not own.exit_code and not own.failure
        is_needed = not bound.check.when or may_lack_tests
        return await self.on_base(bound) if is_needed else NOT_RUN

    async def run(self, bound: BoundCheck, commit: str, only: Collection[str] = ()) -> CheckResult:
        """Run the check on the commit as it is, with all its test files or with `only` these."""
        if not bound.check.when:
            await self.on_base(bound)  # Its build is a start for this one.
        own = await self.runner.run(bound, commit, only=only)
        on_base = await self.on_base_if_needed(bound, own)
        return await run_with_retries(
            self.runner, bound, commit, on_base, has_old_tests=False, only=only
        )

    async def require_proof(
        self, bound: BoundCheck, passed: CheckResult, parent: str, commit: str, tests: Tests
    ) -> CheckResult:
        """Turn a pass into a failure unless the check fails with the change's tests alone.

        Where there is a per-test report, a test has to show that.
        """
        changes = await self.store.changes(parent, commit)
        edits = await tests_alone(self.store, changes, tests)
        without_change = await self.run(bound, await variant(self.store, parent, edits))
        if without_change.failure is None:
            return CheckResult(attrs.evolve(passed.run, output=""), NO_PROOF)
        if passed.run.tests is None or passed.run.unread:
            return passed
        proving = fail_to_pass_tests(
            without_change.run,
            passed.run,
            await self.runner.run(bound, parent, may_be_cached=True),
            edits_old_tests=any(change.old for change in changes if change.path in edits),
        )
        return passed if proving else CheckResult(attrs.evolve(passed.run, output=""), NO_TEST_RAN)

    async def excuse_if_failing_on(
        self, bound: BoundCheck, result: CheckResult, earlier: str
    ) -> CheckResult:
        """Excuse a failure if the check failed on the earlier commit too."""
        if result.failure and (await self.run(bound, earlier)).failure:
            return attrs.evolve(result, excused=True)
        return result
