"""The judges' steps: the validators side by side, and then the confirmer, blind to them."""

from collections.abc import Sequence

from engine.agents.roles import ResolvedRole
from engine.gate.context import JobContext
from engine.gate.findings import describe
from engine.gate.judge import ask_judge
from engine.gate.repros import run_repros
from engine.gate.step import GateStep, StepResult
from engine.gate.submission import Submission
from engine.journal.events import Verdict, Waiver
from engine.journal.failures import Code, Failure
from engine.journal.findings import with_repros
from engine.journal.grants import ruling_in
from engine.text import Mask, one_line
from engine.waivers.showing import title_of
from sandbox import open_nursery

_MOST_REFUSALS = 20
_AFTER_A_REFUSAL = "Put those back as they were, and make the checks pass with them."


async def _run_validators(context: JobContext, submission: Submission) -> StepResult:
    answers = await _ask_all(context, context.roles.validators, submission)
    mask = context.gateway.mask
    refusal = refusal_in(answers, submission.waivers_for_judges, mask)
    return StepResult(refusal or failure_in(answers, "validator_failed", "failed it", mask))


async def _run_confirmer(context: JobContext, submission: Submission) -> StepResult:
    assert context.roles.confirmer is not None
    answers = await _ask_all(context, [context.roles.confirmer], submission)
    did = "overruled the pass" if context.roles.validators else "failed it"
    mask = context.gateway.mask
    refusal = refusal_in(answers, submission.waivers_for_judges, mask)
    return StepResult(refusal or failure_in(answers, "confirmer_failed", did, mask))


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
    return await _with_repros_run(context, submission, [answers[judge.name] for judge in judges])


async def _with_repros_run(
    context: JobContext, submission: Submission, answers: Sequence[Verdict | Failure]
) -> list[Verdict | Failure]:
    """The verdicts are recorded by now, so a crash in a repro cannot have a fail rolled again."""
    verdicts = [answer for answer in answers if isinstance(answer, Verdict)]
    findings = [finding for verdict in verdicts for finding in verdict.findings]
    repros = await run_repros(context.checker.runner, context.recorder, submission.gate, findings)
    return [with_repros(each, repros) if isinstance(each, Verdict) else each for each in answers]


def failure_in(
    answers: Sequence[Verdict | Failure], code: Code, did: str, mask: Mask
) -> Failure | None:
    """Return what the answers add up to. A fail outweighs a limit, and a limit any other lapse."""
    verdicts = [answer for answer in answers if isinstance(answer, Verdict)]
    if fails := [verdict for verdict in verdicts if verdict.verdict == "fail"]:
        why = next(iter(_unmet(fails[0])), fails[0].summary)
        reason = f"the {fails[0].judge} {did}: {one_line(mask(why), 400)}"
        accounts = [_account_of(verdict) for verdict in fails]
        return Failure(code, reason, "\n\n".join(accounts), "\n".join(accounts))
    lapses = [answer for answer in answers if isinstance(answer, Failure)]
    limits = [lapse for lapse in lapses if lapse.status == "budget"]
    return next(iter(limits or lapses), None)


def refusal_in(
    answers: Sequence[Verdict | Failure], waivers: Sequence[Waiver], mask: Mask
) -> Failure | None:
    """Return a failure if a judge did not grant every waiver, in the text that it has now."""
    verdicts = [answer for answer in answers if isinstance(answer, Verdict)]
    refusals = []
    for verdict in verdicts:
        for waiver in waivers:
            ruling = ruling_in(verdict, waiver)
            if not ruling.granted:
                why = one_line(mask(ruling.why), 400)
                refusals.append(
                    f"the {verdict.judge} refused a waiver for {title_of(waiver)}: {why}"
                )
    if not refusals:
        return None
    accounts = [_account_of(verdict) for verdict in verdicts if verdict.verdict == "fail"]
    feedback = "\n\n".join([*refusals[:_MOST_REFUSALS], _AFTER_A_REFUSAL, *accounts])
    return Failure("waiver_refused", refusals[0], feedback, "\n".join(refusals))


def _account_of(fail: Verdict) -> str:
    heading = f"The {fail.judge} failed the change: {fail.summary}"
    return "\n- ".join([heading, *_unmet(fail), *map(describe, fail.findings)])


def _unmet(verdict: Verdict) -> list[str]:
    unmet = (ruling for ruling in verdict.criteria if not ruling.met)
    return [f"{each.id} is not met ({each.text}) {each.evidence}".strip() for each in unmet]


VALIDATORS = GateStep(
    name="validators", run=_run_validators, applies=lambda mission, roles: bool(roles.validators)
)
CONFIRMER = GateStep(
    name="confirmer", run=_run_confirmer, applies=lambda mission, roles: bool(roles.confirmer)
)
