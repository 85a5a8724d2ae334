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
        with self.subTest(): assert False
        with self.subTest(): self.skipTest("")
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
        "test_a.T.test_parts": "failed",
    }
    assert "1 != 2" in outcome.report.tests["test_a.T.test_fails"].detail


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
