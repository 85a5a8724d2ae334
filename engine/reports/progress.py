"""A line of plain text for each event that a person would want to see."""

from typing import Any

from engine.gate.verdicts import describe
from engine.run import events as e
from engine.text import counted, duration, one_line

_STAGES = {
    "base": " on the base",
    "attempt": "",
    "merge": " after the merge",
    "final": " on the whole",
}


def describe_event(event: e.Event) -> list[str]:
    """Each is one line, with nothing in it that a terminal would obey."""
    label = f"{one_line(event.task, 40)}: " if event.task else ""
    return [label + one_line(line, 400) for line in _lines(event)]


def _lines(event: e.Event) -> list[str]:
    match event:
        case e.RunStarted():
            return [f"run {event.run} on {event.base[:8]}, sandbox {event.sandbox}"]
        case e.RunResumed():
            return [f"resumed, sandbox {event.sandbox}"]
        case e.Warned():
            return [f"warning: {event.text}"]
        case e.HostRefused():
            return [f"refused a connection to {event.host}. To allow it: {event.remedy}"]
        case e.TasksAdded() if len(event.tasks) > 1 or event.plan:
            return [f"{counted(len(event.tasks), 'task')} to do"]
        case e.AttemptStarted():
            return [f"attempt {event.attempt}"]
        case e.SessionStarted():
            return [
                f"{event.name} started ({event.backend}{', ' + event.model if event.model else ''})"
            ]
        case e.SessionTool() if event.name not in ("verdict", "plan"):
            return [f"· {event.name} {one_line(_subject(event.arguments), 80)}"]
        case e.SessionReset():
            return [f"trying again in {duration(event.wait)}: {event.reason}"]
        case e.SessionNotice():
            return [event.text]
        case e.SessionEnded() if event.reason:
            return [f"session {event.status}: {event.reason}"]
        case e.RulesEnded():
            return [
                *(f"rule broken: {f}" for f in event.faults),
                *(f"note: {n}" for n in event.notes),
            ]
        case e.CheckEnded():
            status = "passed on a retry, so it is flaky" if event.flaky else event.status
            why = f": {event.reason}" if event.reason else ""
            name = one_line(event.name, 60)
            return [
                f"check `{name}`{_STAGES[event.stage]} {status} ({duration(event.seconds)}){why}"
            ]
        case e.Verdict():
            findings = [f"- {describe(finding)}" for finding in event.findings]
            return [f"{event.judge} says {event.verdict.upper()}: {event.summary}", *findings]
        case e.TaskReturned():
            return [f"back to its worker: {event.reason}"]
        case e.ApprovalRequested():
            return ["waits for approval"]
        case e.Message():
            return [f"{event.kind} {event.text}"]
        case e.TaskEnded():
            return [f"{event.status}: {event.reason}" if event.reason else event.status]
        case e.FinalEnded():
            return [f"the whole change {event.status}{': ' if event.reason else ''}{event.reason}"]
    return []


def _subject(arguments: Any) -> str:
    keys = ("command", "cmd", "path", "file_path", "pattern")
    return next((str(arguments[key]) for key in keys if key in arguments), "")
