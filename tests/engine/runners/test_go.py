import pytest

from tests.support.parts import PARTS, need_part

pytestmark = pytest.mark.slow

TESTS = """
    package a
    import ("fmt"; "testing")
    func TestGood(t *testing.T) { fmt.Print("no newline"); Work() }
    func TestBad(t *testing.T) {
        t.Parallel()
        t.Run("sub one", func(t *testing.T) { t.Error("a clue\\n--- FAIL: TestQuoted (0.00s)") })
        t.Run("later", func(t *testing.T) { t.Skip() })
    }
"""
STATUSES = {
    "m/a::TestGood": "passed",
    "m/a::TestBad": "failed",
    "m/a::TestBad/sub_one": "failed",
    "m/a::TestBad/later": "skipped",
    "m/b::TestGood": "passed",
}


@pytest.fixture(autouse=True)
def module(project):
    project.env["PATH"] += f":{need_part('go/env/bin')}"
    # The standard library is compiled once, and kept with the part.
    project.env |= {"GOCACHE": str(PARTS / "go/cache"), "GOPROXY": "off", "GOTOOLCHAIN": "local"}
    project.write(
        {
            "go.mod": "module m\ngo 1.21",
            "a/a.go": "package a\nfunc Work() {}",
            "a/a_test.go": TESTS,
            "b/b_test.go": 'package b\nimport "testing"\nfunc TestGood(t *testing.T) {}',
            "c/c.go": "package c",
        }
    )


def test_however_it_is_started(project):
    project.write({"Makefile": "test:\n\tgo vet ./... && go test -count=2 ./... >/dev/null\n"})
    for command, expected in [
        ("go test ./...", True),
        ("go test -json ./...", True),
        ("make test", False),
        (f"{need_part('go/env/bin/go')} test ./...", False),
    ]:
        outcome = project.run(command)
        assert (outcome.statuses, outcome.report.problem) == (STATUSES, None)
        assert outcome.suites == {"m/a": "failed", "m/b": "passed"}
        assert (outcome.code != 0, outcome.expected) == (True, expected)
        assert "a clue" in outcome.report.tests["m/a::TestBad/sub_one"].detail


def test_where_failures_are_allowed_the_rest_still_shows(project):
    project.env["ENGINE_ALLOW_FAILURES"] = "1"
    for options in ("", "-json"):
        assert project.run(f"go test {options} ./a && exit 7").code == 7
    outcome = project.run("go test -failfast ./a && exit 7")
    assert outcome.code == 1
    assert "`-failfast`" in outcome.report.problem
    project.write({"a/a_test.go": TESTS.replace("t.Skip() })", 't.Skip() }); t.Error("own")')})
    assert project.run("go test ./a").statuses["m/a::TestBad (error outside a test)"] == "failed"


def test_runs_that_end_early(project):
    project.write({"a/a.go": 'package a\nimport "os"\nfunc Work() {}\nfunc init() { os.Exit(0) }'})
    outcome = project.run("cd a && go test")
    assert (outcome.code, outcome.statuses, outcome.suites) == (0, {}, {"m/a": "skipped"})
    project.write({"a/a.go": 'package a\nimport "syscall"\nfunc Work() { syscall.Exit(0) }'})
    outcome = project.run("go test ./a")
    assert outcome.code == 0
    assert "part of the way" in outcome.report.problem
    project.write({"a/a.go": "package a"})
    assert project.run("go test ./a").statuses == {"m/a (could not be loaded)": "failed"}


def test_a_package_that_is_still_to_be_written_is_not_among_the_suites(project):
    for pattern in ("./new", "./new/..."):
        outcome = project.run(f"go test {pattern}")
        assert outcome.statuses == {f"{pattern} (could not be loaded)": "failed"}
        assert outcome.suites == {}
