"""`findings.sarif`: the judges' findings and the waivers, for code scanning and editors."""

import hashlib
import json
import posixpath
from collections import Counter
from typing import Any
from urllib.parse import quote

from engine.journal.state import RunState
from engine.reports.evidence import grounds_of
from engine.reports.findings import JudgeFinding, standing_findings
from engine.reports.history import History
from engine.reports.standing_gates import last_whole_gate
from engine.reports.waivers import ReportedWaiver, standing_waivers
from engine.text import printable

_MOST_RESULTS = 5000  # what GitHub shows of one upload
_FINGERPRINT = "primaryLocationLineHash"
_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
_OF_A_FINDING = "A judge may be wrong. Read the finding, and run its repro if it has one."
# Each has its level, what it means, and what to do.
_RULES = {
    "blocker": ("error", "A judge found a fault that fails the change.", _OF_A_FINDING),
    "major": ("warning", "A judge found a serious fault.", _OF_A_FINDING),
    "minor": ("note", "A judge found a small fault.", _OF_A_FINDING),
    "waiver": (
        "note",
        "A check passes only because the change alters it.",
        "Compare the old and the new text with `engine show --waivers`.",
    ),
}
_WAIVER_LEVELS = {"refused": "error", "granted": "note"}  # any other is a warning


def sarif_json(history: History) -> str:
    state, (status, reason) = history.state, history.standing
    # GitHub refuses a result without a place, so those are put on the mission file.
    mission = state.started.launch.mission.removeprefix(f"{state.started.repo}/")
    mission = posixpath.basename(mission) if mission.startswith("/") else mission
    findings = standing_findings(state)
    results = [_result(each, mission) for each in findings]
    results += [_waiver_result(each, mission) for each in standing_waivers(state)]
    _number_repeats(results)
    # A check that fails keeps the judges from running, and their silence then proves nothing.
    gate = last_whole_gate(state)
    is_judged = status == "failed" and gate is not None and bool(gate.verdicts) and bool(findings)
    run = {
        "tool": {"driver": {"name": "engine", "rules": list(map(_rule, _RULES))}},
        "invocations": [_invocation(status == "passed" or is_judged, reason or status)],
        "results": results[:_MOST_RESULTS],
        "properties": {"run": state.id, "status": status, **_grounds(state)},
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _rule(name: str) -> dict[str, Any]:
    level, meaning, advice = _RULES[name]
    return {
        "id": name,
        "shortDescription": {"text": meaning},
        "fullDescription": {"text": f"{meaning} {advice}"},
        "help": {"text": advice},
        "defaultConfiguration": {"level": level},
    }


def _invocation(is_complete: bool, reason: str) -> dict[str, Any]:
    if is_complete:
        return {"executionSuccessful": True}
    message = {"text": _literal(f"The analysis is not complete: {reason}")}
    notice = {"level": "error", "message": message}
    return {"executionSuccessful": False, "toolExecutionNotifications": [notice]}


def _fingerprints(*identity: object) -> dict[str, str]:
    """GitHub tells alerts apart by this, and knows them again in the next upload."""
    return {_FINGERPRINT: hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}


def _number_repeats(results: list[dict[str, Any]]) -> None:
    seen = Counter[str]()
    for prints in (result["partialFingerprints"] for result in results):
        digest = prints[_FINGERPRINT]
        seen[digest] += 1
        prints[_FINGERPRINT] = f"{digest}:{seen[digest]}"


def _grounds(state: RunState) -> dict[str, dict[str, str]]:
    grounds = grounds_of(state)
    return {
        "evidence": {each.word: each.text for each in grounds if each.holds},
        "missing": {each.word: each.text for each in grounds if not each.holds},
    }


def _result(judged: JudgeFinding, mission: str) -> dict[str, Any]:
    finding, verdict = judged.finding, judged.verdict
    message = finding.message.strip() or verdict.summary or "No message."
    return {
        "ruleId": finding.severity,
        "level": _RULES[finding.severity][0],
        "message": {"text": _literal(f"{message}\n{judged.repro_account}".strip())},
        "locations": [_location(finding.file or mission, finding.line or 1)],
        # A judge words a finding anew each time, so its line says more, where it has one.
        "partialFingerprints": _fingerprints(finding.file, finding.line or message),
        "properties": {"task": verdict.task, "judge": verdict.judge, "commit": verdict.commit},
    }


def _waiver_result(reported: ReportedWaiver, mission: str) -> dict[str, Any]:
    waiver = reported.waiver
    return {
        "ruleId": "waiver",
        "level": _WAIVER_LEVELS.get(reported.status, "warning"),
        "message": {"text": _literal(reported.account)},
        "locations": [_location(next(iter(waiver.files), mission), 1)],
        "partialFingerprints": _fingerprints(waiver.check, waiver.name),
        "properties": {"task": reported.task, "granted": reported.status == "granted"},
    }


def _location(path: str, line: int) -> dict[str, Any]:
    uri = quote(path, errors="replace")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}


def _literal(message: str) -> str:
    """Even in plain text, SARIF reads {0} as a placeholder and [text](target) as a link."""
    return printable(message[:4000]).replace("{", "{{").replace("}", "}}").replace("](", "] (")
