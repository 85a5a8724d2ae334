"""Runs the commands that judges give with their findings."""

from collections.abc import Iterable, Mapping

from engine.checks.bound import BoundCheck
from engine.checks.runner import CheckRunner
from engine.gate.input import GateInput
from engine.journal.events import Finding, ReproResult, ReprosEnded
from engine.journal.recorder import Recorder
from missions import Check, Command

LONGEST_REPRO = 20_000
_SECONDS = 120
_MOST_RUN = 40  # for one verdict step, or for an attempt's earlier findings


async def run_repros(
    runner: CheckRunner, recorder: Recorder, gate: GateInput, findings: Iterable[Finding]
) -> Mapping[str, bool]:
    """Run each finding's command in a clean checkout. Return and record which show their fault."""
    commands = list(dict.fromkeys(finding.repro for finding in findings if finding.repro))
    results = []
    for command in commands[-_MOST_RUN:]:
        check = Check(run=Command(command), name="repro", timeout=_SECONDS)
        run = await runner.run(BoundCheck(check, gate.setup), gate.commit)
        if run.exit_code is not None:  # or the checkout could not be set up
            results.append(ReproResult(repro=command, reproduced=run.exit_code != 0))
    if results:
        await recorder.record(
            ReprosEnded(task=gate.task, commit=gate.commit, results=tuple(results))
        )
    return {result.repro: result.reproduced for result in results}
