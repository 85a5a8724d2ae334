"""What makes one check pass: its report, its options, and a clean checkout."""

import pytest

from tests.engine.gate.kit import ONCE, checks_of, codes_of, try_each, writes
from tests.support.missions import CHECK, MEND, PYTEST, TEST

pytestmark = pytest.mark.slow

# A runner of no known kind. It reports each line of `results`: a name, and perhaps an outcome.
RUNNER = """\
test -e results || exit 0
{ echo '<testsuite>'
  while read -r name outcome; do
    echo "<testcase classname='c' name='$name'>${outcome:+<$outcome/>}</testcase>"
  done < results
  echo '</testsuite>'; } > report.xml
! grep -q failure results || exit $(cat status 2>/dev/null || echo 1)
"""
REPORTED = {"run": "sh tests/run.sh", "name": "unit", "junit": "report.xml"}
STALE = (
    "<testsuite><testcase classname='c' name='a'/><testcase classname='c' name='b'/></testsuite>"
)


def results(*lines):
    return writes({"results": "".join(f"{line}\n" for line in lines)})


@pytest.fixture
def tally(project):
    """Counts runs in a folder that every sandbox shares."""
    (folder := project.root / "tally").mkdir()
    return folder


def test_any_runners_report_must_be_fresh_and_hold_the_old_tests(project):
    project.commit({"tests/run.sh": RUNNER, "results": "a\nb failure\n"})
    ran, _ = try_each(
        project,
        "rm results",
        writes({"results": None, "report.xml": STALE}),
        results("a"),
        results("a", "b skipped"),
        results("a", "b failure") + "; echo 0 > status",
        results("a", "b", "new skipped"),
        checks=[REPORTED],
    )
    missing, vanished = ["report_missing"] * 2, ["tests_vanished"] * 2
    assert codes_of(ran) == [*missing, *vanished, "tests_failed", None]
    assert ran.code == 0
    assert ran.task["checks"][0]["tests"] == {"passed": 2, "skipped": 1}


def test_allow_preexisting_excuses_the_old_failures_and_nothing_else(project):
    project.commit({"tests/run.sh": RUNNER, "results": "a\nb failure\n"})
    ran, reasons = try_each(
        project,
        results("a failure", "b failure"),
        results("a", "b failure", "new failure"),
        results("b failure"),
        "echo 139 > status",
        results("a", "b failure", "new"),
        checks=[REPORTED | {"allow_preexisting": True}],
    )
    assert [reason[-1] for reason in reasons[:3]] == ["a", "w", "a"]
    assert "exited with 139" in reasons[3]
    assert ran.code == 0


def test_proof_needs_a_test_that_fails_without_the_fix(project):
    project.commit({"tests/test_calc.py": TEST.replace("(2, 3) == 5", "(2, 0) == 2")})
    ran, _ = try_each(
        project,
        MEND,
        f"{MEND}; " + writes({"tests/test_new.py": TEST}),
        checks=[{"run": PYTEST, "proof": True}],
    )
    assert codes_of(ran) == ["no_proof", None]
    assert ran.code == 0, ran


@pytest.mark.parametrize(("retries", "code"), [(1, 1), (2, 0)])
def test_a_late_pass_is_flaky(project, tally, retries, code):
    third_time = f"{CHECK} && echo >> {tally}/runs && test $(wc -l < {tally}/runs) = 3"
    check = {"run": third_time, "retries": retries}
    ran = project.run(MEND, checks=[check], sandbox={"write": str(tally)}, limits=ONCE)
    assert ran.code == code
    assert ran.task["checks"][0].get("flaky", False) == (code == 0)
    assert (tally / "runs").read_text() == "\n" * (retries + 1)


def test_feedback_names_the_failures_within_its_limit_and_reaches_the_worker(project):
    noisy = """import pytest
from calc import add
@pytest.mark.parametrize("n", range(1, 41))
def test_add(n):
    print("noise " * 5000)
    assert add(0, n) == n, f"wanted {n}"
"""
    project.commit({"tests/test_calc.py": noisy})
    heeds = f"sed -n '/last attempt/,$p' | grep -q 'wanted 1' && {MEND}"
    ran, _ = try_each(project, "true", heeds, checks=[PYTEST])
    feedback = ran.events("attempt.ended")[0]["feedback"]
    assert "40 tests failed" in feedback
    assert "tests/test_calc.py::test_add[1]" in feedback
    assert len(feedback) < 7000
    assert ran.code == 0


def test_each_check_starts_from_the_commits_own_files(project):
    project.commit({".gitignore": "*.local\n"})
    litter = "touch made ~/made $TMPDIR/made; echo >> calc.py"
    clean = "! ls made || exit 1; test ! -e ~/made -a ! -e $TMPDIR/made && git diff --quiet"
    ran, reasons = try_each(
        project,
        f"touch needed.local; {MEND}",
        f"touch needed; {MEND}",
        checks=[litter, clean, "ls needed*", CHECK],
    )
    assert reasons[0].startswith("check `ls needed*`")
    assert [check["status"] for check in checks_of(ran)][:3] == ["passed", "passed", "failed"]
    assert ran.code == 0
    assert project.changed(ran.branch) == ["calc.py", "needed"]


def test_the_same_failure_twice_ends_the_task(project, tally):
    ran = project.run(
        "echo same > file",
        checks=[f"echo >> {tally}/runs; false"],
        sandbox={"write": str(tally)},
        limits={"attempts": 5},
    )
    assert (ran.code, ran.task["attempts"]) == (1, 2)
    assert ran.events("task.ended")[0]["code"] == "stuck"
    assert (tally / "runs").read_text() == "\n\n\n"  # the base, and each attempt


def test_new_files_with_the_same_failure_are_not_stuck_and_a_slow_check_fails(project):
    check = {"run": "test -e file && sleep 600", "timeout": 1}
    ran = project.run("echo $ENGINE_ATTEMPT > file", checks=[check], limits={"attempts": 2})
    assert ran.task["reason"].endswith("timed out after 1s (after 2 attempts)")


def test_a_check_that_cannot_start_is_refused_before_any_session(project):
    ran = project.run(MEND, checks=["no-such-runner"])
    assert ran.code == 2
    assert "cannot start (exit 127)" in ran.stderr
