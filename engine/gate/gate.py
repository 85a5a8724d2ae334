"""The gate: its steps in their order. The first that does not pass decides."""

from engine.agents.roles import ResolvedRoles
from engine.gate.context import JobContext
from engine.gate.input import GateInput
from engine.gate.step import GateStep, StepResult
from engine.gate.steps import checks, evidence, findings, judges, rules, waivers
from engine.gate.submission import read_submission
from engine.journal.events import StepEnded
from engine.journal.failures import Failure
from missions import Mission

# The cheapest come first, so that no judge is paid for a change that a rule refuses.
STEPS = (
    rules.STEP,
    findings.STEP,
    checks.STEP,
    waivers.STEP,
    evidence.STEP,
    judges.VALIDATORS,
    judges.CONFIRMER,
)


def steps_for(mission: Mission, roles: ResolvedRoles) -> list[GateStep]:
    return [step for step in STEPS if step.applies(mission, roles)]


async def run_gate(context: JobContext, gate: GateInput) -> Failure | None:
    """Put a commit through every step, and return why it does not pass, if it does not."""
    for standing in gate.standing:
        if standing.tree == await context.store.tree_of(gate.commit):
            return Failure(standing.code, standing.reason, standing.feedback, standing.reason)
    submission = await read_submission(context.store, context.base, gate)
    for step in steps_for(context.mission, context.roles):
        result = await step.run(context, submission)
        submission.notes.extend(result.notes)
        await context.recorder.record(_event(step, gate, result))
        if result.failure:
            return result.failure
    return None


def _event(step: GateStep, gate: GateInput, result: StepResult) -> StepEnded:
    failure = result.failure
    return StepEnded(
        task=gate.task,
        step=step.name,
        commit=gate.commit,
        status=failure.status if failure else "passed",
        code=failure.code if failure else None,
        reason=failure.reason if failure else result.summary,
        notes=tuple(result.notes),
    )
