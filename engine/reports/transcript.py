"""What each session said and did, with the gate's findings between, task by task."""

import json
from collections.abc import Iterable, Iterator
from typing import TypeGuard

import attrs

from engine.journal import events as e
from engine.journal.codec import Record, to_event
from engine.journal.state import PLAN
from engine.reports.evidence_lines import criteria_lines, describe_repro, ran_remark
from engine.reports.findings import with_reproduced
from engine.reports.progress import describe_agent, event_lines
from engine.reports.selection import Selection
from engine.reports.styled import Line, Styled, bold, by_status, dim, indented
from engine.reports.usage import describe_usage
from engine.reports.waiver_lines import found_lines, ruling_lines
from engine.text import as_last_drawn, counted, one_line

_SHORT_VALUE = 100


@attrs.define
class _Block:
    """A session's events, or one event outside any."""

    task: str | None
    attempt: int | None
    events: list[e.Event]


def transcript(records: Iterable[Record], selection: Selection, role: str | None) -> list[Line]:
    """Return the lines of `engine show`. `role` is a role, a judge's name or a session's id."""
    lines: list[Line] = []
    task = None
    for block in _blocks(records):
        first = block.events[0]
        names = (first.role, first.name, first.session) if _opens_a_session(first) else ()
        if not selection.holds(block.task, block.attempt) or (role and role not in names):
            continue
        body = list(
            _session(first, block.events[1:])
            if _opens_a_session(first)
            else _outside_a_session(first)
        )
        if body and block.task != task:
            task = block.task
            lines += [[], [bold(f"== {one_line(task or 'the run')}")]]
        lines += body
    return lines[1:] if lines and not lines[0] else lines


def _opens_a_session(event: e.Event) -> TypeGuard[e.SessionStarted]:
    return isinstance(event, e.SessionStarted)


def _blocks(records: Iterable[Record]) -> list[_Block]:
    """Tasks run side by side, so each one's blocks are drawn together."""
    chapters: list[list[_Block]] = []
    open_chapters: dict[str | None, list[_Block]] = {}
    sessions: dict[str | None, _Block] = {}
    attempts: dict[str | None, int] = {}
    for event in with_reproduced(filter(None, map(to_event, records))):
        if event.session in sessions and not isinstance(event, e.Verdict):
            sessions[event.session].events.append(event)
            continue
        task, attempt = event.task, attempts.get(event.task)
        match event:
            case e.AttemptStarted():
                attempt = attempts[task] = event.attempt
            case e.SessionStarted(role="planner") | e.TasksAdded() if _is_planning(event):
                task = PLAN
            case e.SessionStarted() | e.Verdict():
                attempt = event.attempt
        if task not in open_chapters:
            open_chapters.pop(None, None)  # what the run itself does next comes after this task
            chapters.append(open_chapters.setdefault(task, []))
        block = _Block(task, attempt, [event])
        open_chapters[task].append(block)
        if isinstance(event, e.SessionStarted):
            sessions[event.session] = block
    return [block for chapter in chapters for block in chapter]


def _is_planning(event: e.Event) -> bool:
    return not isinstance(event, e.TasksAdded) or event.plan is not None


def _outside_a_session(event: e.Event) -> Iterator[Line]:
    match event:
        case e.AttemptStarted():
            yield []
            yield [bold(f"-- attempt {event.attempt}")]
        case e.Verdict():
            yield from _verdict(event)
        case e.TasksAdded() if event.plan is not None:
            yield from event_lines(event)
            for task in event.plan:
                yield ["  ", bold(one_line(str(task["id"])))]
                yield from _fields({k: v for k, v in task.items() if k != "id"})
        case e.WaiversFound():
            yield from found_lines(event, explained=True)
        case e.CheckEnded() if event.output:
            yield from event_lines(event)
            yield from indented(as_last_drawn(event.output), "  | ", "dim")
        case _:
            yield from event_lines(event)


def _verdict(verdict: e.Verdict) -> Iterator[Line]:
    word = by_status(verdict.verdict, verdict.verdict.upper())
    yield [bold(one_line(verdict.judge)), " says ", word, *ran_remark(verdict)]
    yield from indented(verdict.summary, "  ")
    rulings = [*criteria_lines(verdict, in_full=True), *ruling_lines(verdict)]
    yield from (["  ", *line] for line in rulings)
    for finding in verdict.findings:
        yield ["  - ", by_status(finding.severity), " ", one_line(finding.place)]
        yield from indented(finding.message, "    ")
        if finding.repro:
            yield from indented(describe_repro(finding), "    ", "dim")


def _session(started: e.SessionStarted, events: list[e.Event]) -> Iterator[Line]:
    yield [bold(one_line(started.name)), dim(f"  {describe_agent(started)}  {started.session}")]
    text, reasoning = "", False
    for event in (*events, None):
        if isinstance(event, e.SessionText) and event.reasoning == reasoning:
            text += event.text
            continue
        if text.strip():
            yield from indented(text, "  ", "dim" if reasoning else "")
        text = ""
        match event:
            case e.SessionText():
                text, reasoning = event.text, event.reasoning
            case e.SessionTool():
                yield from _call(event)
            case e.SessionToolResult() if event.output.strip():
                yield from indented(event.output, "    | ", "red" if event.failed else "dim")
            case e.SessionEnded():
                why = f": {one_line(event.reason, 2000)}" if event.reason else ""
                spent = f" ({counted(event.turns, 'turn')}, {describe_usage(event.usage)})"
                yield ["  ", by_status(event.status), why, dim(spent)]
            case e.Event():
                yield from (["  ", *line] for line in event_lines(event))


def _call(call: e.SessionTool) -> Iterator[Line]:
    name = Styled(f"  > {one_line(call.name)}", "cyan")
    rest = dict(call.arguments)
    first = next(iter(rest), "")
    value = rest.get(first)
    fits_beside_name = isinstance(value, str) and len(value) < _SHORT_VALUE and "\n" not in value
    if fits_beside_name:
        yield [name, " ", rest.pop(first)]
    else:
        yield [name]
    if call.name not in ("verdict", "plan"):  # a valid one follows the session
        yield from _fields(rest)


def _fields(values: dict[str, object]) -> Iterator[Line]:
    for key, value in values.items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        label = dim(f"    {one_line(key)}:")
        if "\n" in text.strip():
            yield [label]
            yield from indented(text, "      ")
        else:
            yield [label, " ", text.rstrip()]
