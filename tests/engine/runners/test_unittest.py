"""Evidence from `python -m unittest`."""

import pytest

TESTS = """
import os, subprocess, sys, unittest

class T(unittest.TestCase):
    def test_passes(self):
        assert sys.path[0] == os.getcwd() and "ENGINE_EVIDENCE_REPORT" not in os.environ
        subprocess.run(["python", "-m", "unittest", "test_a.T.test_fails"])
    def test_fails(self): self.assertEqual(1, 2)
    @unittest.skip("")
    def test_skipped(self): pass
    @unittest.expectedFailure
    def test_known(self): assert False
    def test_parts(self):
        with self.subTest("a", n=0): assert False
        with self.subTest(n=1): self.skipTest("")
        with self.subTest(value=Shy()): pass
    @unittest.expectedFailure
    def test_mended(self): pass
    def test_twice(self):
        self.addCleanup(lambda: 1 / 0)
        assert False

class Shy:
    def __repr__(self): raise TypeError
"""


@pytest.mark.parametrize(
    "command", ["python -m unittest", "python -W ignore -m unittest -v test_a"]
)
def test_each_outcome_is_recorded(project, command):
    project.write({"test_a.py": TESTS})
    outcome = project.run(command)
    assert (outcome.code, outcome.report.problem) == (1, None)
    assert outcome.statuses == {
        "test_a.T.test_passes": "passed",
        "test_a.T.test_fails": "failed",
        "test_a.T.test_skipped": "skipped",
        "test_a.T.test_known": "skipped",
        "test_a.T.test_mended": "passed",
        "test_a.T.test_parts": "passed",
        "test_a.T.test_parts (subtest a, n=0)": "failed",
        "test_a.T.test_parts (subtest n=1)": "skipped",
        "test_a.T.test_parts (subtest value=Shy)": "passed",
        "test_a.T.test_twice": "failed",
        "test_a.T.test_twice (teardown) (error outside a test)": "failed",
    }
    marked = [test.id for test in outcome.report.tests.values() if test.expected_to_fail]
    assert marked == ["test_a.T.test_known", "test_a.T.test_mended"]
    assert "1 != 2" in outcome.report.tests["test_a.T.test_fails"].detail


def test_where_failures_are_allowed_the_next_command_runs_unless_tests_were_left_out(project):
    project.write({"test_a.py": TESTS})
    project.env["ENGINE_ALLOW_FAILURES"] = "1"
    assert project.run("python -m unittest && exit 7").code == 7
    outcome = project.run("python -m unittest -f && exit 7")
    assert outcome.code == 1
    assert "`-f`" in outcome.report.problem


def test_a_module_that_did_not_load_shows_whether_it_was_mended_or_skipped(project):
    seen = []
    for source in (
        "1 / 0",
        "import unittest; raise unittest.SkipTest",
        "",
        "import os; os._exit(0)",
    ):
        project.write({"test_a.py": "import calc", "calc.py": source})
        outcome = project.run("python -m unittest")
        seen.append((outcome.suites.get("test_a"), outcome.report.problem is None))
    assert seen == [("failed", True), (None, True), ("passed", True), (None, False)]


def test_a_scripts_own_arguments_are_left_alone(project):
    project.write({"echo.py": "import sys; print(sys.argv[1:])"})
    outcome = project.run("python echo.py -m unittest; python -m unittest --help")
    assert "['-m', 'unittest']" in outcome.output
    assert outcome.report is None
