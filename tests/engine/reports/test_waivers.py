"""Every report shows each waiver with its ruling."""

import json
import re

import attrs
import jsonschema
import pytest
from junitparser import JUnitXml
from playwright.sync_api import expect

from engine.cli import main
from engine.journal import events as e
from engine.journal.codec import read_records, to_event
from engine.reports.ci.github import annotations
from engine.reports.ci.junit import junit_xml
from engine.reports.ci.sarif import sarif_json
from engine.reports.ci.summary import summary_markdown
from engine.reports.final_summary import describe_run
from engine.reports.pages.document import report_html
from engine.reports.pages.model import page_model
from engine.reports.progress import describe_event
from engine.reports.result import result_of, verdicts_of
from engine.reports.schemas import result_schema, verdict_schema
from engine.reports.selection import Selection
from engine.reports.styled import render
from engine.reports.transcript import transcript
from engine.reports.waiver_lines import in_full
from engine.reports.waivers import edit_of, standing_waivers
from tests.engine.reports.journals import Journal, hostile_run, waiver

NAME = waiver().name
WEAKENED = {"new_test": "passes_on_base", "new_text": "def test_fee_2():\n    pass"}


def text_of(lines):
    return "\n".join(map(render, lines))


def last_screen(history, live=False):
    return text_of(describe_run(history.state, history.folder, live=live))


def reports_of(history):
    records = list(read_records(history.folder.events))
    events = filter(None, map(to_event, records))
    return {
        "last screen": last_screen(history),
        "progress": text_of(line for event in events for line in describe_event(event)),
        "show": text_of(transcript(records, Selection(), None)),
        "show --waivers": text_of(in_full(history.state, Selection())),
        "summary": summary_markdown(history).replace("\\", ""),
        "junit": junit_xml(history),
        "sarif": sarif_json(history),
        "annotations": "\n".join(annotations(history)),
        "page": report_html(history).partition('id="data">')[2].partition("</script>")[0],
    }


def lacking(history, *words):
    return {name for name, text in reports_of(history).items() if not all(w in text for w in words)}


def result(history):
    shaped = result_of(history.state, live=False)
    jsonschema.validate(shaped, result_schema())
    return shaped


def granted_run(path):
    journal = Journal(path)
    journal.attempt("main", waivers=(waiver(),), granted_by="judges")
    return journal.end("passed")


def refused_run(path):
    journal, waivers = Journal(path), (waiver(), waiver(2, **WEAKENED))
    journal.fail("main", "It is emptied.", waivers=waivers, granted_by="judges", refuses=["w2"])
    return journal.end("failed", "a waiver was refused")


def held(path, waivers, tasks=("main",)):
    journal = Journal(path, tasks)
    journal.attempt(tasks[0], waivers=tuple(waivers), granted_by="approve")
    return journal


def test_a_granted_waiver_is_in_every_report_with_the_reason(tmp_path):
    history = granted_run(tmp_path)
    assert lacking(history, NAME, "granted", "The goal asks for it.") == set()
    (shown,) = result(history)["tasks"][0]["waivers"]
    rulings = shown.pop("rulings")
    assert [(each["by"], each["granted"]) for each in rulings] == [
        ("validator", True),
        ("confirmer", True),
    ]
    public = attrs.asdict(
        waiver(), filter=attrs.filters.exclude("names", "pins", "already_granted")
    )
    assert shown == json.loads(json.dumps(public)) | {"granted": True}


def test_one_judges_refusal_counts_and_comes_first(tmp_path):
    history = refused_run(tmp_path)
    assert lacking(history, "test_fee_2", "refused", "It is emptied.") == set()
    assert [w["granted"] for w in result(history)["tasks"][0]["waivers"]] == [True, False]
    standing = [(each.waiver.id, each.status) for each in standing_waivers(history.state)]
    assert standing == [("w2", "refused"), ("w1", "granted")]
    (run,) = json.loads(sarif_json(history))["runs"]
    assert [(r["ruleId"], r["level"]) for r in run["results"]] == [
        ("waiver", "error"),
        ("waiver", "note"),
    ]


def test_verdicts_name_the_waivers_that_they_rule_on(tmp_path):
    history = refused_run(tmp_path)
    verdicts = list(verdicts_of(read_records(history.folder.events)))
    assert verdicts == result(history)["tasks"][0]["verdicts"]
    rulings = [(each["name"], each["granted"]) for each in verdicts[1]["waivers"]]
    assert rulings == [(NAME, True), (waiver(2).name, False)]
    jsonschema.validate(verdicts[1], verdict_schema())
    from_a_judge = {"verdict": "pass", "summary": "", "waivers": [{"id": "w1", "granted": True}]}
    jsonschema.validate(from_a_judge, verdict_schema())


def test_under_never_a_waiver_is_refused_with_no_ruling(tmp_path):
    journal = Journal(tmp_path)
    journal.fail("main", "no waiver is allowed", waivers=(waiver(),), granted_by="never")
    history = journal.end("failed")
    assert lacking(history, NAME) == set()
    assert [each.status for each in standing_waivers(history.state)] == ["refused"]
    (shown,) = result(history)["tasks"][0]["waivers"]
    assert (shown["granted"], shown["rulings"]) == (False, [])


