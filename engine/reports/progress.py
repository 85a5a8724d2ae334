"""A line for each event that a person would want to see."""

import shlex
from collections.abc import Iterable, Mapping
from typing import Any

from engine.journal import events as e
from engine.reports.evidence import FLAKY
from engine.reports.evidence_lines import (
    criteria_lines,
    describe_finding,
    evidence_lines,
    ran_remark,
    repro_lines,
)
from engine.reports.steps import DETAILED_STEPS, has_nothing_to_say
from engine.reports.styled import Line, Styled, bold, by_status, dim
from engine.reports.waiver_lines import found_lines, ruling_lines
from engine.text import counted, duration, listing, one_line

STAGES = {
    "base": " on the base",
    "attempt": "",
    "merge": " after the merge",
    "final": " on the whole change",
}
_LONGEST = 400
_LONG_CHECK = 5  # seconds
_TOOL_ERROR = "Error: "  # a tool could not do its job, unlike a command that ran and failed
_SUBJECT_KEYS = ("command", "cmd", "path", "file_path", "pattern")


def describe_event(event: e.Event) -> list[Line]:
    label: Line = [bold(one_line(event.task, 40)), ": "] if event.task else []
    return [label + line for line in event_lines(event)]


def event_lines(event: e.Event) -> list[Line]:
    """Return an event's lines without its task's name. Most events have one line, or none."""
    match event:
        case e.RunStarted():
            revises = f", revising {event.parent.run}" if event.parent else ""
            return [[dim(f"run {event.run} on {event.base[:8]}{revises}, sandbox {event.sandbox}")]]
        case e.RunResumed():
            return [[dim(f"resumed, sandbox {event.sandbox}")]]
        case e.Warned():
            return [[Styled("warning", "yellow"), _because(event.text)]]
        case e.HostRefused():
            text = f" a connection to {_short(event.host)}. To allow it: {_short(event.remedy)}"
            return [[Styled("refused", "yellow"), text]]
        case e.SetupStarted():
            return [[dim(f"{event.step} on {event.commit[:8]}: {_short(event.command)}")]]
        case e.CheckProgress():
            return [[dim(f"`{one_line(event.name, 60)}` {describe_progress(event)}")]]
        case e.TasksAdded() if len(event.tasks) > 1 or event.plan:
            return [[f"{counted(len(event.tasks), 'task')} in all"]]
        case e.AttemptStarted(inherited=True):
            return [["starts from earlier work"]]
        case e.AttemptStarted():
            return [[f"attempt {event.attempt}"]]
        case e.AttemptSaved() if event.unresolved:
            return [["has conflicts to resolve", _because(listing(event.unresolved))]]
        case e.SessionStarted():
            return [[_short(event.name), " started ", dim(f"({describe_agent(event)})")]]
        case e.SessionTool() if event.name not in ("verdict", "plan"):
            return [[dim(f"· {describe_call(event.name, event.arguments)}")]]
        case e.SessionToolResult(failed=True) if event.output.startswith(_TOOL_ERROR):
            why = one_line(event.output.removeprefix(_TOOL_ERROR))
            return [[dim(f"· {one_line(event.name, 60)} "), by_status("failed"), dim(f": {why}")]]
        case e.SessionReset():
            return [[f"trying again in {duration(event.wait)}", _because(event.reason)]]
        case e.SessionNotice():
            return [[_short(event.text)]]
        case e.SessionEnded() if event.reason:
            return [["session ", by_status(event.status), _because(event.reason)]]
        case e.StepEnded() if event.step in DETAILED_STEPS:
            return _notes(event.notes)
        case e.StepEnded() if not has_nothing_to_say(event):
            return [["step ", *describe_step(event)], *_notes(event.notes)]
        case e.RulesEnded():
            faults: list[Line] = [[Styled("rule broken", "red"), _because(f)] for f in event.faults]
            return faults + _notes(event.notes)
        case e.CheckEnded():
            return [["check ", *describe_check(event)]]
        case e.WaiversFound():
            return found_lines(event)
        case e.EvidenceFound():
            return evidence_lines(event)
        case e.ReprosEnded():
            return repro_lines(event)
        case e.Verdict():
            return _verdict_lines(event)
        case e.TaskReturned():
            return [["back to its worker", _because(event.reason)]]
        case e.ApprovalRequested():
            return [[Styled("waits for approval", "yellow")]]
        case e.QuestionAsked():
            hint = f"answer with: engine say DIR {shlex.quote(_short(event.task or ''))} '...'"
            return [[Styled("asks", "yellow"), f": {one_line(event.text, 3000)}"], [dim(hint)]]
        case e.AttemptEnded(start_over=True):
            return [["is stuck, so it starts over without its files"]]
        case e.Message():
            sender = f" from {one_line(event.by, 60)}" if event.by else ""
            return [[Styled(event.kind, "cyan"), sender, _because(event.text)]]
        case e.TaskEnded():
            return [[by_status(event.status), _because(event.reason)]]
        case e.FinalEnded():
            return [["the whole change ", by_status(event.status), _because(event.reason)]]
    return []


def _verdict_lines(verdict: e.Verdict) -> list[Line]:
    word = by_status(verdict.verdict, verdict.verdict.upper())
    said: Line = [f"{_short(verdict.judge)} says ", word, _because(verdict.summary)]
    findings: list[Line] = [["- ", *describe_finding(each)] for each in verdict.findings]
    return [said + ran_remark(verdict), *criteria_lines(verdict), *ruling_lines(verdict), *findings]


def describe_agent(session: e.SessionStarted) -> str:
    return _short(", ".join(filter(None, (session.backend, session.model))))


def describe_call(name: str, arguments: Mapping[str, Any]) -> str:
    subject = next((str(arguments[key]) for key in _SUBJECT_KEYS if key in arguments), "")
    return one_line(f"{name} {subject}", 100)


def describe_step(step: e.StepEnded) -> Line:
    return [f"`{one_line(step.step, 60)}` ", by_status(step.status), _because(step.reason)]


def describe_progress(event: e.CheckProgress) -> str:
    why = ", in a further run that compares the change with the base" if event.compares else ""
    said = f"has run for {duration(event.seconds)}{time_on_base(event.seconds_on_base)}{why}"
    return said + _because(event.line)


def time_on_base(seconds: float | None) -> str:
    return f" ({duration(seconds)} on the base)" if seconds and seconds >= _LONG_CHECK else ""


def describe_check(check: e.CheckEnded) -> Line:
    stage = STAGES[check.stage]
    status: Line = [by_status(check.status), stage]
    if check.flaky:
        status = [Styled(f"{check.status}{stage}, but is flaky: {FLAKY}", "yellow")]
    elif check.stage == "base":
        status = [check.status, stage]  # a failure there is often the point of the mission
    tests = [counted(sum(check.tests.values()), "test")] if check.tests else []
    time = "in an earlier run" if check.cached else duration(check.seconds)
    figures = dim(f" ({', '.join([*tests, time])})")
    return [f"`{one_line(check.name, 60)}` ", *status, figures, _because(check.reason)]


def _notes(notes: Iterable[str]) -> list[Line]:
    return [[Styled("note", "yellow"), _because(note)] for note in notes]


def _short(text: str) -> str:
    return one_line(text, _LONGEST)


def _because(text: str) -> str:
    return f": {_short(text)}" if text else ""
