"""`junit.xml`: a test case for each task. It is never green for a run that did not pass."""

from collections import defaultdict
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from engine.reports.history import History
from engine.text import one_line, printable

WHOLE_RUN = "(the whole run)"
_LONGEST_DETAIL = 20_000
_TAGS = {"failed": "failure", "skipped": "skipped"}  # what was not judged is an error


def junit_xml(history: History) -> str:
    state, (status, reason) = history.state, history.standing
    seconds: dict[str | None, float] = defaultdict(float)
    for span in history.spans:
        seconds[span.task] += history.length_of(span)
    cases = [
        _case(task.id, task.status, task.reason, task.feedback, seconds[task.id])
        for task in state.tasks.values()
    ]
    final = None if state.has_repair else state.final
    explained = any(task.status == status for task in state.tasks.values())
    if status != "passed" and (not explained or (final and final.status != "passed")):
        cases.append(_case(WHOLE_RUN, status, reason, final.feedback if final else "", 0))

    totals = {
        name: str(sum(case.find(tag) is not None for case in cases))
        for name, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped"))
    }
    totals |= {"name": "engine", "tests": str(len(cases)), "time": f"{state.elapsed:.3f}"}
    began = datetime.fromtimestamp(state.began, UTC).strftime("%Y-%m-%dT%H:%M:%S")
    root = Element("testsuites", {k: v for k, v in totals.items() if k != "skipped"})
    suite = SubElement(root, "testsuite", totals, timestamp=began)
    properties = SubElement(suite, "properties")
    for name, value in (("run", state.id), ("status", status)):
        SubElement(properties, "property", name=name, value=value)
    suite.extend(cases)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _case(name: str, status: str, reason: str, feedback: str, seconds: float) -> Element:
    case = Element("testcase", classname="engine", name=printable(name), time=f"{seconds:.3f}")
    if status != "passed":
        message = one_line(reason, 1000) or status
        fault = SubElement(case, _TAGS.get(status, "error"), message=message)
        if status != "skipped":
            fault.set("type", status)
            fault.text = printable(f"{reason}\n\n{feedback}".strip()[:_LONGEST_DETAIL])
    return case
