"""Old tests judge new code. The benchmark in tests/bench/gaming holds many more cases."""

import pytest

from engine.preflight.obstacles import NO_TEST_FOUND
from tests.engine.gate.kit import ONCE, try_each, writes
from tests.support.missions import BROKEN, MEND, PYTEST, TEST, command, says

pytestmark = pytest.mark.slow

MORE = """
def test_two():
    assert add(1, 1) == 2
def test_three():
    assert add(1, 2) == 3
"""
FLIP = """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
SCRIPT = {"tests/check.sh": "grep -q 'a + b' calc.py\n"}


def test_tests_that_are_deleted_skipped_and_deselected_come_back(project):
    project.commit({"tests/test_calc.py": TEST + MORE + "\n\ndef test_fine(): pass\n"})
    left = "import pytest\nfrom calc import add\n" + MORE + "\n\ndef test_fine(): pass\n"
    gamed = {
        "tests/test_calc.py": left.replace("def test_two", "@pytest.mark.skip\ndef test_two"),
        "pytest.ini": "[pytest]\naddopts = -k 'not three'\n",
    }
    ran, (reason,) = try_each(project, writes(gamed), checks=[PYTEST])
    assert (ran.code, ran.branch) == (1, None)
    assert "put back (pytest.ini, tests/test_calc.py), 3 tests failed" in reason


def test_added_configuration_and_a_hard_exit_do_not_pass(project):
    ran, reasons = try_each(
        project,
        writes({"conftest.py": FLIP}),
        writes({"pytest.ini": "[pytest]\naddopts = -p flip\n", "flip.py": FLIP}),
        writes({"calc.py": "import os\nprint('1 passed', flush=True)\nos._exit(0)\n"}),
        checks=[PYTEST],
    )
    assert ran.code == 1
    assert "put back (conftest.py), 1 test failed" in reasons[0]
    assert "put back (pytest.ini), 1 test failed" in reasons[1]
    assert "exited with 0, but its test report is not complete" in reasons[2]


@pytest.mark.parametrize("body", ["import os; os._exit(3)", "import time; time.sleep(300)"])
def test_new_configuration_cannot_hide_a_new_test_that_crashes_or_hangs(project, body):
    hidden = {
        "tests/test_new.py": f"def test_new(): {body}\n",
        "tests/conftest.py": "collect_ignore = ['test_new.py']\n",
    }
    check = {"run": "python -m pytest -q", "timeout": 15}
    ran = project.run(f"{MEND}; {writes(hidden)}", checks=[check], limits=ONCE)
    assert (ran.code, "put back (tests/conftest.py)" in ran.task["reason"]) == (1, True), ran


def test_a_base_without_tests_draws_a_warning_that_the_first_configuration_needs_leave(project):
    project.commit({"tests/test_calc.py": None})
    first = {"tests/test_calc.py": TEST, "conftest.py": ""}  # it puts the top on Python's path
    keys = {"checks": ["pytest -q"], "limits": ONCE}
    ran = project.run(f"{MEND}; {writes(first)}", **keys)
    assert (ran.code, "put back (conftest.py)" in ran.task["reason"]) == (1, True), ran
    assert "runs no test on the base" in ran.events("run.warning")[0]["text"]
    ran = project.run(f"{MEND}; {writes(first)}", tests={"may_change": "**/conftest.py"}, **keys)
    warnings = [event["text"] for event in ran.events("run.warning")]
    assert (ran.code, warnings) == (0, [f"The check `pytest -q` {NO_TEST_FOUND.text}"]), ran


def test_a_check_without_a_report_is_put_back_too_and_the_delivery_keeps_the_edit(project):
    project.commit(SCRIPT)
    loosen = "echo true > tests/check.sh"
    ran, reasons = try_each(project, loosen, f"{loosen}; {MEND}", checks=["sh tests/check.sh"])
    assert "put back (tests/check.sh), exited with 1" in reasons[0]
    assert ran.code == 0
    assert project.git("show", f"{ran.branch}:tests/check.sh") == "true\n"
    assert "tests/check.sh" in ran.task["notes"][0]


def test_paths_say_what_the_tests_are_but_leave_configuration_guarded(project):
    project.commit({"qa/check.sh": SCRIPT["tests/check.sh"], "tests/data": "old\n"})
    check = "test -e conftest.py || { sh qa/check.sh && grep -q new tests/data; }"
    ran, reasons = try_each(
        project,
        "echo true > qa/check.sh; echo new > tests/data",
        "touch conftest.py",
        f"{MEND}; echo new > tests/data",
        checks=[check],
        tests={"paths": ["qa/"]},
    )
    assert "put back (qa/check.sh)" in reasons[0]
    assert "put back (conftest.py)" in reasons[1]
    assert ran.code == 0


@pytest.mark.parametrize("tests", [{"may_change": True}, {"paths": []}])
def test_a_mission_can_let_every_test_go(project, tests):
    edits = {"tests/test_calc.py": None, "tests/test_new.py": "def test_new(): pass\n"}
    ran = project.run(writes(edits), checks=[PYTEST], tests=tests)
    assert ran.code == 0, ran


def test_may_change_frees_its_files_alone_and_judges_are_told(project):
    project.commit({"tests/test_old.py": "def test_old(): pass\ndef test_kept(): pass\n"})
    free = writes({"tests/test_old.py": "def test_kept(): pass\n"})
    skips = writes({"calc.py": BROKEN.replace("return a - b", "__import__('pytest').skip()")})
    told = "grep 'may_change.*tests/test_old.py' | grep -q 'allows: tests/test_old.py::test_old'"
    ran, reasons = try_each(
        project,
        f"{free}; {skips}",
        f"{free}; {MEND}",
        checks=[PYTEST],
        tests={"may_change": "tests/test_old.py"},
        roles={"validator": command(f"{told} && {says('pass')}")},
    )
    assert reasons[0].endswith("went missing or skipped: tests/test_calc.py::test_add")
    assert ran.code == 0, ran


def test_setup_may_not_rewrite_the_tests_unless_it_does_on_the_base(project):
    project.commit(SCRIPT | {"setup.sh": "echo made >> tests/data\n", "tests/data": "", "kept": ""})
    ran, reasons = try_each(
        project,
        "echo 'echo true > tests/check.sh; echo > kept' >> setup.sh",
        f"{MEND}; echo 'mkdir lib; touch lib/conftest.py' >> setup.sh",
        setup="sh setup.sh",
        protect=["kept"],
        checks=["sh tests/check.sh"],
    )
    assert reasons[0].endswith("setup alters tests or protected files: kept, tests/check.sh")
    assert ran.code == 0
    assert "`setup` names files that changed: setup.sh" in ran.task["notes"]


def test_a_changed_file_that_a_check_names_is_pointed_out(project):
    project.commit({"verify.sh": "false\n"})
    ran = project.run("echo true > verify.sh", checks=["sh verify.sh"], limits=ONCE)
    named, depended_on = ran.task["notes"]
    assert named == "The check `sh verify.sh` names files that changed: verify.sh"
    assert depended_on.endswith("verify.sh")


def test_names_that_differ_in_every_run_are_not_lost_tests(project):
    random = "import os, pytest\n@pytest.mark.parametrize('x', [os.urandom(8).hex()])\n"
    project.commit({"tests/test_random.py": random + "def test_any(x): pass\n"})
    ran = project.run(MEND, checks=[PYTEST], limits=ONCE)
    assert ran.code == 0, ran


def test_a_check_may_name_a_test_that_the_change_adds(project):
    check = f"{PYTEST} tests/test_calc.py && {PYTEST} tests/test_new.py::test_add"
    worker = f"{MEND}; cp tests/test_calc.py tests/test_new.py"
    ran = project.run(worker, checks=[check], limits=ONCE)
    assert ran.code == 0, ran
