"""The findings that still stand when a run ends, and their places in the repository."""

import posixpath
from collections.abc import Iterator

import attrs

from engine.journal.events import Finding, Verdict
from engine.journal.state import CONFIRMER, Evidence, RunState
from engine.text import one_line

SEVERITIES = ("blocker", "major", "minor")


@attrs.frozen
class JudgeFinding:
    verdict: Verdict
    finding: Finding  # with its place made plain


def standing_findings(state: RunState) -> list[JudgeFinding]:
    """From each task's last judged attempt and the final gate, the gravest first."""
    findings = [
        JudgeFinding(verdict, placed(finding, state))
        for evidence in _last_judged(state)
        for verdict in evidence.verdicts.values()
        for finding in verdict.findings
    ]
    return sorted(findings, key=lambda judged: SEVERITIES.index(judged.finding.severity))


def _last_judged(state: RunState) -> Iterator[Evidence]:
    for task in state.tasks.values():
        judged = [each.evidence for each in task.rounds if each.evidence.verdicts]
        yield from judged[-1:]
    if (whole := final_evidence(state)) is not None:
        yield whole


def final_evidence(state: RunState) -> Evidence | None:
    """Return what the gate of the whole change found, unless a repair has taken its place."""
    if state.final is None:
        return None
    whole, repair = state.whole.get(state.final.commit, Evidence()), state.repair
    # A repair that only waits for a person has this very evidence.
    if repair and (repair.merged or any(each.evidence is whole for each in repair.rounds)):
        return None
    return whole


def placed(finding: Finding, state: RunState) -> Finding:
    """Its file as git names it. A place outside the repository moves into the message."""
    if not finding.file:
        return attrs.evolve(finding, file=None, line=None)
    path = posixpath.normpath(finding.file).removeprefix(f"{state.repo}/")
    if path.startswith("/") or path.split("/")[0] in (".", "..") or one_line(path, 1000) != path:
        message = f"{one_line(finding.file)}: {finding.message}"
        return attrs.evolve(finding, file=None, line=None, message=message)
    line = finding.line if finding.line and 0 < finding.line < 2**31 else None
    return attrs.evolve(finding, file=path, line=line)


def overruling(evidence: Evidence) -> Verdict | None:
    """The confirmer's fail, where validators had passed the change."""
    verdict = evidence.verdicts.get(CONFIRMER)
    return verdict if verdict and verdict.verdict == "fail" and len(evidence.verdicts) > 1 else None
