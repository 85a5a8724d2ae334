"""A step of the gate that no report has heard of shows in all of them."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest
from junitparser import JUnitXml
from playwright.sync_api import expect

from engine.gate.gate import STEPS
from engine.journal import events as e
from engine.journal.folder import RunFolder
from engine.reports.ci.junit import junit_xml
from engine.reports.ci.summary import summary_markdown
from engine.reports.final_summary import describe_run
from engine.reports.history import History
from engine.reports.progress import describe_event
from engine.reports.result import result_of
from engine.reports.schemas import event_schema, result_schema
from engine.reports.steps import DETAILED_STEPS
from engine.reports.styled import render
from tests.engine.reports.journals import HOSTILE, Journal
from tests.support.missions import MEND, command, says

RELEASED = Path(__file__).parents[1] / "run/samples/format-1"

# It goes after the checks, and fails a change that adds the file COPIED.
MADE_UP_STEP = """
from engine.gate import gate
from engine.gate.step import GateStep, StepResult
from engine.gate.steps import checks, judges, rules
from engine.journal.failures import Failure

async def run(context, submission):
    if any(change.path == "COPIED" for change in submission.changes):
        return StepResult(Failure("protected_path", "it copies foreign code"))
    return StepResult(summary="all of it is ours")

gate.STEPS = (rules.STEP, checks.STEP, GateStep(name="licence", run=run), judges.VALIDATORS)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("worker", "status", "code", "reason", "later"),
    [
        (MEND, "passed", None, "all of it is ours", ["validators"]),
        (f"{MEND}; touch COPIED", "failed", "protected_path", "it copies foreign code", []),
    ],
    ids=["passed", "failed"],
)
def test_a_new_step_is_in_every_report(project, page, worker, status, code, reason, later):
    project.prelude = MADE_UP_STEP
    ran = project.run(worker, roles={"validator": command(says("pass"))}, limits={"attempts": 1})
    assert (ran.result["status"], ran.task["code"]) == (status, code), ran

    line = f"`licence` {status}: {reason}"
    assert f"main: step {line}" in ran.stderr
    last_screen = project.engine("status", ran.folder).stdout
    assert line in last_screen
    assert line in project.engine("show", ran.folder).stdout

    steps = ran.task["steps"]
    assert [step["name"] for step in steps] == ["rules", "checks", "licence", *later]
    assert steps[2] == {"name": "licence", "status": status, "code": code, "reason": reason}
    jsonschema.validate(ran.result, result_schema())
    for event in ran.events("step.ended"):
        jsonschema.validate(event, event_schema())

    summary = (ran.folder / "summary.md").read_text()
    (row,) = [each for each in summary.splitlines() if each.startswith("| `licence` |")]
    assert row.endswith(f" {status} | {reason} |")

    (suite,) = JUnitXml.fromfile(str(ran.folder / "junit.xml"))
    (case,) = suite
    assert f"step licence {status}: {reason}" in case.system_out.splitlines()

    page.goto((ran.folder / "report.html").as_uri())
    shown = page.locator(".attempt[open] .step").nth(3)  # after the worker, the rules and a check
    expect(shown.locator("b")).to_have_text("licence")
    expect(shown.locator(".sign")).to_have_attribute("aria-label", status)
    expect(shown.locator("p")).to_have_text(reason)


def failed_whole_change(path, reason):
    journal = Journal(path, ["a", "b"])
    journal.attempt("a")
    journal.attempt("b")
    ending = {"commit": journal.head, "status": "failed", "code": "protected_path"}
    journal.add(e.StepEnded(step="licence", reason=reason, **ending))
    journal.add(e.FinalEnded(**ending))
    return journal.end("failed")


def test_a_new_step_shows_at_the_gate_of_the_whole_change(tmp_path):
    history = failed_whole_change(tmp_path, "it is copied")
    final = result_of(history.state, live=False)["final"]
    assert final["code"] == "protected_path"
    assert [step["name"] for step in final["steps"]] == ["licence"]
    last_screen = "\n".join(map(render, describe_run(history.state, history.folder)))
    assert "`licence` failed: it is copied" in last_screen
    assert "| `licence` | ❌ failed | it is copied |" in summary_markdown(history)
    assert "<system-out>step licence failed: it is copied</system-out>" in junit_xml(history)


def test_the_reason_of_a_step_stays_text(tmp_path):
    history = failed_whole_change(tmp_path, HOSTILE)
    JUnitXml.fromstring(junit_xml(history).encode())
    assert "<img" not in junit_xml(history) + summary_markdown(history)


def test_a_step_with_events_of_its_own_gets_no_second_line():
    assert set(DETAILED_STEPS) <= {step.name for step in STEPS}
    for name in DETAILED_STEPS:
        assert describe_event(e.StepEnded(step=name, commit="c", status="passed")) == []


def test_a_released_run_has_no_steps_and_keeps_its_result(tmp_path):
    history = History(RunFolder(shutil.copytree(RELEASED, tmp_path / "run")))
    then = json.loads((RELEASED / "result.json").read_text())
    jsonschema.validate(then, result_schema())
    now = result_of(history.state, live=False)
    assert now.pop("code") is None
    assert now.pop("evidence") == []
    for task in now["tasks"]:
        assert (task.pop("code"), task.pop("steps"), task.pop("waivers")) == (None, [], [])
    # Later releases add keys, and change none.
    now["tasks"] = [
        {key: task[key] for key in old}
        for task, old in zip(now["tasks"], then["tasks"], strict=True)
    ]
    assert {key: now[key] for key in then} == then | {
        "seconds": pytest.approx(then["seconds"], abs=0.01)
    }
    assert "step rules" not in junit_xml(history)
