"""Runs the commands that judges give with their findings, and words findings for their readers."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import attrs

from engine import runners
from engine.checks.bound import BoundCheck
from engine.checks.runner import CheckRunner
from engine.gate.input import GateInput
from engine.journal.events import Finding, ReproResult, ReprosEnded
from engine.journal.findings import EarlierFinding
from engine.journal.recorder import Recorder
from missions import Check, Command

LONGEST_REPRO = 20_000
_SECONDS = 120
_MOST_RUN = 40  # for one verdict step, or for an attempt's earlier findings
_ROOM = 40_000  # characters, for all the earlier findings of a prompt
_LEAST_ROOM = 300
_TRIED = {True: "Its repro fails, so it is reproduced:", False: "Its repro passes:", None: "Repro:"}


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


def describe(finding: Finding) -> str:
    line = ": ".join(filter(None, (finding.severity, finding.place, finding.message)))
    return f"{line}\n  {_TRIED[finding.reproduced]} {finding.repro}" if finding.repro else line


def for_a_prompt(findings: Sequence[EarlierFinding]) -> str:
    limit = max(_LEAST_ROOM, _ROOM // (len(findings) or 1))
    return "\n".join(
        runners.clip(f"- Attempt {each.attempt}, the {each.judge}: {describe(each.finding)}", limit)
        for each in findings
    )


def for_a_program(earlier: EarlierFinding) -> dict[str, Any]:
    fields = attrs.asdict(earlier.finding, filter=lambda _, value: value is not None)
    return fields | {"judge": earlier.judge, "attempt": earlier.attempt}
