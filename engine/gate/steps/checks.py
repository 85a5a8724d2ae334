"""The checks step: each check on the commit, and then as the base defines it."""

from collections.abc import Sequence
from contextlib import suppress

import attrs
import trio

from engine.checks.bound import BoundCheck
from engine.checks.checker import Checker
from engine.errors import MACHINE_FAULTS
from engine.gate.context import JobContext
from engine.gate.input import GateInput
from engine.gate.step import GateStep, StepResult
from engine.gate.submission import Submission
from engine.journal.events import CheckStarted
from engine.journal.failures import Failure
from engine.journal.recorder import Recorder
from engine.waivers.compare import ChangeToCompare, Comparison, compare_with_base

# For the checks after the first that failed.
_SECONDS_FOR_THE_REST = 60
_SECONDS_TO_TIME_ONE = 10


async def _run(context: JobContext, submission: Submission) -> StepResult:
    gate, checker, recorder = submission.gate, context.checker, context.recorder
    for done, bound in enumerate(gate.checks, 1):
        name = bound.check.name
        await recorder.post(
            CheckStarted(task=gate.task, name=name, stage=gate.stage, commit=gate.commit)
        )
        comparison = await _check(checker, submission, bound)
        submission.comparisons.append(comparison)
        result = comparison.result
        event = result.event(bound, gate.task, gate.stage, gate.commit)
        await recorder.record(event)
        submission.checks.append(event)
        if failure := result.failure_of_change(bound):
            could_start = result.run.exit_code is not None  # or the others would fail alike
            if gate.has_next_attempt and could_start:
                await _run_quick_ones(checker, recorder, submission, gate.checks[done:])
            return StepResult(failure)

    # There may have been no check to show it, or only one that was excused.
    if fault := await context.workspace.setup_fault(gate.commit, gate.setup):
        return StepResult(Failure("setup_failed", fault.summary, str(fault), "setup"))
    return StepResult()


def proof_is_due(bound: BoundCheck, gate: GateInput) -> bool:
    """Return whether this gate must show that the check fails without the change.

    A task's check proves that task. A mission's check proves the whole change, so it is not
    asked of one task among several.
    """
    if not bound.check.proof:
        return False
    if bound.owner is not None:
        return bound.owner == gate.task
    return not gate.partial


async def _check(checker: Checker, submission: Submission, bound: BoundCheck) -> Comparison:
    gate = submission.gate
    change = ChangeToCompare(
        commit=gate.commit,
        changes=submission.since_base,
        old_tests=submission.old_tests,
        tests=gate.tests,
        granted=frozenset(gate.granted),
    )
    comparison = await compare_with_base(checker, bound, change)
    result = comparison.result
    if result.failure is None and proof_is_due(bound, gate):
        result = await checker.require_proof(bound, result, gate.parent, gate.commit, gate.tests)
    may_be_excused = gate.partial and bound.owner is None
    if may_be_excused:
        result = await checker.excuse_if_failing_on(bound, result, gate.parent)
    return attrs.evolve(comparison, result=result)


async def _run_quick_ones(
    checker: Checker, recorder: Recorder, submission: Submission, rest: Sequence[BoundCheck]
) -> None:
    """Run and record the checks that fit in a short time. They only inform the next attempt."""
    gate = submission.gate
    deadline = trio.current_time() + _SECONDS_FOR_THE_REST
    for bound in rest:
        result = None
        # The change may have made a quick check hang. And no fault here may undo the failure.
        with suppress(*MACHINE_FAULTS), trio.move_on_at(deadline):
            if await _ends_by(checker, bound, deadline):
                result = (await _check(checker, submission, bound)).result
        if result:
            await recorder.record(result.event(bound, gate.task, gate.stage, gate.commit))
        if trio.current_time() >= deadline:
            return


async def _ends_by(checker: Checker, bound: BoundCheck, deadline: float) -> bool:
    """Judge by the check's time on the base. A task's own check has to be tried there first."""
    with trio.move_on_after(_SECONDS_TO_TIME_ONE):
        on_base = await checker.on_base(bound)
        return trio.current_time() + on_base.seconds < deadline
    return False


STEP = GateStep(name="checks", run=_run)
