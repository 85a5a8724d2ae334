"""The form of a verdict."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import attrs

from engine.journal.events import Finding, Waiver, WaiverRuling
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

_RULINGS = {
    "type": "array",
    "description": "A ruling on each waiver. One that is left out is refused.",
    "items": {
        "type": "object",
        "properties": {
            "id": {"type": "string"},
            "why": {"type": "string"},
            "granted": {"type": "boolean"},
        },
        "required": ["id", "why", "granted"],
    },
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


def _fault_with_rulings(value: Any) -> str | None:
    if fault := _fault(value):
        return fault
    if not isinstance(rulings := value.get("waivers"), list | None):
        return "`waivers` must be a list"
    for ruling in rulings or ():
        if not isinstance(ruling, dict) or not isinstance(ruling.get("id"), str):
            return "each ruling in `waivers` needs the waiver's `id`"
        if not isinstance(ruling.get("granted"), bool):
            return "a ruling's `granted` must be true or false"
        if not isinstance(ruling.get("why"), str | None):
            return "a ruling's `why` must be text"
    return None


VERDICT = Answer("verdict", "Your judgement of the change.", VERDICT_SCHEMA, _fault)
# A verdict with no rulings is valid all the same: it grants nothing.
VERDICT_WITH_RULINGS = attrs.evolve(
    VERDICT,
    schema=VERDICT_SCHEMA | {"properties": {"waivers": _RULINGS, **VERDICT_SCHEMA["properties"]}},
    validate=_fault_with_rulings,
)


def read_verdict(answer: dict[str, Any], waivers: Sequence[Waiver] = ()) -> dict[str, Any]:
    """Return a valid answer's fields, for its event.

    A pass with a blocker is a fail, and so is one that does not grant each of the `waivers`.
    """
    findings = tuple(
        Finding(
            severity=f["severity"], message=f["message"], file=f.get("file"), line=f.get("line")
        )
        for f in answer.get("findings") or ()
    )
    blocked = any(finding.severity == "blocker" for finding in findings)
    rulings = tuple(_ruling_on(waiver, answer.get("waivers") or ()) for waiver in waivers)
    refused = any(not ruling.granted for ruling in rulings)
    return {
        "verdict": "fail" if blocked or refused else answer["verdict"],
        "summary": answer["summary"],
        "findings": findings,
        "waivers": rulings,
    }


def _ruling_on(waiver: Waiver, given: Sequence[dict[str, Any]]) -> WaiverRuling:
    """Of two rulings on one waiver, a refusal counts."""
    answers = [ruling for ruling in given if ruling["id"] == waiver.id]
    left_out = {"granted": False, "why": "It gave no ruling on this waiver."}
    ruling = min(answers, key=itemgetter("granted"), default=left_out)
    return WaiverRuling(
        id=waiver.id,
        granted=bool(ruling["granted"]),
        why=str(ruling.get("why") or ""),
        pins=waiver.pins,
    )


def describe(finding: Finding) -> str:
    return ": ".join(filter(None, (finding.severity, finding.place, finding.message)))