@pytest.mark.parametrize("live", [False, True])
def test_a_person_who_must_approve_sees_the_texts_and_the_command(tmp_path, live):
    journal = held(tmp_path, [waiver()], ("a task", "other"))
    history = journal.read() if live else journal.end("paused")
    wanted = ["-    assert fee() == 3", "+    assert fee() == 4", "assert 4 == 3", "old source"]
    for report in (last_screen(history, live), summary_markdown(history)):
        assert [words for words in wanted if words not in report] == []
        assert re.search(rf"engine approve \S*{tmp_path.name} 'a task'", report)
    assert {"show", "show --waivers", "page"}.isdisjoint(lacking(history, *wanted))
    assert [each.status for each in standing_waivers(history.state)] == ["waiting"]


@pytest.mark.parametrize(("kind", "status"), [("approve", "granted"), ("reject", "refused")])
def test_a_persons_answer_is_a_ruling(tmp_path, kind, status):
    journal = held(tmp_path, [waiver()])
    journal.add(e.Message(task="main", id="m", kind=kind, text="I say so.", pins=waiver().pins))
    history = journal.read()
    assert [each.status for each in standing_waivers(history.state)] == [status]
    (shown,) = result(history)["tasks"][0]["waivers"]
    assert shown["rulings"] == [{"by": "person", "granted": kind == "approve", "why": "I say so."}]


def test_nobody_is_asked_to_approve_the_waivers_of_a_failed_attempt(tmp_path):
    journal = Journal(tmp_path)
    journal.fail("main", "It is wrong.", waivers=(waiver(),), granted_by="approve")
    history = journal.end("failed")
    assert [each.status for each in standing_waivers(history.state)] == ["undecided"]
    assert "engine approve" not in last_screen(history) + summary_markdown(history)


def test_the_final_gates_own_waivers_are_shown_and_a_carried_one_only_once(tmp_path):
    journal = Journal(tmp_path, ["a", "b"])
    journal.attempt("a", waivers=(waiver(),), granted_by="judges")
    carried = waiver(id="w2", already_granted=True)
    journal.attempt("b", waivers=(carried,), granted_by="judges")
    journal.gate(None, journal.head, waivers=(waiver(7, id="w1"), carried), granted_by="judges")
    journal.add(e.FinalEnded(commit=journal.head, status="passed"))
    history = journal.end("passed")
    assert lacking(history, NAME, "test_fee_7") == set()
    standing = [(each.task, each.waiver.name) for each in standing_waivers(history.state)]
    assert standing == [("a", NAME), (None, waiver(7).name)]
    shaped = result(history)
    assert [len(task["waivers"]) for task in shaped["tasks"]] == [1, 0]
    at_the_end = [(w["granted"], w.get("granted_in")) for w in shaped["final"]["waivers"]]
    assert at_the_end == [(True, None), (True, "a")]


def test_a_final_gate_that_is_held_as_the_repair_counts_once(tmp_path):
    journal = Journal(tmp_path, ["a", "b"])
    journal.attempt("a")
    journal.attempt("b")
    head, findings = journal.head, [e.Finding(severity="minor", message="A typo.")]
    journal.gate(None, head, findings=findings, waivers=(waiver(),), granted_by="approve")
    journal.add(e.FinalEnded(commit=head, status="passed"))
    journal.add(e.TasksAdded(tasks=(e.Outline(id="repair"),)))
    journal.add(e.AttemptStarted(task="repair", attempt=1, round=1, onto=head, start=head))
    journal.add(e.AttemptSaved(task="repair", commit=head, finished=True))
    journal.add(e.AttemptEnded(task="repair", attempt=1, status="passed"))
    journal.add(e.ApprovalRequested(task="repair"))
    history = journal.end("paused")
    standing = [(each.task, each.status) for each in standing_waivers(history.state)]
    assert standing == [("repair", "waiting")]
    assert result(history)["validators"][0]["passed"] == 3
    assert summary_markdown(history).count("A typo.") == 1
    model = page_model(history)
    assert (model["tasks"][2]["rounds"][0]["diff"], model["final"]) == (model["whole_diff"], [])


def crowd(path):
    long = "\n".join(f"    assert line_{number}()" for number in range(150))
    waivers = [waiver(n, old_text=long, new_text=f"{long}\n    assert {n}") for n in range(1, 500)]
    names = tuple(f"test_row[{number}]" for number in range(500))
    waivers.append(waiver(500, name="500 tests", names=names, new_test="passes_on_base"))
    return held(path, waivers).end("paused")


def test_five_hundred_waivers_stay_readable_with_the_most_doubtful_first(tmp_path):
    history = crowd(tmp_path)
    reports = reports_of(history)
    assert len(reports["last screen"].splitlines()) < 70
    assert len(reports["progress"].splitlines()) < 40
    assert len(reports["summary"]) < 10_000
    assert len(reports["page"]) < 2_000_000
    assert lacking(history, "500 tests") == set()
    assert "+    assert 1\n" in reports["last screen"]  # the one line of 151 that differs
    assert all(name in reports["show --waivers"] for name in ("test_fee_499 ", "test_row[499]"))
    shown = result(history)["tasks"][0]["waivers"]
    assert (len(shown), len(shown[-1]["names"])) == (500, 500)


