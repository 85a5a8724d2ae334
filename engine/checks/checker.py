"""All that can be asked of one check on one commit."""

import attrs

from engine.checks.bound import BoundCheck
from engine.checks.old_tests import tests_alone
from engine.checks.result import CheckResult, run_with_retries, variant
from engine.checks.runner import CheckRun, CheckRunner
from engine.journal.failures import Failure
from engine.workspace.store import Store
from missions import Tests

_NO_PROOF = Failure(
    "no_proof", "passes without the change's non-test files, so it is no proof of the change"
)


@attrs.frozen
class Checker:
    store: Store
    runner: CheckRunner
    base: str

    async def on_base(self, bound: BoundCheck) -> CheckRun:
        return await self.runner.run(bound, self.base)

    async def run(self, bound: BoundCheck, commit: str) -> CheckResult:
        """Run the check on the commit as it is."""
        return await run_with_retries(self.runner, bound, commit, await self.on_base(bound))

    async def require_proof(
        self, bound: BoundCheck, passed: CheckResult, parent: str, commit: str, tests: Tests
    ) -> CheckResult:
        """Turn a pass into a failure if the check also passes with the change's tests alone."""
        edits = await tests_alone(self.store, await self.store.changes(parent, commit), tests)
        without_change = await self.run(bound, await variant(self.store, parent, edits))
        if without_change.failure:
            return passed
        return CheckResult(attrs.evolve(passed.run, output=""), _NO_PROOF)

    async def excuse_if_failing_on(
        self, bound: BoundCheck, result: CheckResult, earlier: str
    ) -> CheckResult:
        """Excuse a failure if the check failed on the earlier commit too."""
        if result.failure and (await self.run(bound, earlier)).failure:
            return attrs.evolve(result, excused=True)
        return result
