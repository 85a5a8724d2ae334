"""Judges' findings, followed from one attempt to the next."""

from collections.abc import Mapping

import attrs

from engine.journal.events import Finding, Verdict
from engine.journal.state import Evidence, RunState, TaskState


@attrs.frozen(kw_only=True)
class EarlierFinding:
    finding: Finding  # `reproduced` is as of the latest commit that its repro ran on
    judge: str
    attempt: int


def with_repros(verdict: Verdict, repros: Mapping[str, bool]) -> Verdict:
    findings = tuple(_as_of(finding, repros) for finding in verdict.findings)
    return attrs.evolve(verdict, findings=findings)


def earlier_with_repros(earlier: EarlierFinding, repros: Mapping[str, bool]) -> EarlierFinding:
    return attrs.evolve(earlier, finding=_as_of(earlier.finding, repros))


def _as_of(finding: Finding, repros: Mapping[str, bool]) -> Finding:
    if finding.repro is None or finding.repro not in repros:
        return finding
    return attrs.evolve(finding, reproduced=repros[finding.repro])


def earlier_findings(state: RunState, task: TaskState) -> list[EarlierFinding]:
    """Return what the judges found in the task's ended attempts, each finding once."""
    gates = [each.evidence for each in task.rounds if each.ended]
    if task.kind == "repair" and state.final:
        gates.insert(0, state.whole.get(state.final.commit, Evidence()))
    found: dict[tuple[str, str, str | None, str | None], EarlierFinding] = {}
    repros: dict[str, bool] = {}
    for gate in gates:
        repros |= gate.repros
        for verdict in gate.verdicts.values():
            for finding in verdict.findings:
                key = (verdict.judge, finding.message, finding.file, finding.repro)
                earlier = EarlierFinding(
                    finding=finding, judge=verdict.judge, attempt=verdict.attempt
                )
                found.setdefault(key, earlier)
    return [earlier_with_repros(earlier, repros) for earlier in found.values()]
