"""Every report says what a pass rests on, with the criteria and what became of each finding."""

import json

import attrs
import pytest
from junitparser import JUnitXml
from playwright.sync_api import expect

from engine.journal import events as e
from engine.journal.codec import read_records
from engine.journal.parent import Parent
from engine.journal.state import NOTHING_CHANGED
from engine.reports.evidence import grounds_of
from engine.reports.findings import mended_findings, standing_findings
from engine.reports.pages.document import report_html
from engine.reports.remedies import gate_remedies
from engine.reports.result import result_of, verdicts_of
from missions import model
from tests.engine.reports.journals import BASE, HOSTILE, Journal
from tests.engine.reports.test_waivers import lacking, last_screen, reports_of
from workers import Usage

NO_EVIDENCE = {"show --waivers", "annotations"}
OF_EVENTS = {"progress", "show"}
TURNED = e.FailToPass(check="tests", tests=("testleap",), count=3)
FINDING = e.Finding(severity="major", message="It drops a day.", repro="./leapday")


def attempt(journal, number, *, fails=False, findings=(), repros=(), **given):
    """`given` may have `holdout`, `criteria`, and the fields of `evidence.found`."""
    at = {"task": "main", "commit": str(number) * 40}
    holdout, criteria = given.pop("holdout", False), given.pop("criteria", ())
    journal.add(e.AttemptStarted(task="main", attempt=number, round=number, onto=BASE, start=BASE))
    journal.add(e.AttemptSaved(**at, finished=True))
    journal.add(e.RulesEnded(**at))
    journal.add(e.StepEnded(**at, step="findings", status="passed"))
    journal.add(e.CheckEnded(**at, name="tests", stage="attempt", status="passed", holdout=holdout))
    journal.add(e.EvidenceFound(**at, **given))
    journal.add(e.StepEnded(**at, step="evidence", status="passed"))
    passing = e.Verdict(
        **at,
        role="validator",
        judge="validator",
        attempt=number,
        model=None,
        verdict="pass",
        summary="Right.",
        criteria=tuple(attrs.evolve(each, met=True, evidence="I read it.") for each in criteria),
        ran=False,
    )
    journal.add(passing)
    own = {"findings": tuple(findings), "criteria": tuple(criteria), "ran": True}
    verdict = "fail" if fails else "pass"
    journal.add(attrs.evolve(passing, role="confirmer", judge="confirmer", verdict=verdict, **own))
    results = (e.ReproResult(repro=each, reproduced=fails) for each, fails in dict(repros).items())
    journal.add(e.ReprosEnded(**at, results=tuple(results)))
    journal.add(e.AttemptEnded(task="main", attempt=number, status=f"{verdict}ed"))
    if not fails:
        journal.add(e.MergeEnded(head=at["commit"], commits={"main": at["commit"]}))


def passed(path, **given):
    journal = Journal(path)
    attempt(journal, 1, **given)
    return journal.end("passed")


def mended_run(path, text="It keeps the 29th.", finding=FINDING, shown=TURNED):
    journal = Journal(path)
    ruling = e.CriterionRuling(id="c1", text=text, met=False, evidence=text)
    repro = finding.repro
    attempt(journal, 1, fails=True, findings=[finding], repros={repro: True}, criteria=[ruling])
    met = attrs.evolve(ruling, met=True)
    attempt(journal, 2, repros={repro: False}, criteria=[met], fail_to_pass=(shown,))
    return journal.end("passed")


@pytest.mark.parametrize(
    ("given", "missing"),
    [
        ({}, ["fail_to_pass", "holdout"]),
        ({"fail_to_pass": (TURNED,)}, ["holdout"]),
        ({"fail_to_pass": (e.FailToPass(check="tests"),), "holdout": True}, []),
    ],
)
def test_every_report_has_what_holds_and_what_is_missing(tmp_path, given, missing):
    history = passed(tmp_path, **given)
    grounds = grounds_of(history.state)
    assert [each.word for each in grounds if not each.holds] == missing
    words = result_of(history.state, live=False)["evidence"]
    assert [each.word for each in grounds if each.holds] == words
    assert len(grounds) == 5
    after_any_quotes = [each.text.rpartition('"')[2] for each in grounds]
    assert lacking(history, *after_any_quotes) == NO_EVIDENCE | OF_EVENTS


