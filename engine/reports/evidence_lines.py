"""Evidence, criteria and findings as lines for a terminal. They stay short, however many."""

from collections.abc import Iterable, Iterator, Sequence

from engine.journal.events import EvidenceFound, Finding, ReprosEnded, Verdict
from engine.journal.state import RunState
from engine.reports.criteria import criteria_in, evidence_of, standing_of
from engine.reports.evidence import FLAKY, describe_fail_to_pass, grounds_of, what_it_ran
from engine.reports.findings import (
    JudgeFinding,
    mended_findings,
    repro_standing,
    standing_findings,
)
from engine.reports.styled import Line, Row, Styled, bold, by_status, dim
from engine.text import one_line

_MOST_CRITERIA = 8
_MOST_FINDINGS = 5
_LONGEST = 400


def ground_rows(state: RunState) -> Iterator[Row]:
    """Yield the last screen's rows of what a pass rests on, and of what it lacks."""
    previous = ""
    for ground in grounds_of(state):
        word = Styled(ground.word, "green" if ground.holds else "yellow")
        yield "" if ground.label == previous else ground.label, [word, f": {ground.text}"]
        previous = ground.label


def criteria_rows(verdicts: Iterable[Verdict]) -> Iterator[Row]:
    criteria = criteria_in(verdicts)
    for each in criteria[:_MOST_CRITERIA]:
        status, text = by_status(standing_of(each.is_met)), one_line(each.text, _LONGEST)
        yield "criterion", [bold(one_line(each.id)), " ", status, f": {text}"]
        for sentence in each.sentences:
            yield "", [dim(sentence)]
    yield from _the_rest(criteria, _MOST_CRITERIA)


def finding_rows(state: RunState) -> Iterator[Row]:
    """Yield the last screen's rows of the findings that are open, and of those that were mended."""
    for label, findings in (("open", standing_findings(state)), ("mended", mended_findings(state))):
        for judged in findings[:_MOST_FINDINGS]:
            yield label, [*describe_finding(judged.finding), dim(f" ({_source(judged, state)})")]
            if judged.finding.repro:
                yield "", [dim(one_line(judged.repro_account, _LONGEST))]
        yield from _the_rest(findings, _MOST_FINDINGS)


def describe_finding(finding: Finding) -> Line:
    parts = (one_line(text, _LONGEST) for text in (finding.place, finding.message) if text)
    return [by_status(finding.severity), *(f": {part}" for part in parts)]


def describe_repro(finding: Finding) -> str:
    return f"{repro_standing(finding)}: {finding.repro}"


def ran_remark(verdict: Verdict) -> Line:
    ran = what_it_ran(verdict)
    return [Styled(f" ({ran})", "dim" if verdict.ran else "yellow")] if ran else []


def criteria_lines(verdict: Verdict, *, in_full: bool = False) -> list[Line]:
    """Return one judge's rulings, with the unmet first."""
    rulings = sorted(verdict.criteria, key=lambda ruling: ruling.met)
    shown = rulings if in_full else rulings[:_MOST_CRITERIA]
    lines: list[Line] = []
    for ruling in shown:
        text = f" ({one_line(ruling.text, _LONGEST)})" if in_full else ""
        status = by_status(standing_of(ruling.met))
        lines.append([f"- {one_line(ruling.id)}{text} ", status, evidence_of(ruling)])
    return lines + [["- ", *line] for _, line in _the_rest(rulings, len(shown))]


def evidence_lines(found: EvidenceFound) -> list[Line]:
    lines: list[Line] = [[describe_fail_to_pass(each)] for each in found.fail_to_pass]
    flaky = Styled("flaky", "yellow")
    return lines + [
        [f"check `{one_line(name, 60)}` is ", flaky, f": {FLAKY}"] for name in found.flaky
    ]


def repro_lines(ended: ReprosEnded) -> list[Line]:
    fails, passes = Styled("fails, so the finding is reproduced", "red"), "passes"
    return [
        ["repro ", fails if each.reproduced else passes, dim(f": {one_line(each.repro)}")]
        for each in ended.results
    ]


def _source(judged: JudgeFinding, state: RunState) -> str:
    verdict = judged.verdict
    judge = one_line(verdict.judge, 60)
    if verdict.task is None:
        return f"{judge}, on the whole change"
    whose = f" of {one_line(verdict.task, 60)}" if state.mode == "multi" else ""
    return judge if state.is_review else f"{judge}, attempt {verdict.attempt}{whose}"


def _the_rest(items: Sequence[object], shown: int) -> Iterator[Row]:
    if len(items) > shown:
        yield "", [dim(f"and {len(items) - shown} more: engine show")]
