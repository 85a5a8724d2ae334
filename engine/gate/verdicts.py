"""The form of a verdict."""

from collections.abc import Iterator, Sequence
from operator import itemgetter
from typing import Any

import attrs

from engine.gate.criteria import Criterion
from engine.gate.repros import LONGEST_REPRO
from engine.journal.events import CriterionRuling, Finding, Waiver, WaiverRuling
from engine.text import listing
from workers import Answer

_SEVERITIES = ("blocker", "major", "minor")
_TEXT = {"type": "string"}


def _object(properties: dict[str, Any], *required: str) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required)}


def _rulings(description: str, reason: str, decision: str) -> dict[str, Any]:
    """The reason comes first, so that a model writes it before it decides."""
    properties = {"id": _TEXT, reason: _TEXT, decision: {"type": "boolean"}}
    return {"type": "array", "description": description, "items": _object(properties, *properties)}


_FINDING = {
    "severity": {"type": "string", "enum": list(_SEVERITIES)},
    "file": _TEXT,
    "line": {"type": "integer"},
    "message": _TEXT,
}
_REPRO = _TEXT | {"description": "A shell command that exits non-zero until it is mended."}
_WAIVERS = _rulings("A ruling on each waiver. One that is left out is refused.", "why", "granted")
_CRITERIA = _rulings("A ruling on each criterion.", "evidence", "met")


@attrs.frozen
class Question:
    """What a judge must rule on, beside the change as a whole."""

    waivers: Sequence[Waiver] = ()
    criteria: Sequence[Criterion] = ()

    def answer(self, *, has_tools: bool) -> Answer:
        """A judge with no tools could not try a repro, so it is not asked for one."""
        finding = (_FINDING | {"repro": _REPRO}) if has_tools else _FINDING
        properties: dict[str, Any] = {}
        if self.waivers:
            properties["waivers"] = _WAIVERS
        if self.criteria:
            properties["criteria"] = _CRITERIA
        properties |= {
            "verdict": {"type": "string", "enum": ["pass", "fail"]},
            "summary": {"type": "string", "description": "Why, in a few sentences."},
            "findings": {"type": "array", "items": _object(finding, "severity", "message")},
        }
        schema = _object(properties, "verdict", "summary")
        return Answer("verdict", "Your judgement of the change.", schema, self.fault_in)

    def fault_in(self, answer: Any) -> str | None:
        return next(self._faults(answer), None)

    def read(self, answer: dict[str, Any]) -> dict[str, Any]:
        """Return a valid answer's fields, for its event.

        A pass is a fail if it has a blocker, an unmet criterion, or a waiver that is not granted.
        """
        findings = tuple(map(_finding, answer.get("findings") or ()))
        waivers = tuple(_on_waiver(each, answer.get("waivers") or ()) for each in self.waivers)
        ruled = (_on_criterion(each, answer.get("criteria") or ()) for each in self.criteria)
        criteria = tuple(filter(None, ruled))
        is_blocked = any(finding.severity == "blocker" for finding in findings)
        is_refused = any(not ruling.granted for ruling in waivers)
        is_unmet = any(not ruling.met for ruling in criteria)
        return {
            "verdict": "fail" if is_blocked or is_refused or is_unmet else answer["verdict"],
            "summary": answer["summary"],
            "findings": findings,
            "waivers": waivers,
            "criteria": criteria,
        }

    def _faults(self, answer: Any) -> Iterator[str]:
        """Each test may rest on those before it, so only the first fault is to be taken."""
        if answer.get("verdict") not in ("pass", "fail"):
            yield '`verdict` must be "pass" or "fail"'
        if not isinstance(answer.get("summary"), str):
            yield "`summary` must be text"
        yield from _faults_in_findings(answer.get("findings"))
        if self.waivers:
            yield from _faults_in_rulings(answer, "waivers", "why", "granted")
        if self.criteria:
            yield from _faults_in_rulings(answer, "criteria", "evidence", "met")
        fields = self.read(answer)
        ruled = {ruling.id for ruling in fields["criteria"]}
        left_out = [criterion.id for criterion in self.criteria if criterion.id not in ruled]
        if left_out and fields["verdict"] == "pass":
            yield f"a pass must rule on every criterion, and `criteria` lacks {listing(left_out)}"


def _faults_in_findings(findings: object) -> Iterator[str]:
    if not isinstance(findings, list | None):
        yield "`findings` must be a list"
        return
    for finding in findings or ():
        if not isinstance(finding, dict) or finding.get("severity") not in _SEVERITIES:
            yield 'each finding needs a `severity`: "blocker", "major" or "minor"'
        if not isinstance(finding.get("message"), str):
            yield "each finding needs a `message`"
        if not isinstance(finding.get("file"), str | None):
            yield "a finding's `file` must be text"
        if type(finding.get("line")) not in (int, type(None)):
            yield "a finding's `line` must be a whole number"


def _faults_in_rulings(answer: Any, key: str, reason: str, decision: str) -> Iterator[str]:
    if not isinstance(answer.get(key), list | None):
        yield f"`{key}` must be a list"
    for ruling in answer.get(key) or ():
        if not isinstance(ruling, dict) or not isinstance(ruling.get("id"), str):
            yield f"each ruling in `{key}` needs an `id`"
        if not isinstance(ruling.get(decision), bool):
            yield f"a ruling's `{decision}` must be true or false"
        if not isinstance(ruling.get(reason), str | None):
            yield f"a ruling's `{reason}` must be text"


def _finding(given: dict[str, Any]) -> Finding:
    return Finding(
        severity=given["severity"],
        message=given["message"],
        file=given.get("file"),
        line=given.get("line"),
        repro=_as_command(given.get("repro")),
    )


def _as_command(repro: object) -> str | None:
    """A repro decides nothing, so one that no shell could be given does not spoil its verdict."""
    if not isinstance(repro, str) or "\0" in repro or len(repro) > LONGEST_REPRO:
        return None
    return repro.encode(errors="replace").decode() if repro.strip() else None


def _on_waiver(waiver: Waiver, given: Sequence[dict[str, Any]]) -> WaiverRuling:
    left_out = {"granted": False, "why": "It gave no ruling on this waiver."}
    ruling = _sternest(given, waiver.id, "granted") or left_out
    return WaiverRuling(
        id=waiver.id,
        granted=bool(ruling["granted"]),
        why=str(ruling.get("why") or ""),
        pins=waiver.pins,
    )


def _on_criterion(criterion: Criterion, given: Sequence[dict[str, Any]]) -> CriterionRuling | None:
    ruling = _sternest(given, criterion.id, "met")
    if ruling is None:
        return None
    evidence = ruling.get("evidence") or ""
    return CriterionRuling(
        id=criterion.id, text=criterion.text, met=ruling["met"], evidence=evidence
    )


def _sternest(given: Sequence[dict[str, Any]], name: str, decision: str) -> dict[str, Any] | None:
    """Return the ruling with this id. Of two, a no counts."""
    rulings = [ruling for ruling in given if ruling["id"] == name]
    return min(rulings, key=itemgetter(decision), default=None)
