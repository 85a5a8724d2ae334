"""junit.xml, summary.md, SARIF and annotations, each read by a parser that is not ours."""

import json
import re
from urllib.parse import unquote

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml, Skipped
from markdown_it import MarkdownIt

from engine.journal import events as e
from engine.reports.ci import markdown
from engine.reports.ci.github import annotations
from engine.reports.ci.junit import WHOLE_RUN, junit_xml
from engine.reports.ci.sarif import sarif_json
from engine.reports.ci.summary import summary_markdown
from engine.text import one_line
from tests.engine.reports.journals import HOSTILE, Journal, crowded_run, hostile_run
from tests.support.missions import MEND, command
from tests.support.parts import need_part

GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def cases_of(history):
    (suite,) = JUnitXml.fromstring(junit_xml(history).encode())
    cases = {case.name: next(iter(case.result), None) for case in suite}
    kinds = [type(result) for result in cases.values()]
    counted = (len(kinds), *map(kinds.count, (Failure, Error, Skipped)))
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == counted
    return cases


def inline_tokens(text):
    return [child for token in GFM.parse(text) for child in token.children or ()]


def test_junit_is_green_for_a_pass(tmp_path):
    journal = Journal(tmp_path)
    journal.attempt("main", fault="Wrong at first.")
    journal.attempt("main", 2)
    assert cases_of(journal.end("passed")) == {"main": None}


def test_junit_gives_a_failed_task_its_reasons(tmp_path):
    journal = Journal(tmp_path, ["a", "b"])
    journal.fail("a", "It subtracts.")
    journal.add(e.TaskEnded(task="b", status="skipped", reason="it needs a", because="failed"))
    cases = cases_of(journal.end("failed"))
    assert [type(result) for result in cases.values()] == [Failure, Skipped]
    assert cases["a"].message == "It subtracts."


@pytest.mark.parametrize("status", ["failed", "unverified", "budget", "paused", "interrupted"])
@pytest.mark.parametrize("tasks", ["none", "passed", "skipped", "alike"])
def test_junit_is_never_green_for_a_run_that_did_not_pass(tmp_path, status, tasks):
    journal = Journal(tmp_path, [] if tasks == "none" else ["a", "b"])
    for task in [] if tasks == "none" else ["a", "b"]:
        if tasks == "passed":
            journal.attempt(task)
        else:
            ending = "skipped" if tasks == "skipped" else status
            journal.add(e.TaskEnded(task=task, status=ending, reason="the reason"))
    results = cases_of(journal.end(status, "the reason")).values()
    red = [result for result in results if isinstance(result, Failure | Error)]
    assert {(type(result), result.message) for result in red} == {
        (Failure if status == "failed" else Error, "the reason")
    }


def test_junit_is_not_green_when_the_engine_died_after_its_last_task(tmp_path):
    journal = Journal(tmp_path)
    journal.attempt("main")
    assert cases_of(journal.read())[WHOLE_RUN].message == "its engine died"


def test_a_failed_final_gate_is_in_every_file_though_each_task_passed(tmp_path):
    journal = Journal(tmp_path, ["a", "b"])
    journal.attempt("a")
    journal.attempt("b")
    finding = e.Finding(severity="blocker", message="Both define it.")
    journal.gate(None, journal.head, fault="They clash.", findings=[finding])
    journal.add(e.FinalEnded(commit=journal.head, status="failed", feedback="They clash."))
    history = journal.end("failed", "the whole change")
    assert "They clash." in cases_of(history)[WHOLE_RUN].text
    assert "❌ fail | They clash." in summary_markdown(history)
    assert "Both define it." in sarif_json(history)


def test_junit_keeps_markup_as_text(tmp_path):
    failure = cases_of(hostile_run(tmp_path))["<b>`x`|y"]
    assert "</script><img src=x onerror=alert(1)><!-- ]]> &amp; red" in failure.text


def test_the_summary_keeps_markup_mentions_and_commands_as_text(tmp_path):
    summary = summary_markdown(hostile_run(tmp_path))
    tokens = inline_tokens(summary)
    assert {t.type for t in tokens} == {
        "text",
        "hardbreak",
        "code_inline",
        "strong_open",
        "strong_close",
    }
    shown = "".join(token.content for token in tokens)
    assert "<img src=x onerror=alert(1)>" in shown
    assert not re.search(r"@someone|#1|https://", shown)
    assert not re.search(r"^\s*(::|/|# )|##\[|[\x00\x1b\r\u202e]", summary, re.MULTILINE)


def test_a_failed_check_is_quoted_in_a_fence_that_it_cannot_end(tmp_path):
    journal = Journal(tmp_path)
    journal.fail("main", "it failed", output=f"```\n{HOSTILE}")
    tokens = GFM.parse(summary_markdown(journal.end("failed")))
    (fence,) = [token for token in tokens if token.type == "fence"]
    assert fence.content.endswith("    end\n")


@given(st.text("ab1 \\`*_[]()<>&|~$#!@:/;-\n", min_size=1).filter(str.strip), st.booleans())
def test_any_text_fills_one_cell_and_reads_the_same(value, as_code):
    cell = (markdown.code if as_code else markdown.text)(value, 1000)
    tokens = inline_tokens(f"| a | b |\n|---|---|\n| {cell} | end |")
    assert {token.type for token in tokens} <= {"text", "code_inline"}
    shown = "".join(token.content for token in tokens).replace("\u2060", "")
    assert shown == f"ab{one_line(value, 1000)}end"


