"""`junit.xml`: a test case for each task. It is never green for a run that did not pass."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from engine.journal.state import Evidence
from engine.reports.criteria import criteria_in
from engine.reports.evidence import FLAKY, grounds_of
from engine.reports.history import History
from engine.reports.standing_gates import standing_final_gate
from engine.reports.steps import has_nothing_to_say, notes_of
from engine.reports.waivers import ReportedWaiver, reported_at
from engine.text import one_line, printable

WHOLE_RUN = "(the whole run)"
_LONGEST_DETAIL = 20_000
_TAGS = {"failed": "failure", "skipped": "skipped"}  # what was not judged is an error


def junit_xml(history: History) -> str:
    state = history.state
    status, reason = history.standing
    cases = [*_task_cases(history), *_whole_run_case(history)]
    totals = {
        "failures": _count(cases, "failure"),
        "errors": _count(cases, "error"),
        "skipped": _count(cases, "skipped"),
        "name": "engine",
        "tests": str(len(cases)),
        "time": f"{state.elapsed:.3f}",
    }
    began = datetime.fromtimestamp(state.began, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    root = Element("testsuites", {k: v for k, v in totals.items() if k != "skipped"})
    suite = SubElement(root, "testsuite", totals, timestamp=began)
    properties = SubElement(suite, "properties")
    SubElement(properties, "property", name="run", value=state.id)
    SubElement(properties, "property", name="status", value=status)
    if reason:
        SubElement(properties, "property", name="reason", value=one_line(reason, 1000))
    for ground in grounds_of(state):
        SubElement(properties, "property", name=f"{ground.label} {ground.word}", value=ground.text)
    suite.extend(cases)
    if whole_change := standing_final_gate(state):
        _add_steps(suite, whole_change, reported_at(state, whole_change, None))
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _task_cases(history: History) -> Iterator[Element]:
    seconds: dict[str | None, float] = defaultdict(float)
    for span in history.spans:
        seconds[span.task] += history.length_of(span)
    for task in history.state.tasks.values():
        case = _case(task.id, task.status, task.reason, task.feedback, seconds[task.id])
        _add_steps(case, task.evidence, reported_at(history.state, task.evidence, task))
        yield case


def _whole_run_case(history: History) -> Iterator[Element]:
    """Yield a case for a run that did not pass, unless a task's case says why."""
    state = history.state
    status, reason = history.standing
    if status == "passed":
        return
    final_gate = None if state.repair else state.final
    refused_whole = final_gate is not None and final_gate.status != "passed"
    explained = any(task.status == status for task in state.tasks.values())
    if refused_whole or not explained:
        feedback = final_gate.feedback if final_gate else ""
        yield _case(WHOLE_RUN, status, reason, feedback, 0)


def _count(cases: list[Element], tag: str) -> str:
    return str(len([case for case in cases if case.find(tag) is not None]))


def _add_steps(parent: Element, evidence: Evidence, waivers: list[ReportedWaiver]) -> None:
    """Give a case, or the suite, a line of output for each thing that its gate found."""
    lines = []
    for step in evidence.steps.values():
        why = f": {step.reason}" if step.reason else ""
        if not has_nothing_to_say(step):
            lines.append(one_line(f"step {step.step} {step.status}{why}", 1000))
    flaky = (check.name for check in evidence.checks.values() if check.flaky)
    lines += [f"check {one_line(name)} is flaky: {FLAKY}" for name in flaky]
    lines += [one_line(each.account, 1000) for each in criteria_in(evidence.verdicts.values())]
    lines += [one_line(each.account, 1000) for each in waivers]
    lines += [one_line(f"note: {note}", 1000) for note in notes_of(evidence)]
    if lines:
        SubElement(parent, "system-out").text = printable("\n".join(lines))


def _case(name: str, status: str, reason: str, feedback: str, seconds: float) -> Element:
    case = Element("testcase", classname="engine", name=printable(name), time=f"{seconds:.3f}")
    if status != "passed":
        message = one_line(reason, 1000) or status
        fault = SubElement(case, _TAGS.get(status, "error"), message=message)
        if status != "skipped":
            fault.set("type", status)
            fault.text = printable(f"{reason}\n\n{feedback}".strip()[:_LONGEST_DETAIL])
    return case
