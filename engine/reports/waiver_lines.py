"""Waivers as lines for a terminal. All but `in_full` stay short, however many there are."""

from collections.abc import Iterator, Sequence

from engine.journal.events import FINAL, Verdict, Waiver, WaiversFound
from engine.journal.state import RunState
from engine.reports.selection import Selection
from engine.reports.styled import Line, Row, Style, Styled, bold, by_status, dim, indented
from engine.reports.waivers import (
    EDIT_HEADING,
    FAILURE_HEADING,
    ReportedWaiver,
    edit_of,
    facts_of,
    heading_of,
    most_doubtful_first,
    reported_at,
    standing_waivers,
    subject_of,
    tally_of,
)
from engine.text import counted, one_line, printable

_MOST_NAMED = 8
_MOST_EXPLAINED = 3
_EDIT_LINES, _FAILURE_LINES = 14, 6
_WIDEST = 200
_EDIT_STYLES: dict[str, Style] = {"-": "red", "+": "green"}


def summary_rows(state: RunState) -> Iterator[Row]:
    """Yield the last screen's rows. The first few that wait for a person are explained."""
    waivers = standing_waivers(state)
    if len(waivers) > 1:
        yield "waivers", [tally_of(waivers)]
    for index, each in enumerate(waivers[:_MOST_NAMED]):
        yield "waiver", _title(each, name_task=state.mode == "multi")
        for ruling in each.rulings:
            yield "", [dim(one_line(ruling, 300))]
        if each.status == "waiting" and index < _MOST_EXPLAINED:
            yield from (("", line) for line in _in_brief(each.waiver))
    if len(waivers) > _MOST_NAMED:
        yield "", [dim(f"and {len(waivers) - _MOST_NAMED} more: engine show --waivers")]


def found_lines(found: WaiversFound, *, explained: bool = False) -> list[Line]:
    """Return the lines for the waivers that a gate has to ask about."""
    asked = most_doubtful_first(waiver for waiver in found.waivers if not waiver.already_granted)
    lines: list[Line] = []
    for waiver in asked[:_MOST_NAMED]:
        label = Styled(f"needs waiver {one_line(waiver.id)}", "yellow")
        lines.append([label, f": {subject_of(waiver)}"])
        if explained:
            lines += [["  ", *line] for line in _whole(waiver)]
    if rest := len(asked[_MOST_NAMED:]):
        lines.append([dim(f"and {counted(rest, 'more waiver')}: engine show --waivers")])
    if earlier := len(found.waivers) - len(asked):
        lines.append([dim(f"{counted(earlier, 'waiver')} granted earlier")])
    return lines


def ruling_lines(verdict: Verdict) -> list[Line]:
    """Return a judge's rulings, with its refusals first."""
    rulings = sorted(verdict.waivers, key=lambda ruling: ruling.granted)
    lines: list[Line] = [
        [
            f"- waiver {one_line(ruling.id)} ",
            by_status("granted" if ruling.granted else "refused"),
            f": {one_line(ruling.why, 400)}" if ruling.why else "",
        ]
        for ruling in rulings[:_MOST_NAMED]
    ]
    if rest := rulings[_MOST_NAMED:]:
        granted = sum(ruling.granted for ruling in rest)
        lines.append([dim(f"- and {counted(len(rest), 'more waiver')}, {granted} granted")])
    return lines


def in_full(state: RunState, selection: Selection) -> list[Line]:
    """Return the lines of `engine show --waivers`: those that stand, or a chosen attempt's."""
    if selection.attempt is None:
        waivers = standing_waivers(state)
    else:
        waivers = [
            reported
            for task in state.tasks.values()
            for each in task.rounds
            if each.attempt == selection.attempt
            for reported in reported_at(state, each.evidence, task)
        ]
    waivers = [each for each in waivers if selection.holds(each.task, selection.attempt)]
    lines: list[Line] = [[bold(heading_of(waivers) if waivers else "No waivers.")]]
    for each in waivers:
        lines += [[], _title(each, name_task=state.mode == "multi")]
        lines += [["  ", ruling] for ruling in each.rulings]
        lines += [["  ", *line] for line in _whole(each.waiver)]
        if each.waiver.names:
            lines.append(["  All its tests:"])
            lines += [["  | ", one_line(name, 1000)] for name in each.waiver.names]
    return lines


def _title(reported: ReportedWaiver, *, name_task: bool) -> Line:
    waiver = reported.waiver
    whose = f" of {one_line(reported.task or FINAL, 60)}" if name_task else ""
    status = by_status(reported.status, reported.standing)
    return [bold(one_line(waiver.id) + whose), " ", status, f": {subject_of(waiver)}"]


def _in_brief(waiver: Waiver) -> Iterator[Line]:
    for fact in facts_of(waiver):
        yield [one_line(fact, 400)]
    edit = [_cut(line) for line in edit_of(waiver, context=2)]
    yield from _edit_lines(edit[:_EDIT_LINES])
    if len(edit) > _EDIT_LINES:
        yield [dim(f"| and {counted(len(edit) - _EDIT_LINES, 'more line')}")]
    yield [f"{FAILURE_HEADING}:"]
    for line in printable(waiver.output).strip().split("\n")[-_FAILURE_LINES:]:
        yield [dim(f"| {_cut(line)}")]


def _whole(waiver: Waiver) -> Iterator[Line]:
    for fact in facts_of(waiver):
        yield [fact]
    yield from _edit_lines(edit_of(waiver))
    yield [f"{FAILURE_HEADING}:"]
    yield from indented(printable(waiver.output), "| ", "dim")


def _cut(line: str) -> str:
    return line if len(line) <= _WIDEST else f"{line[:_WIDEST]}…"


def _edit_lines(edit: Sequence[str]) -> Iterator[Line]:
    if edit:
        yield [f"{EDIT_HEADING}:"]
    for line in edit:
        yield [dim("| "), Styled(line, _EDIT_STYLES.get(line[:1], "dim"))]
