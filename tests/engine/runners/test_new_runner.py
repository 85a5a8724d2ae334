"""A runner needs its record and its place in the table, and nothing else."""

import pytest

from engine import runners
from engine.onboarding.project import find_suites
from engine.runners import table
from engine.runners.reading import output_reader
from engine.runners.runner import PathPatterns, Shim, Suite, TestRunner

PROGRAM = """\
    #!/bin/sh
    [ "$1" = run ] || exit 0
    echo good adds
    echo bad subtracts
    exit 1
"""


def read(lines, tally):
    results = [line.split() for line in lines]
    for result, name in results:
        tally.add(name, "passed" if result == "good" else "failed")
    return any(result == "bad" for result, _ in results)


QUIZ = TestRunner(
    name="quiz",
    command="quiz run",
    shim=Shim(
        programs=("quiz",), script='[ "$1" = run ] || return\nbegin quiz\nrecord "$real" "$@"'
    ),
    read=output_reader(read),
    tests=PathPatterns(r"[^/]*\.quiz"),
    configuration=PathPatterns(r"/quiz\.conf"),
    find_suite=lambda folder: Suite("quiz run") if (folder / "quiz.conf").exists() else None,
)


@pytest.fixture(autouse=True)
def _installed(project, monkeypatch):
    monkeypatch.setattr(table, "RUNNERS", (*table.RUNNERS, QUIZ))
    project.write({"bin/quiz": PROGRAM, "quiz.conf": "", "Makefile": "test:\n"})
    (project.folder / "bin/quiz").chmod(0o755)
    project.env["PATH"] += f":{project.folder}/bin"


@pytest.mark.parametrize(("command", "is_due"), [("quiz run", True), ("sh -c 'quiz run'", False)])
def test_its_failing_test_is_named(project, command, is_due):
    outcome = project.run(command)
    assert (outcome.code, outcome.expected, outcome.report.problem) == (1, is_due, None)
    assert outcome.statuses == {"adds": "passed", "subtracts": "failed"}
    feedback = runners.describe_failures(outcome.report.tests.values(), "", 100)
    assert feedback == "1 failed:\n  subtracts"


def test_its_other_uses_pass_through(project):
    outcome = project.run("quiz version")
    assert (outcome.code, outcome.expected, outcome.report) == (0, False, None)


def test_its_files_are_known(project):
    assert runners.is_test_path("src/sums.quiz")
    assert runners.is_runner_config("quiz.conf")
    assert not runners.is_runner_config("src/quiz.conf")
    assert find_suites(project.folder) == [Suite("quiz run")]


def test_no_two_runners_share_a_name():
    names = [runner.name for runner in table.RUNNERS]
    assert len(set(names)) == len(names)


def test_a_recording_of_no_known_runner_is_a_problem(project):
    outcome = project.run('cd "$ENGINE_EVIDENCE"; mkdir 1; echo other >1/runner')
    assert outcome.report.problem
