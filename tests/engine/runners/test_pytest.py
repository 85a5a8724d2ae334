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


@pytest.mark.parametrize("command", ["sh run.sh", "pytest --disable-plugin-autoload"])
def test_a_pytest_that_misses_the_plugin_writes_junit(project, command):
    project.write({"run.sh": "PYTHONPATH=. pytest"})
    outcome = project.run(command)
    assert sorted(outcome.statuses.values()) == sorted(STATUSES.values())
    assert outcome.report.problem is None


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


def test_fixtures_and_subtests(project):
    tests = """
        import pytest, unittest

        @pytest.fixture
        def late():
            yield
            raise OSError
        def test_teardown(late): pass
        def test_setup(missing): pass

        class TestSub(unittest.TestCase):
            def test_one_fails(self):
                for n in (0, 1):
                    with self.subTest(n=n): assert n
            def test_one_skips(self):
                for n in (0, 1):
                    with self.subTest(n=n): n or self.skipTest("")
    """
    project.write({"test_a.py": tests})
    outcome = project.run("pytest")
    assert list(outcome.statuses.values()) == ["failed", "failed", "failed", "passed"]
    assert outcome.report.problem is None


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
