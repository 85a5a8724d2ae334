"""The checks step: each check on the commit, and then as the base defines it."""

from collections.abc import Sequence
from functools import partial

import attrs

from engine.checks.ahead import running_ahead
from engine.checks.bound import BoundCheck, without_final
from engine.checks.checker import Checker
from engine.checks.partial_ahead import run_with_partial_runs_ahead
from engine.gate.context import JobContext
from engine.gate.dependency_hint import with_dependency_hint
from engine.gate.input import GateInput
from engine.gate.quick_checks import run_quick_checks
from engine.gate.step import GateStep, StepResult
from engine.gate.submission import Submission
from engine.journal.failures import Failure
from engine.waivers.compare import ChangeToCompare, Comparison, compare_with_base

_FLAKY = (
    "The check `{name}` failed and then passed on the same files. With `retries: 1` on it, such a "
    "failure would not use an attempt."
)


async def _run(context: JobContext, submission: Submission) -> StepResult:
    gate = submission.gate
    async with running_ahead(context.checker.runner, gate.checks[1:], gate.commit):
        return await _run_in_turn(context, submission)


async def _run_in_turn(context: JobContext, submission: Submission) -> StepResult:
    gate, checker, recorder = submission.gate, context.checker, context.recorder
    explained = partial(
        with_dependency_hint,
        changes=submission.changes,
        dependencies=context.mission.dependencies,
        warn=recorder.warn,
    )
    for done, bound in enumerate(gate.checks, 1):
        await recorder.post(checker.starting(bound, gate.task, gate.stage, gate.commit))
        comparison = await _check(checker, submission, bound)
        submission.comparisons.append(comparison)
        result = comparison.result
        event = result.event(bound, gate.task, gate.stage, gate.commit)
        await recorder.record(event)
        submission.checks.append(event)
        if result.flaky and not bound.check.retries:
            recorder.warn(_FLAKY.format(name=bound.label))
        if failure := result.failure_of_change(bound):
            checker.runner.forget_failure(bound, result.run)
            could_start = result.run.exit_code is not None  # or the others would fail alike
            if gate.has_next_attempt and could_start:
                await _record_quick_ones(context, submission, without_final(gate.checks[done:]))
            return StepResult(explained(failure))

    # There may have been no check to show it, or only one that was excused.
    if fault := await context.workspace.setup_fault(gate.commit, gate.setup):
        return StepResult(explained(Failure("setup_failed", fault.summary, str(fault), "setup")))
    return StepResult()


def proof_is_due(bound: BoundCheck, gate: GateInput) -> bool:
    """Return whether this gate must show that the check fails without the change.

    A task's check proves that task. A mission's check proves the whole change, so it is not
    asked of one task among several.
    """
    if not bound.check.proof:
        return False
    if bound.owner is not None:
        return bound.owner in (gate.task, *gate.inherited)
    return not gate.partial


async def _check(checker: Checker, submission: Submission, bound: BoundCheck) -> Comparison:
    gate = submission.gate
    own = await run_with_partial_runs_ahead(
        checker, bound, gate.commit, submission.old_tests, for_evidence=not gate.partial
    )
    change = ChangeToCompare(
        commit=gate.commit,
        changes=submission.since_base,
        old_tests=submission.old_tests,
        tests=gate.tests,
        granted=frozenset(gate.granted),
    )
    comparison = await compare_with_base(checker, bound, change, own)
    result = comparison.result
    if result.failure is None and proof_is_due(bound, gate):
        result = await checker.require_proof(bound, result, gate.parent, gate.commit, gate.tests)
    may_be_excused = gate.partial and bound.owner is None
    if may_be_excused:
        result = await checker.excuse_if_failing_on(bound, result, gate.parent)
    return attrs.evolve(comparison, result=result)


async def _record_quick_ones(
    context: JobContext, submission: Submission, rest: Sequence[BoundCheck]
) -> None:
    gate, checker = submission.gate, context.checker
    results = await run_quick_checks(rest, checker.on_base, partial(_check, checker, submission))
    for bound, comparison in results:
        event = comparison.result.event(bound, gate.task, gate.stage, gate.commit)
        await context.recorder.record(event)


STEP = GateStep(name="checks", run=_run)
