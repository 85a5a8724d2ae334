import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.runners import TestResult, describe_failures, prepare


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("pytest", True),
        (".venv/bin/python3.12 -W error -m pytest -q 2>&1 | tail", True),
        ("# it's a comment\nset -e\nruff check . &&\n  A='b c' timeout 9 uv run pytest # x", True),
        ("(cd api && coverage run -m pytest) || true", True),
        ("cargo +nightly -q test --workspace", True),
        ("go -C api test ./...", True),
        ("npx vitest run", True),
        ("pip install pytest; echo pytest; grep 'cargo test' README.md", False),
        ("test -f done || pytest", False),
        ("if test -d tests; then\n pytest\nfi", False),
        ("cat <<EOF\npytest\nEOF", False),
        ("f() {\n pytest\n}", False),
        ("env -i pytest", False),
        ("docker run image pytest", False),
        ("pytest --version; go test -c; cargo test --no-run", False),
        ("PYTHONPATH=src .venv/bin/pytest --junitxml=r.xml", False),
        ("PATH=/opt/go/bin go test", False),
        (". ./env; cargo test", False),
        ("echo 'open; pytest", False),
    ],
)
def test_when_a_report_is_due(tmp_path, command, expected):
    collector = prepare(
        command, None, scratch=tmp_path, shared=tmp_path, cwd=tmp_path, environment={}
    )
    assert collector.expected == expected


def test_printed_summaries_are_no_evidence(project):
    assert project.run("echo; echo 'test result: ok. 3 passed'; echo '3 passed'").report is None


def test_a_missing_runner_still_exits_127(project):
    project.env["PATH"] = "/usr/bin:/bin"
    assert project.run("PYTHONPATH=src python3.999 -m pytest").code == 127


@pytest.mark.parametrize(
    "damage",
    [
        "mkfifo report",
        "ln -s ../../../output report",
        "echo '[1]' >report",
        """echo '{"id": 1, "status": "passed"}' >report""",
        "head -c 1000000 /dev/zero | tr '\\0' '[' >report",
    ],
)
def test_a_damaged_record_is_a_problem(project, damage):
    command = f'cd "$ENGINE_EVIDENCE"; mkdir 1; cd 1; echo pytest >runner; {damage}'
    assert project.run(command).report.problem.startswith("pytest started, and its report ")


def test_feedback_names_tests_and_gives_each_cause_once():
    tests = [
        TestResult("a", "failed", "\x1b[31mfirst cause"),
        TestResult("b", "failed", "\x1b[31mfirst cause"),
        TestResult("c", "failed", "start " + "x" * 9000 + " second cause"),
        TestResult("package", "failed", suite=True),
        TestResult("fine", "passed"),
    ]
    text = describe_failures(tests, "noise", 2000)
    assert text.startswith("3 failed:\n  a\n  b\n  c\n\n--- a\nfirst cause\n\n--- c\nstart x")
    assert text.endswith("x second cause")


def test_feedback_without_tests_is_the_end_of_the_output():
    assert describe_failures([], "x" * 99 + "the error", 9) == "the error"


@given(st.lists(st.integers(0, 3000), max_size=50), st.integers(0, 3000))
def test_feedback_keeps_to_its_limit(sizes, limit):
    tests = [TestResult(f"t{n}", "failed", str(n) * size) for n, size in enumerate(sizes)]
    assert len(describe_failures(tests, "tail" * 999, limit)) <= limit
