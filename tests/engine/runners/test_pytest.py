import shlex
import sys

import pytest

from engine.runners import is_load_error

pytestmark = pytest.mark.slow

TESTS = """
    import pytest
    import lib

    def test_good(): lib.work()
    def test_bad(): print("a clue"); assert 1 == 2
    @pytest.mark.skip
    def test_skip(): pass
    @pytest.mark.xfail
    def test_xfail(): assert False
    @pytest.mark.parametrize("path", [__file__])
    def test_path(path): pass
"""
STATUSES = {
    "test_a.py::test_good": "passed",
    "test_a.py::test_bad": "failed",
    "test_a.py::test_skip": "skipped",
    "test_a.py::test_xfail": "skipped",
    "test_a.py::test_path[./test_a.py]": "passed",
}


@pytest.fixture(autouse=True)
def sample(project):
    project.write({"test_a.py": TESTS, "lib.py": "def work(): pass"})


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("python -m pytest -q -p no:cacheprovider", True),
        ("pytest -p no:junitxml >/dev/null", True),
        ("pytest -n 2", True),
        ("PYTHONPATH=src pytest", True),
        ("PYTEST_ADDOPTS=-q pytest", True),
        ("make test", False),
    ],
)
def test_however_it_is_started(project, command, expected):
    project.write({"Makefile": "test:\n\tpytest -p no:junitxml\n"})
    outcome = project.run(command)
    assert (outcome.statuses, outcome.report.problem) == (STATUSES, None)
    assert (outcome.expected, outcome.suites) == (expected, {"test_a.py": "passed"})
    detail = outcome.report.tests["test_a.py::test_bad"].detail
    assert "assert 1 == 2" in detail
    assert "a clue" in detail


def test_the_users_own_report_and_path_are_kept(project):
    project.write({"pytest.ini": "[pytest]\naddopts = --junitxml=own.xml", "x/lib2.py": ""})
    project.write({"lib.py": "import lib2\ndef work(): pass"})
    project.env["PYTHONPATH"] = "x"
    assert project.run("pytest").statuses == STATUSES
    assert (project.folder / "own.xml").exists()


HOSTILE = "--disable-plugin-autoload -p no:junitxml"
BY_PATH = shlex.quote(sys.executable)


@pytest.mark.parametrize(
    ("command", "addopts", "recipe"),
    [
        ("make test", "", "PYTHONPATH=. python -m pytest -p no:junitxml"),
        ("make test", HOSTILE, "sh ci/test.sh"),
        ("make test", "--junitxml=own.xml", "PYTHONPATH=. pytest"),
        ("make test", HOSTILE, "PYTEST_ADDOPTS=-q pytest"),
        ("pytest", HOSTILE, ""),
        (f"{BY_PATH} -m pytest -n 1", "--disable-plugin-autoload -p xdist --junitxml=own.xml", ""),
        ("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTHONPATH=. pytest -p no:junitxml", "", ""),
    ],
)
def test_settings_that_hide_plugins_or_junit_cost_no_report(project, command, addopts, recipe):
    project.write({"pytest.ini": f"[pytest]\naddopts = {addopts}"})
    project.write({"Makefile": f"test:\n\t{recipe}\n", "ci/test.sh": "PYTHONPATH=. pytest"})
    outcome = project.run(command)
    assert (outcome.statuses, outcome.report.problem) == (STATUSES, None)
    assert (project.folder / "own.xml").exists() == ("own.xml" in addopts)


@pytest.mark.parametrize("command", [f"PYTHONPATH=. {BY_PATH} -m pytest", "python -I -m pytest"])
def test_a_pytest_out_of_the_plugins_reach_writes_junit_unless_the_user_has_a_say(project, command):
    project.write({"test_a.py": "def test_a(): pass"})
    assert project.run(command).statuses == {"test_a::test_a": "passed"}
    project.write({"pytest.ini": "[pytest]\naddopts = --junitxml=own.xml"})
    outcome = project.run(command)
    assert (outcome.code, outcome.expected, outcome.report) == (0, False, None)
    assert (project.folder / "own.xml").exists()


