"""The gate's pure decisions, as tables."""

import pytest

from engine.checks import result
from engine.checks.bound import BoundCheck
from engine.checks.run import CheckRun
from engine.gate import rules
from engine.gate.input import GateInput
from engine.gate.steps import judges
from engine.gate.steps.checks import proof_is_due
from engine.gate.verdicts import Question
from engine.journal.events import Verdict
from engine.journal.failures import Failure
from engine.runners import TestResult
from engine.workspace.store import Change
from missions import Check, Command, Tests

STATUSES = {".": "passed", "F": "failed", "s": "skipped"}


def check(**keys):
    return Check(name="unit", run=Command("true"), **keys)


def run(exit_code=0, marks=None, **keys):
    """`marks` has a letter for each test, as pytest prints them."""
    if marks is not None:
        tests = [TestResult(f"t{i}", STATUSES[mark]) for i, mark in enumerate(marks)]
        keys["tests"] = {test.id: test for test in tests}
    return CheckRun(exit_code=exit_code, **keys)


def code_of(failure):
    return failure.code if failure else None


@pytest.mark.parametrize(
    ("now", "on_base", "code"),
    [
        (run(), run(), None),
        (run(), run(1), None),
        (run(0, ".."), run(1, ".F"), None),
        (run(1), run(1), "check_failed"),
        (run(1, ".."), run(0, ".."), "check_failed"),
        (run(0, ".F"), run(0, ".."), "tests_failed"),
        (run(1, ".F"), run(1, ".F"), "tests_failed"),
        (run(0, ".", report_problem="cut short"), run(0, ".."), "report_incomplete"),
        (run(report_expected=True), run(), "report_missing"),
        (run(), run(0, "."), "report_missing"),
        (run(0, "..", failure=Failure("check_timeout", "")), run(0, ".."), "check_timeout"),
    ],
)
def test_what_one_run_of_a_check_comes_to(now, on_base, code):
    assert code_of(result.failure_in(check(), now, on_base)) == code


@pytest.mark.parametrize(
    ("now", "code"),
    [
        (run(1, ".F"), None),
        (run(0, ".."), None),
        (run(1, "FF"), "tests_failed"),
        (run(1, "F."), "tests_failed"),
        (run(139, ".F"), "check_failed"),
        (run(1, ".."), "check_failed"),
        (run(1), "check_failed"),
        (run(1, ".F", report_problem="cut short"), "check_failed"),
    ],
)
def test_allow_preexisting_excuses_only_a_run_that_fails_as_the_base_did(now, code):
    lenient = check(allow_preexisting=True)
    assert code_of(result.failure_in(lenient, now, on_base=run(1, ".F"))) == code


@pytest.mark.parametrize(
    ("changed", "converted", "allowed", "codes"),
    [
        (["src/a.py"], [], [], []),
        (["src/a.py"], ["src/b.py"], ["src/"], []),
        (["src/a.py", "ci/run"], [], [], ["protected_path"]),
        ([".gitattributes"], ["ci/run"], [], ["protected_path"]),
        (["src/a.py", "b.py"], [], ["src/"], ["outside_paths"]),
        (["ci/run"], [], ["src/"], ["protected_path", "outside_paths"]),
        (["ci/run"], [], ["ci/"], ["protected_path"]),
    ],
)
def test_what_a_change_may_touch(changed, converted, allowed, codes):
    changes = [Change(path, None, None) for path in changed]
    failures = rules.path_failures(changes, converted, protected=["ci/"], allowed=allowed)
    assert [failure.code for failure in failures] == codes


@pytest.mark.parametrize(
    ("owner", "task", "partial", "is_due"),
    [
        (None, "a", False, True),
        (None, "a", True, False),
        (None, None, False, True),
        ("a", "a", True, True),
        ("a", "b", True, False),
        ("a", None, False, False),
    ],
)
def test_which_gate_asks_for_a_proof(owner, task, partial, is_due):
    gate = GateInput(
        task=task,
        prompt="",
        attempt=1,
        parent="p",
        commit="c",
        checks=(),
        setup=(),
        tests=Tests(),
        partial=partial,
    )
    assert proof_is_due(BoundCheck(check(proof=True), (), owner), gate) == is_due
    assert not proof_is_due(BoundCheck(check(), (), owner), gate)


def answer(word):
    if word not in ("pass", "fail"):
        return Failure(word, "")
    return Verdict(
        role="validator", judge="j", attempt=1, commit="c", model=None, verdict=word, summary=""
    )


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("pass pass", None),
        ("pass fail", "validator_failed"),
        ("pass no_verdict", "no_verdict"),
        ("no_verdict fail", "validator_failed"),
        ("spend_limit fail", "validator_failed"),
        ("no_verdict spend_limit", "spend_limit"),
    ],
)
def test_what_several_judges_come_to(words, code):
    answers = [answer(word) for word in words.split()]
    assert code_of(judges.failure_in(answers, "validator_failed", "failed it", str)) == code


@pytest.mark.parametrize(
    ("word", "severities", "verdict"),
    [
        ("pass", [], "pass"),
        ("pass", ["major", "minor"], "pass"),
        ("pass", ["minor", "blocker"], "fail"),
        ("fail", [], "fail"),
    ],
)
def test_a_pass_with_a_blocker_is_a_fail(word, severities, verdict):
    findings = [{"severity": severity, "message": "m"} for severity in severities]
    given = {"verdict": word, "summary": "s", "findings": findings}
    assert Question().fault_in(given) is None
    assert Question().read(given)["verdict"] == verdict


@pytest.mark.parametrize(
    "keys",
    [
        {"verdict": "PASS"},
        {"verdict": True},
        {"summary": None},
        {"findings": "none"},
        {"findings": ["bad"]},
        {"findings": [{"severity": "fatal", "message": "m"}]},
        {"findings": [{"severity": "minor"}]},
        {"findings": [{"severity": "minor", "message": "m", "line": True}]},
        {"findings": [{"severity": "minor", "message": "m", "file": 3}]},
    ],
)
def test_a_misshapen_answer_is_no_verdict(keys):
    assert Question().fault_in({"verdict": "pass", "summary": "s"} | keys)