def test_the_tests_that_went_from_failing_to_passing_are_named(tmp_path):
    assert lacking(passed(tmp_path, fail_to_pass=(TURNED,)), "testleap and 2 more") == NO_EVIDENCE


def test_a_pass_shows_whether_its_judge_ran_anything(tmp_path):
    assert lacking(passed(tmp_path), "ran no command itself", "ran commands") == NO_EVIDENCE


def test_a_flaky_check_is_shown_so(tmp_path):
    assert lacking(passed(tmp_path, flaky=("tests",)), "flaky") == NO_EVIDENCE


def test_a_run_that_did_not_pass_rests_on_nothing(tmp_path):
    journal = Journal(tmp_path)
    attempt(journal, 1, fails=True, fail_to_pass=(TURNED,))
    assert grounds_of(journal.read().state) == grounds_of(journal.end("failed").state) == []


def test_a_released_run_claims_no_more_than_it_recorded(tmp_path):
    journal = Journal(tmp_path)
    journal.attempt("main")  # with only the events and fields of the first release
    history = journal.end("passed")
    grounds = {each.word: each for each in grounds_of(history.state)}
    assert not grounds["fail_to_pass"].holds
    assert "did not record" in grounds["fail_to_pass"].text
    for text in reports_of(history).values():
        assert "ran no command itself" not in text
        assert "ran commands" not in text


def test_steps_with_nothing_to_say_are_left_out(tmp_path):
    history = passed(tmp_path)
    for text in reports_of(history).values():
        for step in ("findings", "evidence"):
            assert not any(f in text for f in (f"`{step}`", f"step {step}", f'"name":"{step}"'))
    (task,) = result_of(history.state, live=False)["tasks"]
    assert [step["name"] for step in task["steps"]] == ["findings", "evidence"]


def test_a_criterion_has_each_judges_ruling_and_evidence(tmp_path):
    journal = Journal(tmp_path)
    ruling = e.CriterionRuling(id="c1", text="Leap years work.", met=False, evidence="2024 fails.")
    attempt(journal, 1, fails=True, criteria=[ruling])
    history, without = journal.end("failed"), NO_EVIDENCE | {"sarif"}
    assert lacking(history, "c1", "not met", "2024 fails.", "I read it.") == without
    assert lacking(history, "Leap years work.") == without | {"progress"}


@pytest.mark.parametrize(
    ("results", "is_open", "is_mended"),
    [
        ([True], True, False),
        ([False], True, False),
        ([True, True], True, False),
        ([True, False], False, True),
        ([True, False, True], True, False),
        ([True, False, None], False, True),
        ([True, None], False, False),
        ([False, False], False, False),
        ([None, False], False, False),
        ([False, True], True, False),
    ],
)
def test_a_finding_is_followed_by_its_repro(tmp_path, results, is_open, is_mended):
    journal = Journal(tmp_path)
    for number, result in enumerate(results, 1):
        repros = {} if result is None else {FINDING.repro: result}
        attempt(journal, number, fails=True, findings=[FINDING][number - 1 :], repros=repros)
    state = journal.end("failed").state
    assert (len(standing_findings(state)), len(mended_findings(state))) == (is_open, is_mended)


def test_a_finding_that_is_given_again_is_listed_once(tmp_path):
    journal = Journal(tmp_path)
    for number in (1, 2, 3):
        attempt(journal, number, fails=True, findings=[FINDING], repros={FINDING.repro: True})
    assert len(standing_findings(journal.read().state)) == 1
    attempt(journal, 4, repros={FINDING.repro: False})
    (mended,) = mended_findings(journal.read().state)
    assert mended.verdict.attempt == 1


def test_a_finding_that_outlasts_a_pass_is_open_in_every_report(tmp_path):
    journal = Journal(tmp_path)
    attempt(journal, 1, fails=True, findings=[FINDING], repros={FINDING.repro: True})
    attempt(journal, 2, repros={FINDING.repro: True})
    history = journal.end("passed")
    assert lacking(history, FINDING.message, FINDING.repro) == {"show --waivers", "junit"}
    assert lacking(history, "still there") == {"show --waivers", "junit"} | OF_EVENTS


