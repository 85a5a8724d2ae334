"""The evidence step: what the checks show of the whole change, and whether `require` is met."""

from collections.abc import Iterator

from engine.gate.context import JobContext
from engine.gate.fail_to_pass import as_strict_change, shown_by
from engine.gate.input import GateInput
from engine.gate.step import GateStep, StepResult
from engine.gate.submission import Submission
from engine.journal.events import EvidenceFound, FailToPass
from engine.journal.failures import Failure
from engine.text import listing

_MOST_TESTS_NAMED = 10
_NO_FAIL_TO_PASS = "no check or test fails on the base's source and passes with the change"
_ADVICE = (
    "Add a test that fails without your change to the source, and passes with it. If the task "
    "changes no behaviour, say so."
)


async def _run(context: JobContext, submission: Submission) -> StepResult:
    gate, required = submission.gate, context.mission.require
    if gate.partial:  # The final gate has the whole change.
        return StepResult()
    found = await _find(context, submission, confirm="fail_to_pass" in required)
    await context.recorder.record(found)
    for word, why, advice in _missing(gate, found):
        if word in required:
            reason = f"the mission requires `{word}`, and {why}"
            return StepResult(Failure("evidence_missing", reason, f"{reason}\n\n{advice}", word))
    return StepResult()


async def _find(context: JobContext, submission: Submission, *, confirm: bool) -> EvidenceFound:
    """Try one check after another. Each may cost a run, and the first that shows it is enough."""
    gate = submission.gate
    change = await as_strict_change(context.store, context.base, gate.commit, gate.tests)
    fail_to_pass, flaky = [], []
    for bound, ended in zip(gate.checks, submission.checks, strict=True):
        if ended.flaky:
            flaky.append(ended.name)
            continue
        shown = await shown_by(context.checker, bound, change, confirm=confirm)
        if shown.is_flaky:
            flaky.append(ended.name)
        if shown.is_shown:
            tests = () if bound.check.holdout else tuple(sorted(shown.tests)[:_MOST_TESTS_NAMED])
            fail_to_pass.append(FailToPass(check=ended.name, tests=tests, count=len(shown.tests)))
            break
    return EvidenceFound(
        task=gate.task, commit=gate.commit, fail_to_pass=tuple(fail_to_pass), flaky=tuple(flaky)
    )


def _missing(gate: GateInput, found: EvidenceFound) -> Iterator[tuple[str, str, str]]:
    """Yield each word that the checks have not earned, with why not and what a worker can do."""
    if not gate.checks:
        yield "checked", "the delivered tasks have no check", ""
    if not any(bound.check.holdout for bound in gate.checks):
        yield "holdout", "the delivered tasks have no held-out check", ""
    if not found.fail_to_pass:
        flaky = f" (a flaky check counts for nothing: {listing(found.flaky)})"
        yield "fail_to_pass", _NO_FAIL_TO_PASS + (flaky if found.flaky else ""), _ADVICE


STEP = GateStep(name="evidence", run=_run)
