"""All that can be asked of one check on one commit."""

import attrs

from engine.checks.bound import BoundCheck
from engine.checks.old_tests import tests_alone
from engine.checks.proof import NO_PROOF, NO_TEST_RAN, fail_to_pass_tests
from engine.checks.result import CheckResult, run_with_retries, variant
from engine.checks.run import CheckRun
from engine.checks.runner import CheckRunner
from engine.workspace.store import Store
from missions import Tests


@attrs.frozen
class Checker:
    store: Store
    runner: CheckRunner
    base: str

    async def on_base(self, bound: BoundCheck) -> CheckRun:
        return await self.runner.run(bound, self.base)

    async def run(self, bound: BoundCheck, commit: str) -> CheckResult:
        """Run the check on the commit as it is."""
        on_base = await self.on_base(bound)
        return await run_with_retries(self.runner, bound, commit, on_base, has_old_tests=False)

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
            await self.runner.run(bound, parent),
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
