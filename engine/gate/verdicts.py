"""The form of a verdict."""

from typing import Any

from engine.journal.events import Finding
from workers import Answer

_SEVERITIES = ("blocker", "major", "minor")

VERDICT_SCHEMA: dict[str, Any] = {
    "type": "object",
    "properties": {
        "verdict": {"type": "string", "enum": ["pass", "fail"]},
        "summary": {"type": "string", "description": "Why, in a few sentences."},
        "findings": {
            "type": "array",
            "items": {
                "type": "object",
                "properties": {
                    "severity": {"type": "string", "enum": list(_SEVERITIES)},
                    "file": {"type": "string"},
                    "line": {"type": "integer"},
                    "message": {"type": "string"},
                },
                "required": ["severity", "message"],
            },
        },
    },
    "required": ["verdict", "summary"],
}


def _fault(value: Any) -> str | None:
    if value.get("verdict") not in ("pass", "fail"):
        return '`verdict` must be "pass" or "fail"'
    if not isinstance(value.get("summary"), str):
        return "`summary` must be text"
    if not isinstance(findings := value.get("findings"), list | None):
        return "`findings` must be a list"
    for finding in findings or ():
        if not isinstance(finding, dict) or finding.get("severity") not in _SEVERITIES:
            return 'each finding needs a `severity`: "blocker", "major" or "minor"'
        if not isinstance(finding.get("message"), str):
            return "each finding needs a `message`"
        if not isinstance(finding.get("file"), str | None):
            return "a finding's `file` must be text"
        if type(finding.get("line")) not in (int, type(None)):
            return "a finding's `line` must be a whole number"
    return None


VERDICT = Answer("verdict", "Your judgement of the change.", VERDICT_SCHEMA, _fault)


def read_verdict(answer: dict[str, Any]) -> dict[str, Any]:
    """The fields of a valid answer, for its event. A pass with a blocker is a fail."""
    findings = tuple(
        Finding(
            severity=f["severity"], message=f["message"], file=f.get("file"), line=f.get("line")
        )
        for f in answer.get("findings") or ()
    )
    blocked = any(finding.severity == "blocker" for finding in findings)
    verdict = "fail" if blocked else answer["verdict"]
    return {"verdict": verdict, "summary": answer["summary"], "findings": findings}


def describe(finding: Finding) -> str:
    return ": ".join(filter(None, (finding.severity, finding.place, finding.message)))
