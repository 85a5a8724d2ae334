"""`findings.sarif`: the judges' findings, for code scanning and editors."""

import json
import posixpath
from typing import Any
from urllib.parse import quote

from engine.reports.findings import JudgeFinding, standing_findings
from engine.reports.history import History
from engine.text import printable

_MOST_RESULTS = 5000  # what GitHub shows of one upload
_RULES = {
    "blocker": ("error", "A judge found a fault that fails the change."),
    "major": ("warning", "A judge found a serious fault."),
    "minor": ("note", "A judge found a small fault."),
}


def sarif_json(history: History) -> str:
    state, (status, _) = history.state, history.standing
    # GitHub refuses a result without a place, so those are put on the mission file.
    mission = state.started.launch.mission.removeprefix(f"{state.started.repo}/")
    mission = posixpath.basename(mission) if mission.startswith("/") else mission
    rules = [
        {"id": name, "shortDescription": {"text": about}, "defaultConfiguration": {"level": level}}
        for name, (level, about) in _RULES.items()
    ]
    run = {
        "tool": {"driver": {"name": "engine", "rules": rules}},
        "invocations": [{"executionSuccessful": status in ("passed", "failed")}],
        "results": [_result(each, mission) for each in standing_findings(state)[:_MOST_RESULTS]],
        "properties": {"run": state.id, "status": status},
    }
    return json.dumps({"version": "2.1.0", "runs": [run]}, indent=1) + "\n"


def _result(judged: JudgeFinding, mission: str) -> dict[str, Any]:
    finding, verdict = judged.finding, judged.verdict
    place = {
        "artifactLocation": {"uri": quote(finding.file or mission, errors="replace")},
        "region": {"startLine": finding.line or 1},
    }
    return {
        "ruleId": finding.severity,
        "level": _RULES[finding.severity][0],
        "message": {"text": _literal(finding.message.strip() or verdict.summary or "No message.")},
        "locations": [{"physicalLocation": place}],
        "properties": {"task": verdict.task, "judge": verdict.judge, "commit": verdict.commit},
    }


def _literal(message: str) -> str:
    """Even in plain text, SARIF reads {0} as a placeholder and [text](target) as a link."""
    return printable(message[:4000]).replace("{", "{{").replace("}", "}}").replace("](", "] (")