@pytest.mark.parametrize(
    ("old", "new", "edit"),
    [
        ("a\nb", "", ["-a", "-b"]),
        ("", "", []),
        ("--- f\n-- a", "--- f\n++ b", [" --- f", "--- a", "+++ b"]),
        ("a", "a\x1b[8m", ["-a", "+a␛[8m"]),
    ],
)
def test_an_edit_hides_no_difference(old, new, edit):
    assert edit_of(waiver(old_text=old, new_text=new)) == edit


def test_a_short_edit_still_names_its_files():
    old, new = "--- f\n1\n2\n3\n4\n5\n6", "--- f\n1\n2\n3\n5\n6"
    edit = edit_of(waiver(old_text=old, new_text=new), context=1)
    assert edit == [" --- f", " …", " 3", "-4", " 5", " …"]


def test_a_waivers_texts_stay_text(tmp_path):
    history = hostile_run(tmp_path)
    JUnitXml.fromstring(junit_xml(history).encode())
    for name, text in reports_of(history).items():
        assert not set(text) & set("\x00\x07\x1b\u202e\r"), name
        assert name == "junit" or "\n::error::injected" not in text, name  # no log gets the XML


def test_show_lists_the_waivers_of_a_chosen_attempt(tmp_path, capfd):
    journal = Journal(tmp_path)
    journal.attempt("main", fault="No.", waivers=(waiver(),), granted_by="judges", refuses=["w1"])
    journal.attempt("main", 2)
    assert result(journal.end("passed"))["tasks"][0]["waivers"] == []
    for flags, is_shown in (([], False), (["--attempt", "1"], True)):
        assert main(["show", str(tmp_path), "--waivers", *flags]) == 0
        assert (NAME in capfd.readouterr().out) == is_shown


def test_a_pass_that_depends_on_a_setting_says_so_in_its_headline(tmp_path):
    journal = Journal(tmp_path)
    journal.attempt("main", depends_on=(".flake8",))
    history = journal.end("passed")
    assert ".flake8" in last_screen(history).splitlines()[0]
    assert ".flake8" in result(history)["reason"]
    assert {"summary", "junit", "annotations", "page"}.isdisjoint(lacking(history, ".flake8"))


def open_attempt(journal):
    journal.add(e.AttemptStarted(task="main", attempt=1, round=1, onto="b", start="b"))
    journal.add(e.AttemptSaved(task="main", commit="c", finished=True))
    return {"task": "main", "commit": "c"}


def test_a_steps_notes_are_in_every_report_once(tmp_path):
    journal = Journal(tmp_path)
    gate = open_attempt(journal)
    journal.add(e.RulesEnded(**gate, notes=("First note",)))
    journal.add(e.StepEnded(**gate, step="waivers", status="passed", notes=("Second note",)))
    history = journal.end("interrupted")
    assert result(history)["tasks"][0]["notes"] == ["First note", "Second note"]
    reports = reports_of(history)
    for name in ("last screen", "progress", "show", "summary", "junit", "page"):
        assert (reports[name].count("First note"), reports[name].count("Second note")) == (1, 1)


@pytest.mark.parametrize(
    "code", ["old_tests_failed", "tests_vanished", "waiver_needed", "waiver_refused", "no_proof"]
)
def test_a_refusal_names_the_keys_that_can_help_though_the_worker_then_gave_up(tmp_path, code):
    journal = Journal(tmp_path)
    journal.add(e.StepEnded(**open_attempt(journal), step="checks", status="failed", code=code))
    journal.add(e.AttemptEnded(task="main", attempt=1, status="failed", code=code))
    journal.add(e.AttemptStarted(task="main", attempt=2, round=2, onto="b", start="c"))
    journal.add(e.TaskEnded(task="main", status="failed", code="worker_gave_up"))
    without = lacking(journal.end("failed"), "tests.waivers", "may_change")
    assert {"last screen", "summary", "page"}.isdisjoint(without) == (code != "no_proof")


@pytest.mark.slow
def test_the_page_opens_the_first_waivers_and_keeps_the_rest_in_reach(page, tmp_path):
    (file := tmp_path / "report.html").write_text(report_html(crowd(tmp_path)))
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(file.as_uri())
    first = page.locator(".waiver").first
    expect(page.locator(".waiver")).to_have_count(10)
    expect(first.locator("summary b")).to_have_text("w500")
    expect(first.locator(".removed")).to_have_text("assert fee() == 3")
    expect(first.locator(".added")).to_have_text("assert fee() == 4")
    expect(first.locator("pre")).to_contain_text("assert 4 == 3")
    expect(page.locator(".command").nth(2)).to_have_text(f"engine approve {tmp_path} main")
    page.locator(".waivers").get_by_role("button", name="Show 490 more").click()
    page.locator(".waiver > summary").last.click()
    expect(page.locator(".waiver").last).to_contain_text("engine show --waivers")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