def test_twice_in_one_command(project):
    outcome = project.run("pytest -k good && pytest -k 'good or bad'")
    assert outcome.statuses == {
        "test_a.py::test_good": "passed",
        "test_a.py::test_good #2": "passed",
        "test_a.py::test_bad": "failed",
    }


@pytest.mark.parametrize(
    ("source", "conftest"),
    [
        ("import os; os._exit(0)", ""),
        ("import os; os._exit(0)", "import lib"),
        ("raise SystemExit(0)", "import lib"),
        ("def work(): import os; os._exit(0)", ""),
        ("def work(): import pytest; pytest.exit('', returncode=0)", ""),
        ("def work(): pass", "def pytest_sessionfinish(session): session.exitstatus = 0"),
        ("def work(): pass", "def pytest_runtestloop(): return True"),
    ],
)
def test_an_early_exit_is_a_problem(project, source, conftest):
    project.write({"lib.py": source, "conftest.py": conftest})
    outcome = project.run("python -m pytest")
    assert outcome.code == 0
    assert outcome.report.problem


def test_an_early_exit_shows_in_junit_too(project):
    project.write({"lib.py": "def work(): import pytest; pytest.exit('', returncode=0)"})
    outcome = project.run("pytest --junitxml=r.xml", junit="r.xml")
    assert (outcome.code, outcome.statuses) == (0, {})
    assert outcome.report.problem


def test_a_module_in_place_of_pytest_leaves_no_report(project):
    project.write({"pytest.py": "print('5 passed')"})
    outcome = project.run("python -m pytest")
    assert (outcome.code, outcome.expected, outcome.report) == (0, True, None)


@pytest.mark.parametrize(("junit", "name"), [(None, "test_a.py"), ("r.xml", "test_a")])
def test_a_file_that_did_not_load_is_followed(project, junit, name):
    project.write({"test_b.py": "def test_other(): pass"})
    for source, status in [
        ("raise ImportError", "failed"),
        ("import pytest; pytest.skip(allow_module_level=True)", "skipped"),
        ("def work(): pass", "passed"),
    ]:
        project.write({"lib.py": source})
        outcome = project.run("pytest --junitxml=r.xml", junit)
        assert outcome.suites[name] == status
        assert any(map(is_load_error, outcome.statuses)) == (status == "failed")
        assert junit or outcome.statuses["test_b.py::test_other"] == "passed"


def test_a_pytest_that_tests_start_is_no_evidence(project):
    outer = """
        import os, subprocess, sys
        pytest_plugins = "pytester"

        def test_nested(pytester):
            assert "PYTEST_ADDOPTS" not in os.environ and "PYTHONPATH" not in os.environ
            pytester.makepyfile("def test_inner(): assert False")
            pytester.runpytest().assert_outcomes(failed=1)
            assert subprocess.run([sys.executable, "-m", "pytest"], env={}).returncode == 1
            assert subprocess.run(["pytest"]).returncode == 1
    """
    project.write({"test_a.py": outer})
    outcome = project.run("pytest")
    assert (outcome.statuses, outcome.report.problem) == (
        {"test_a.py::test_nested": "passed"},
        None,
    )


