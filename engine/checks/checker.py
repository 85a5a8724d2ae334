"""The second step of the gate: all that is asked of one check."""

import attrs

from engine.checks.old_tests import OldTests, tests_alone
from engine.checks.old_tests_check import OldTestsCheck
from engine.checks.result import CheckResult, try_check, variant
from engine.checks.runner import CheckRunner
from engine.gate.input import BoundCheck, GateInput
from engine.workspace.store import Store


@attrs.frozen
class Checker:
    store: Store
    runner: CheckRunner
    base: str

    async def plain(self, bound: BoundCheck, commit: str) -> CheckResult:
        """The check on the commit as it is."""
        return await try_check(self.runner, bound, commit, await self.runner.run(bound, self.base))

    async def full(self, bound: BoundCheck, gate: GateInput, old: OldTests) -> CheckResult:
        """The same, then with the old tests put back, then without the change as its proof."""
        own = await self.plain(bound, gate.commit)
        if own.fault:
            return own
        on_base = await self.runner.run(bound, self.base)
        retrial = OldTestsCheck(self.store, self.runner, bound, self.base, on_base, old)
        judged = await retrial.judge(gate.commit, own)
        if judged.fault:
            return judged
        if bound.check.proof and await self._passes_without_change(bound, gate):
            fault = "passes without the change's non-test files, so it is no proof of the change"
            return CheckResult(attrs.evolve(own.execution, output=""), fault)
        return attrs.evolve(own, flaky=own.flaky or judged.flaky, remark=judged.remark)

    async def _passes_without_change(self, bound: BoundCheck, gate: GateInput) -> bool:
        if gate.partial if bound.owner is None else bound.owner != gate.task:
            return False  # it is the proof of another change, and is asked there
        changes = await self.store.changes(gate.parent, gate.commit)
        edits = await tests_alone(self.store, changes, gate.tests)
        return (
            await self.plain(bound, await variant(self.store, gate.parent, edits))
        ).fault is None
