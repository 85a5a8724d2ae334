"""A change before the gate: what is read from git once, and what the steps so far have found."""

from collections.abc import Sequence

import attrs

from engine.checks.old_tests import OldTests, TestFiles, compare_tests
from engine.gate.diff import readable_diff
from engine.gate.input import GateInput
from engine.gate.verdicts import Question
from engine.journal.events import CheckEnded, Waiver
from engine.journal.findings import EarlierFinding
from engine.waivers.compare import Comparison
from engine.workspace.attributes import converted_anew
from engine.workspace.merge import renames
from engine.workspace.store import Change, Edits, Store


@attrs.frozen
class Submission:
    """A judge is shown all of it, so neither the worker's account nor a verdict belongs here."""

    gate: GateInput
    changes: Sequence[Change]  # from the gate's parent
    converted: Sequence[str]  # files that new attributes make git check out in another way
    since_base: Sequence[Change]  # from the run's base, as merged tasks were free to edit it
    old_tests: OldTests  # against the run's base
    diff: str | None  # None when it is too large to hold
    # A step adds to these for the steps after it.
    notes: list[str] = attrs.Factory(list)  # what the judges should look at
    checks: list[CheckEnded] = attrs.Factory(list)
    comparisons: list[Comparison] = attrs.Factory(list)  # of each check with the base's
    waivers: list[Waiver] = attrs.Factory(list)  # those that have yet to be granted
    earlier_findings: list[EarlierFinding] = attrs.Factory(list)  # as of this commit

    @property
    def question(self) -> Question:
        return Question(self.waivers_for_judges, self.gate.criteria)

    @property
    def waivers_for_judges(self) -> Sequence[Waiver]:
        return self.waivers if self.gate.tests.waivers == "judges" else ()


async def read_submission(store: Store, base: str, gate: GateInput) -> Submission:
    changes = await store.changes(gate.parent, gate.commit)
    since_base = changes if gate.parent == base else await store.changes(base, gate.commit)
    old_tests = await compare_tests(
        store,
        since_base,
        TestFiles(gate.tests),
        accepted=gate.accepted,
        renamed=await renames(store, base, gate.commit, since_base),
        converted=await converted_anew(store, base, gate.commit, since_base),
    )
    return Submission(
        gate,
        changes,
        await converted_anew(store, gate.parent, gate.commit, changes),
        _after_accepted(since_base, {**gate.freed, **gate.accepted}),
        old_tests,
        await readable_diff(store, gate.parent, gate.commit, changes),
    )


def _after_accepted(changes: Sequence[Change], accepted: Edits) -> list[Change]:
    rebased = (
        attrs.evolve(change, old=accepted.get(change.path, change.old)) for change in changes
    )
    return [change for change in rebased if change.old != change.new]
