"""The judges' steps: the validators side by side, and then the confirmer, blind to them."""

from collections.abc import Sequence

from engine.agents.roles import ResolvedRole
from engine.gate.context import JobContext
from engine.gate.judge import ask_judge
from engine.gate.step import GateStep, StepResult
from engine.gate.submission import Submission
from engine.gate.verdicts import describe
from engine.journal.events import Verdict
from engine.journal.failures import Code, Failure
from engine.text import Mask, one_line
from sandbox import open_nursery


async def _run_validators(context: JobContext, submission: Submission) -> StepResult:
    answers = await _ask_all(context, context.roles.validators, submission)
    return StepResult(failure_in(answers, "validator_failed", "failed it", context.gateway.mask))


async def _run_confirmer(context: JobContext, submission: Submission) -> StepResult:
    assert context.roles.confirmer is not None
    answers = await _ask_all(context, [context.roles.confirmer], submission)
    did = "overruled the pass" if context.roles.validators else "failed it"
    return StepResult(failure_in(answers, "confirmer_failed", did, context.gateway.mask))


async def _ask_all(
    context: JobContext, judges: Sequence[ResolvedRole], submission: Submission
) -> list[Verdict | Failure]:
    """Return each judge's verdict, or why it has none. A verdict is never asked for twice."""
    answers: dict[str, Verdict | Failure] = dict(submission.gate.verdicts)

    async def ask(judge: ResolvedRole) -> None:
        answers[judge.name] = await ask_judge(context, judge, submission)

    async with open_nursery() as nursery:
        for judge in judges:
            if judge.name not in answers:
                nursery.start_soon(ask, judge)
    return [answers[judge.name] for judge in judges]


def failure_in(
    answers: Sequence[Verdict | Failure], code: Code, did: str, mask: Mask
) -> Failure | None:
    """Return what the answers add up to. A fail outweighs a limit, and a limit any other lapse."""
    verdicts = [answer for answer in answers if isinstance(answer, Verdict)]
    if fails := [verdict for verdict in verdicts if verdict.verdict == "fail"]:
        reason = f"the {fails[0].judge} {did}: {one_line(mask(fails[0].summary), 400)}"
        accounts = [_account_of(verdict) for verdict in fails]
        return Failure(code, reason, "\n\n".join(accounts), "\n".join(accounts))
    lapses = [answer for answer in answers if isinstance(answer, Failure)]
    limits = [lapse for lapse in lapses if lapse.status == "budget"]
    return next(iter(limits or lapses), None)


def _account_of(fail: Verdict) -> str:
    heading = f"The {fail.judge} failed the change: {fail.summary}"
    return "\n- ".join([heading, *map(describe, fail.findings)])


VALIDATORS = GateStep(
    name="validators", run=_run_validators, applies=lambda mission, roles: bool(roles.validators)
)
CONFIRMER = GateStep(
    name="confirmer", run=_run_confirmer, applies=lambda mission, roles: bool(roles.confirmer)
)