def test_the_summary_of_many_tasks_fits_a_pull_request_and_leads_with_failures(tmp_path):
    summary = summary_markdown(crowded_run(tmp_path, 120))
    assert "122 tasks: 118 passed, 3 failed, 1 skipped" in summary
    assert summary.index("| `move[packages/pkg-107]` | ❌") < summary.index("| `prepare` | ✅")
    assert "And 92 more." in summary


def test_the_longest_findings_still_fit_a_pull_request(tmp_path):
    journal = Journal(tmp_path)
    findings = [e.Finding(severity="major", message="<" * 5000)] * 99
    journal.fail("main", "No.", findings=findings)
    summary = summary_markdown(journal.end("failed"))
    assert len(summary) < 65_000
    assert "**major**" in summary


def test_annotations_are_whole_lines_that_say_only_what_we_meant(tmp_path):
    lines = "\n".join(annotations(hostile_run(tmp_path))).splitlines()
    parsed = [re.fullmatch(r"::(\w+) ([^:]*)::(.*)", line).groups() for line in lines]
    assert parsed.pop(1)[0] == "notice"  # of the waivers
    assert [level for level, _, _ in parsed] == ["error", "error", "notice"]
    properties = dict(pair.split("=") for pair in parsed[1][1].split(","))
    assert (unquote(properties["file"]), properties["line"]) == ("a,b:c%0A<i>.py", "3")
    assert "old %0A\n/merge" in unquote(parsed[1][2])
    assert "file=" not in parsed[2][1]
    assert not any("##[" in line for line in lines)


@pytest.mark.parametrize(
    ("file", "line", "place"),
    [
        ("./src/a b.py", 7, ("src/a%20b.py", 7)),
        ("/home/user/project/src/a.py", 0, ("src/a.py", 1)),
        ("/etc/hosts", 3, ("ci/mission.yaml", 1)),
        ("src/../../up.py", 3, ("ci/mission.yaml", 1)),
        (None, 3, ("ci/mission.yaml", 1)),
    ],
)
def test_sarif_places_each_standing_finding_in_the_repository(tmp_path, file, line, place):
    journal = Journal(tmp_path)
    journal.attempt("main", fault="No.", findings=[e.Finding(severity="blocker", message="Mended")])
    finding = e.Finding(severity="minor", message="Stands", file=file, line=line)
    journal.attempt("main", 2, findings=[finding])
    (result,) = json.loads(sarif_json(journal.end("passed")))["runs"][0]["results"]
    found = result["locations"][0]["physicalLocation"]
    assert (found["artifactLocation"]["uri"], found["region"]["startLine"]) == place
    assert (result["level"], result["message"]["text"][-6:]) == ("note", "Stands")


@pytest.mark.slow
def test_sarif_keeps_to_its_schema_and_holds_no_link(tmp_path):
    log = json.loads(sarif_json(hostile_run(tmp_path)))
    jsonschema.validate(log, json.loads(need_part("sarif-schema/schema.json").read_text()))
    message = log["runs"][0]["results"][0]["message"]["text"]
    assert "[link] (https" in message
    assert "{{0}}" in message


@pytest.mark.parametrize(
    ("gate", "is_complete"),
    [
        ({"output": "A check failed, so no judge ran."}, False),
        ({}, False),  # a fail with no finding would upload as a clean analysis too
        ({"findings": [e.Finding(severity="blocker", message="Wrong.")]}, True),
    ],
)
def test_sarif_claims_no_clean_analysis_for_a_failure(tmp_path, gate, is_complete):
    journal = Journal(tmp_path)
    journal.fail("main", "No.", **gate)
    (invocation,) = json.loads(sarif_json(journal.end("failed")))["runs"][0]["invocations"]
    assert invocation["executionSuccessful"] is is_complete


def test_sarif_has_what_github_requires_and_keeps_findings_apart(tmp_path):
    def log_of(*messages):
        journal = Journal(tmp_path)
        journal.attempt("main", findings=[e.Finding(severity="minor", message=m) for m in messages])
        return json.loads(sarif_json(journal.end("passed")))

    def fingerprints(log):
        results = log["runs"][0]["results"]
        return [each["partialFingerprints"]["primaryLocationLineHash"] for each in results]

    log = log_of("One.", "Two.", "One.")
    (run,) = log["runs"]
    assert "sarif-2.1.0" in log["$schema"]
    assert run["invocations"] == [{"executionSuccessful": True}]
    rules = run["tool"]["driver"]["rules"]
    assert all(rule["fullDescription"]["text"] and rule["help"]["text"] for rule in rules)
    assert len(set(fingerprints(log))) == 3
    assert fingerprints(log_of("Two.")) == fingerprints(log)[1:2]


@pytest.mark.slow
def test_a_finding_under_a_workdir_is_placed_from_the_top(project):
    project.commit({"pkg/app.py": "", "pkg/calc.py": "a - b"})
    project.env["GITHUB_ACTIONS"] = "true"
    names = ("app.py", "pkg/calc.py", "../tests/test_calc.py")
    findings = [{"severity": "minor", "message": "Odd.", "file": name, "line": 1} for name in names]
    verdict = json.dumps({"verdict": "pass", "summary": "Fine.", "findings": findings})
    ran = project.run(MEND, workdir="pkg", roles={"validator": command(f"echo '{verdict}'")})
    assert ran.code == 0, ran
    expected = ["pkg/app.py", "pkg/calc.py", "tests/test_calc.py"]
    assert re.findall(r"^::notice file=([^,]*)", ran.stderr, re.MULTILINE) == expected
    assert re.findall(r'"uri": "(.*)"', (ran.folder / "findings.sarif").read_text()) == expected
