"""What each kind of ending tells a person to type, in the terminal, the summary and the page."""

import shlex

import pytest

from engine.cli.parser import parse_arguments
from engine.journal import events as e
from engine.journal.inbox import leave_message
from engine.journal.outcome import conclusion
from engine.reports.acknowledgement import acknowledgement
from engine.reports.next_commands import next_commands
from engine.reports.outlook import outlook_of
from tests.engine.reports.journals import BASE, Journal

COMMIT = "c" * 40


def begun(path, tasks=("main",), **fields):
    journal = Journal(path, tasks, **fields)
    journal.add(e.TaskStarted(task="main"))
    journal.add(e.AttemptStarted(task="main", attempt=1, round=1, onto=BASE, start=BASE))
    return journal


def passed(path):
    journal = Journal(path)
    journal.attempt("main")
    return journal.end("passed", branch="engine/x")


def failed_check(path, obstacle="", code="check_failed", exit_code=1):
    journal = begun(path)
    check = {"name": "tests", "status": "failed", "code": code, "exit_code": exit_code}
    journal.add(e.CheckEnded(**check, stage="base", commit=BASE, obstacle=obstacle))
    journal.add(e.AttemptSaved(task="main", commit=COMMIT, finished=True))
    journal.add(e.CheckEnded(**check, task="main", stage="attempt", commit=COMMIT))
    journal.add(e.StepEnded(task="main", commit=COMMIT, step="checks", status="failed", code=code))
    journal.add(e.TaskEnded(task="main", status="failed", code=code))
    return journal.end("failed", code=code)


def failed_attempt(path, step, code):
    journal = begun(path)
    journal.add(e.AttemptSaved(task="main", commit=COMMIT, finished=True))
    journal.add(e.StepEnded(task="main", commit=COMMIT, step=step, status="failed", code=code))
    journal.add(e.AttemptEnded(task="main", attempt=1, status="failed", code=code))
    journal.add(e.TaskEnded(task="main", status="failed", code="stuck"))
    return journal.end("failed", code="stuck")


def stopped(path, status, code, cause=None, other_fails=False):
    journal = begun(path, ("main", "other"), cost=1)
    journal.session("main", "worker", seconds=800, cause=cause)
    if other_fails:
        journal.fail("other", "It is wrong.")
    task_status = "failed" if code == "worker_gave_up" else status
    journal.add(e.TaskEnded(task="main", status=task_status, code=code))
    return journal.end(status, code=code)


def typed(history):
    """The commands, without the run's name, the mission's path and those that only read."""
    for command, _ in next_commands(history.situation()):
        if command.startswith("engine "):
            parse_arguments(shlex.split(command)[1:])  # it refuses what does not exist
    ours = (history.typed_name, history.state.started.launch.mission)
    commands = [shlex.split(command)[1:] for command, _ in next_commands(history.situation())]
    kept = [[word for word in words if word not in ours] for words in commands]
    return [" ".join(words) for words in kept if words[0] not in ("show", "diff")]


RETRY, REVISE = "resume --retry-failed", "revise --mission"


@pytest.mark.parametrize(
    ("make", "fields", "wanted"),
    [
        (passed, {}, ["merge engine/x", "pr", "revise ..."]),
        (failed_check, {}, [RETRY, REVISE]),
        (failed_check, {"exit_code": 127}, [REVISE]),
        (
            failed_attempt,
            {"step": "evidence", "code": "evidence_missing"},
            ["say main ...", RETRY, REVISE],
        ),
        (failed_check, {"obstacle": "cannot import `x`"}, [REVISE]),
        (failed_check, {"obstacle": "timed out", "code": "check_timeout"}, [RETRY, REVISE]),
        (stopped, {"status": "failed", "code": "worker_gave_up"}, ["say main ...", RETRY, REVISE]),
        (stopped, {"status": "interrupted", "code": "cancelled"}, ["resume"]),
        (stopped, {"status": "interrupted", "code": "cancelled", "other_fails": True}, [RETRY]),
        (stopped, {"status": "budget", "code": "time_limit"}, ["resume --limit time=4h"]),
        (stopped, {"status": "budget", "code": "context_limit"}, [REVISE]),
        (stopped, {"status": "unverified", "code": "diff_too_large"}, [REVISE]),
        (
            stopped,
            {"status": "budget", "code": "spend_limit", "cause": "budget", "other_fails": True},
            [f"{RETRY} --limit cost=2"],
        ),
    ],
)
def test_each_ending_names_the_commands_that_can_help(tmp_path, make, fields, wanted):
    assert typed(make(tmp_path, **fields)) == wanted


def test_what_kept_a_check_from_running_is_the_only_remedy(tmp_path):
    history = failed_check(tmp_path, "cannot import `x`", code="old_tests_failed")
    assert outlook_of(history.situation()).remedies == ["The check `tests` cannot import `x`"]


def test_an_answer_that_is_saved_is_not_asked_for_again(tmp_path):
    journal = Journal(tmp_path, [e.Outline(id="main", approve=True)])
    journal.attempt("main", granted_by="approve")
    history = journal.end("paused", "it waits for approval")
    assert typed(history) == ["approve main", "reject main", "resume"]
    leave_message(history.folder, "approve", "main")
    assert typed(history) == ["resume"]
    assert "waits" not in outlook_of(history.situation()).reason


def test_a_message_for_a_failed_task_names_the_resume_that_retries_it(tmp_path):
    said = acknowledgement(failed_check(tmp_path).situation(), "say", "main")
    assert said.endswith(" --retry-failed")


def test_a_message_for_a_task_that_a_pass_left_out_names_a_revision(tmp_path):
    journal = Journal(tmp_path, ["main", e.Outline(id="extra", optional=True)])
    journal.attempt("main")
    journal.fail("extra", "it is wrong")
    journal.gate(None, journal.read().state.head)
    said = acknowledgement(journal.end("passed").situation(), "say", "extra")
    assert "engine revise" in said


@pytest.mark.parametrize("steerable", [True, False])
def test_a_message_is_called_sent_only_if_the_worker_gets_it(tmp_path, steerable):
    journal = begun(tmp_path)
    worker = {"role": "worker", "name": "worker", "attempt": 1, "backend": "x", "model": None}
    journal.add(e.SessionStarted(task="main", session="s", **worker, steerable=steerable))
    with journal.folder.lock():
        said = acknowledgement(journal.read().situation(), "say", "main")
    assert said.startswith("Sent" if steerable else "Saved")


def test_each_failed_task_has_its_own_reason_in_the_headline(tmp_path):
    journal = Journal(tmp_path, list("abcdef"))
    for task, fault in zip("abcdef", "112345", strict=True):
        journal.fail(task, fault)
    reason = conclusion(journal.read().state).reason
    assert reason == "a, b: 1; c: 2; d: 3; for other reasons: e, f"


@pytest.mark.parametrize(
    ("make", "fields", "named"),
    [
        (failed_check, {}, "`tests` fails without the change too"),
        (failed_attempt, {"step": "checks", "code": "check_timeout"}, "raise its `timeout`"),
    ],
)
def test_a_failed_check_has_its_remedy(tmp_path, make, fields, named):
    (remedy,) = outlook_of(make(tmp_path, **fields).situation()).remedies
    assert named in remedy
