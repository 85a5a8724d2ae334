"""The findings step: whether what the judges found earlier is still there. It decides nothing."""

from engine.gate.context import JobContext
from engine.gate.repros import run_repros
from engine.gate.step import GateStep, StepResult
from engine.gate.submission import Submission
from engine.journal.findings import earlier_with_repros
from engine.text import counted


async def _run(context: JobContext, submission: Submission) -> StepResult:
    gate = submission.gate
    findings = [earlier.finding for earlier in gate.earlier_findings]
    repros = await run_repros(context.checker.runner, context.recorder, gate, findings)
    submission.earlier_findings.extend(
        earlier_with_repros(earlier, repros) for earlier in gate.earlier_findings
    )
    if not repros:
        return StepResult()
    still_there = [repro for repro, is_reproduced in repros.items() if is_reproduced]
    tried = counted(len(repros), "earlier finding")
    return StepResult(summary=f"{len(still_there)} of {tried} can still be reproduced")


STEP = GateStep(name="findings", run=_run, applies=lambda mission, roles: bool(roles.judges))