@pytest.mark.parametrize("command", ["pytest", "pytest -n 1"])
def test_fixtures_subtests_and_known_failures(project, command):
    tests = """
        import pytest, unittest

        @pytest.fixture
        def late():
            yield
            raise OSError
        def test_teardown(late): pass
        def test_both(late): assert False
        def test_setup(missing): pass
        def test_parts(subtests):
            with subtests.test("a", n=0): assert False
            with subtests.test(n=1): raise unittest.SkipTest
            with subtests.test(): pass
        @pytest.mark.xfail(strict=True)
        def test_known(): assert False
        @pytest.mark.xfail(strict=True)
        def test_mended(): pass
        @pytest.mark.xfail
        def test_lucky(): pass

        class TestOld(unittest.TestCase):
            def test_parts(self):
                with self.subTest("a", n=0): assert False
                with self.subTest(n=1): self.skipTest("")
                with self.subTest(): pass
            @unittest.expectedFailure
            def test_mended(self): pass
    """
    project.write({"test_a.py": tests})
    outcome = project.run(command)
    parts = {"": "passed", " (subtest)": "passed"}
    parts |= {" (subtest a, n=0)": "failed", " (subtest n=1)": "skipped"}
    # xdist puts a subtest's values in quotes.
    statuses = {name.replace("'", ""): status for name, status in outcome.statuses.items()}
    assert {name.removeprefix("test_a.py::"): status for name, status in statuses.items()} == {
        "test_teardown": "failed",
        "test_both": "failed",
        "test_both (teardown) (error outside a test)": "failed",
        "test_setup": "failed",
        **{f"test_parts{part}": status for part, status in parts.items()},
        "test_known": "skipped",
        "test_mended": "passed",
        "test_lucky": "passed",
        **{f"TestOld::test_parts{part}": status for part, status in parts.items()},
        "TestOld::test_mended": "passed",
    }
    marked = [test.id for test in outcome.report.tests.values() if test.expected_to_fail]
    assert marked == [
        f"test_a.py::{n}" for n in ("test_known", "test_mended", "TestOld::test_mended")
    ]
    assert outcome.report.problem is None


SUBTESTS = "def test_a(subtests):\n  for n in (0, 1):\n    with subtests.test(n=n): assert n"
# As pytest-cov fails a run that is below its bar.
BAR = """
    import pytest
    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(session):
        yield
        session.testsfailed += 1
"""
LATE_BAR = "def pytest_sessionfinish(session): session.exitstatus = 1"


@pytest.mark.parametrize(
    ("command", "files", "code", "named"),
    [
        ("pytest && exit 7", {"test_b.py": SUBTESTS, "test_c.py": "import nothing"}, 7, None),
        ("pytest -n 1", {"test_b.py": SUBTESTS, "test_c.py": "import nothing"}, 0, None),
        ("pytest", {"conftest.py": BAR}, 1, None),
        ("pytest", {"conftest.py": LATE_BAR}, 1, None),
        ("pytest", {"pytest.ini": "[pytest]\naddopts = -x"}, 1, "`-x`"),
        ("pytest -x", {"test_a.py": SUBTESTS}, 1, "`-x`"),
        ("pytest --maxfail 2", {"test_0.py": SUBTESTS}, 1, "`--maxfail=2`"),
    ],
)
def test_where_failures_are_allowed_the_exit_code_shows_the_rest(
    project, command, files, code, named
):
    project.write(files)
    project.env["ENGINE_ALLOW_FAILURES"] = "1"
    outcome = project.run(command)
    assert outcome.code == code
    assert named in outcome.report.problem if named else outcome.report.problem is None


def test_a_pytest_that_runs_no_test(project):
    outcome = project.run("pytest --help && pytest --collect-only")
    assert (outcome.code, outcome.expected, outcome.report) == (0, False, None)


@pytest.mark.parametrize(
    ("command", "name"),
    [("pytest sub", "sub/deep/test_a.py::test_a"), ("cd sub/deep && pytest", "test_a.py::test_a")],
)
def test_names_start_where_pytest_did_wherever_its_root_is(project, command, name):
    project.write({"sub/pytest.ini": "[pytest]", "sub/deep/test_a.py": "def test_a(): pass"})
    outcome = project.run(command)
    assert (outcome.code, outcome.statuses) == (0, {name: "passed"})


@pytest.mark.parametrize(("options", "is_isolated"), [("", True), ("-d --tx popen", False)])
def test_tests_in_other_processes_are_not_taken_for_isolated(project, options, is_isolated):
    assert project.run(f"pytest {options}").statuses == STATUSES
    assert any(project.root.glob("scratch*/runs/1/isolated")) is is_isolated