def test_a_mended_finding_is_no_alert_and_its_verdict_keeps_what_was_seen_then(tmp_path):
    history = mended_run(tmp_path)
    reports = reports_of(history)
    assert all("now mended" in reports[name] for name in ("last screen", "summary", "page"))
    assert json.loads(reports["sarif"])["runs"][0]["results"] == []
    assert f"Reproduced: {FINDING.repro}" in reports["show"]
    verdicts = list(verdicts_of(read_records(history.folder.events)))
    assert verdicts[1]["findings"][0]["reproduced"] is True
    assert verdicts == result_of(history.state, live=False)["tasks"][0]["verdicts"]


def test_a_pass_with_no_change_says_so_and_advises_no_merge(tmp_path):
    journal = Journal(tmp_path)
    attempt(journal, 1)
    journal.add(e.Warned(text=NOTHING_CHANGED))
    journal.add(e.RunEnded(status="passed", exit_code=0, reason="", head="1" * 40, branch="a/b"))
    history = journal.read()
    assert last_screen(history).startswith(f"PASSED: {NOTHING_CHANGED}")
    assert lacking(history, NOTHING_CHANGED) == {"show --waivers", "sarif"}
    for text in reports_of(history).values():
        assert text.count(NOTHING_CHANGED) <= 1
        assert not any(advice in text for advice in ("git merge", "engine apply", "a/b"))


@pytest.mark.parametrize(
    ("code", "advice"), [("evidence_missing", "`require`"), ("worker_gave_up", "engine say")]
)
def test_a_failure_has_its_next_step(tmp_path, code, advice):
    journal, at = Journal(tmp_path), {"task": "main", "commit": "1" * 40}
    journal.add(e.AttemptStarted(task="main", attempt=1, round=1, onto=BASE, start=BASE))
    journal.add(e.AttemptSaved(**at, finished=True))
    if code == "evidence_missing":
        journal.add(e.StepEnded(**at, step="evidence", status="failed", code=code))
    journal.add(e.TaskEnded(task="main", status="failed", code=code))
    history = journal.end("failed")
    (remedy,) = gate_remedies(history.state)
    assert advice in remedy
    commands = last_screen(history).partition("\nNext\n")[2]
    assert " --mission " in commands
    assert ("engine say " in commands) == (code == "worker_gave_up")


def hostile_pass(path):
    finding = e.Finding(severity="minor", message=HOSTILE, repro=HOSTILE)
    return mended_run(
        path, HOSTILE, finding, e.FailToPass(check=HOSTILE, tests=(HOSTILE,), count=1)
    )


@pytest.mark.parametrize("field", ["contained_ref", "merged_ref"])
def test_a_merge_that_brought_nothing_in_is_said_by_each_report_for_people(tmp_path, field):
    parent = Parent(run="first", commit=BASE, head=BASE, usage=Usage(), **{field: "origin/main"})
    history = Journal(tmp_path, parent=parent).end("interrupted")
    saying = reports_of(history).keys() - lacking(history, "origin/main already", "git fetch")
    assert saying == ({"last screen", "summary", "page"} if field == "contained_ref" else set())


def test_what_a_model_wrote_stays_text(tmp_path):
    reports = reports_of(hostile_pass(tmp_path))
    JUnitXml.fromstring(reports["junit"].encode())
    assert not any(mark in text for text in reports.values() for mark in ("\x1b", "\u202e"))
    for markup in ("<img", "@someone", "Closes #1", "](https://", "\n# heading"):
        assert markup not in reports["summary"]
    for name in ("last screen", "progress", "show"):
        assert "\n::error" not in reports[name]


@pytest.mark.slow
def test_the_page_shows_the_evidence_as_text(tmp_path, page):
    (file := tmp_path / "report.html").write_text(report_html(hostile_pass(tmp_path)))
    page.goto(file.as_uri())
    words = page.locator(".ground > p > code")
    expect(words).to_have_text(["checked", "fail_to_pass", "judged", "confirmed", "holdout"])
    expect(page.locator(".attempt[open] .criterion .pill").last).to_have_text("met")
    page.get_by_text("Findings that were mended (1)").click()
    page.get_by_role("button", name="minor finding, mended").click()
    expect(page.locator(".finding p.quiet code").first).to_contain_text("<img src=x")
    expect(page.locator("img")).to_have_count(0)


def test_the_journal_and_the_mission_have_the_same_words_of_evidence():
    assert e.EvidenceWord == model.EvidenceWord
