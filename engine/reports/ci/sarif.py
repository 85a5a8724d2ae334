"""`findings.sarif`: the judges' findings and the waivers, for code scanning and editors."""

import json
import posixpath
from typing import Any
from urllib.parse import quote

from engine.journal.state import RunState
from engine.reports.evidence import grounds_of
from engine.reports.findings import JudgeFinding, standing_findings
from engine.reports.history import History
from engine.reports.waivers import ReportedWaiver, standing_waivers
from engine.text import printable

_MOST_RESULTS = 5000  # what GitHub shows of one upload
_RULES = {
    "blocker": ("error", "A judge found a fault that fails the change."),
    "major": ("warning", "A judge found a serious fault."),
    "minor": ("note", "A judge found a small fault."),
    "waiver": ("note", "A check passes only because the change alters it."),
}
_WAIVER_LEVELS = {"refused": "error", "granted": "note"}  # any other is a warning


def sarif_json(history: History) -> str:
    state, (status, _) = history.state, history.standing
    # GitHub refuses a result without a place, so those are put on the mission file.
    mission = state.started.launch.mission.removeprefix(f"{state.started.repo}/")
    mission = posixpath.basename(mission) if mission.startswith("/") else mission
    rules = [
        {"id": name, "shortDescription": {"text": about}, "defaultConfiguration": {"level": level}}
        for name, (level, about) in _RULES.items()
    ]
    results = [_result(each, mission) for each in standing_findings(state)]
    results += [_waiver_result(each, mission) for each in standing_waivers(state)]
    run = {
        "tool": {"driver": {"name": "engine", "rules": rules}},
        "invocations": [{"executionSuccessful": status in ("passed", "failed")}],
        "results": results[:_MOST_RESULTS],
        "properties": {"run": state.id, "status": status, **_grounds(state)},
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=1) + "\n"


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
        "properties": {"task": verdict.task, "judge": verdict.judge, "commit": verdict.commit},
    }


def _waiver_result(reported: ReportedWaiver, mission: str) -> dict[str, Any]:
    waiver = reported.waiver
    return {
        "ruleId": "waiver",
        "level": _WAIVER_LEVELS.get(reported.status, "warning"),
        "message": {"text": _literal(reported.account)},
        "locations": [_location(next(iter(waiver.files), mission), 1)],
        "properties": {"task": reported.task, "granted": reported.status == "granted"},
    }


def _location(path: str, line: int) -> dict[str, Any]:
    uri = quote(path, errors="replace")
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}


def _literal(message: str) -> str:
    """Even in plain text, SARIF reads {0} as a placeholder and [text](target) as a link."""
    return printable(message[:4000]).replace("{", "{{").replace("}", "}}").replace("](", "] (")
