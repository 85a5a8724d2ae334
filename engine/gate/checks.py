"""The second step of the gate: all that is asked of one check."""

import attrs

from engine.gate.old_tests import OldTests, tests_alone
from engine.gate.retrial import Retrial
from engine.gate.runner import CheckRunner
from engine.gate.subject import Duty, Subject
from engine.gate.trial import Trial, try_check, variant
from engine.workspace.store import Store


@attrs.frozen
class Checker:
    store: Store
    runner: CheckRunner
    base: str

    async def plain(self, duty: Duty, commit: str) -> Trial:
        """The check on the commit as it is."""
        return await try_check(self.runner, duty, commit, await self.runner.run(duty, self.base))

    async def full(self, duty: Duty, subject: Subject, old: OldTests) -> Trial:
        """The same, then with the old tests put back, then without the change as its proof."""
        own = await self.plain(duty, subject.commit)
        if own.fault:
            return own
        on_base = await self.runner.run(duty, self.base)
        retrial = Retrial(self.store, self.runner, duty, self.base, on_base, old)
        judged = await retrial.judge(subject.commit, own)
        if judged.fault:
            return judged
        if duty.check.proof and await self._passes_without_change(duty, subject):
            fault = "passes without the change's non-test files, so it is no proof of the change"
            return Trial(attrs.evolve(own.execution, output=""), fault)
        return attrs.evolve(own, flaky=own.flaky or judged.flaky, remark=judged.remark)

    async def _passes_without_change(self, duty: Duty, subject: Subject) -> bool:
        if subject.partial if duty.owner is None else duty.owner != subject.task:
            return False  # it is the proof of another change, and is asked there
        changes = await self.store.changes(subject.parent, subject.commit)
        edits = await tests_alone(self.store, changes, subject.tests)
        return (
            await self.plain(duty, await variant(self.store, subject.parent, edits))
        ).fault is None
