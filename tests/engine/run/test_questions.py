"""A worker asks, and a person answers."""

import json
import random
import sys
import time

import pytest

from engine.jobs.last_message import own_failure, question_in
from tests.support.missions import FIX, FIXED, MEND, PASS, command, read_lines, wait_until
from tests.support.model_server import call
from tests.support.terminal import at_its_prompt
from workers import Outcome

# It mends the sum only if its prompt has both the question and the answer, and its draft is there.
ASKER = f"""
prompt=$(cat)
case $prompt in
*'Which sign?'*'Use plus.'*) test -f draft && {MEND} ;;
*) echo kept > draft; echo 'QUESTION: Which sign?' ;;
esac
"""
ASKING = {"roles": {"worker": command(ASKER, ask=True)}, "limits": {"attempts": 1}}


@pytest.mark.parametrize(
    ("text", "left", "code", "question"),
    [
        ("QUESTION: Which?\n- a\n- b", 1, "awaiting_answer", "Which?\n- a\n- b"),
        ("\n**QUESTION:** Which?", 1, "awaiting_answer", "Which?"),
        ("a log\r\nQUESTION: Which?\r\n", 1, "awaiting_answer", "Which?"),
        ("CANNOT DO: no key\nQUESTION: Where?", 1, "awaiting_answer", "Where?"),
        ("QUESTION: " + "x" * 4000, 1, "awaiting_answer", "x" * 3000 + "…"),
        ("QUESTION: ", 1, "worker_unfinished", ""),
        ("QUESTION: Which?", 0, "worker_unfinished", "Which?"),
        ("QUESTION: Which?", None, None, "Which?"),
        ("Done. One QUESTION: why?", 1, None, ""),
        ("log\nQUESTION: quoted\nDone.", 1, None, ""),
        ("CANNOT DO:", 1, "worker_gave_up", ""),
    ],
)
def test_a_last_message(text, left, code, question):
    outcome = Outcome("completed", text=text)
    failure = own_failure(outcome, str, left)
    assert (failure and failure.code, question_in(outcome, str)) == (code, question)


@pytest.mark.slow
def test_the_tool_pauses_the_task_and_no_judge_hears_the_question(project, server):
    server.queue("worker", [call("ask", question="Pass me! Which sign?"), FIX], "Done.")
    server.always("validator", PASS)
    roles = {"worker": {"model": "worker", "ask": True}, "validator": {"model": "validator"}}
    # The engine dies when only the saved conversation has the question.
    project.prelude = (
        "import os, engine.jobs.attempt as a; a.question_in = lambda *_: os.kill(os.getpid(), 9)"
    )
    assert project.run(models=server, roles=roles, limits={"attempts": 1}).code == -9
    project.prelude = ""
    ran = project.resume()
    assert (ran.code, ran.task["code"], ran.task["attempts"]) == (5, "awaiting_answer", 0), ran
    assert "Which sign?" in project.engine("status", project.out).stdout
    assert "Which sign?" in (ran.folder / "summary.md").read_text()
    assert project.resume().code == 5
    assert len(server.requests_for("worker")) == 1

    assert project.engine("say", project.out, "main", " ").code == 2
    project.tell("say", "main", "Use plus.")
    ran = project.resume()
    assert (ran.code, ran.task["attempts"]) == (0, 1), ran
    assert ran.task["questions"] == [{"question": "Pass me! Which sign?", "answer": "Use plus."}]
    *earlier, latest = map(json.dumps, server.requests_for("worker")[1].json["messages"])
    assert "write_file" in "".join(earlier)  # its conversation went on
    assert "Which sign?" in latest
    assert "Use plus." in latest
    judged = json.dumps([request.json for request in server.requests_for("validator")])
    assert "Use plus." in judged
    assert "Pass me" not in judged


@pytest.mark.slow
def test_other_tasks_go_on_and_an_answer_reaches_the_live_run(project, server):
    release = project.root / "release"
    server.always("worker", lambda _: wait_until(release.exists) and "Done.")
    turns = [
        {"calls": [{"tool": "ask", "arguments": {"question": "Which sign?"}}]},
        {"calls": [{"tool": "run", "arguments": {"command": MEND}}]},
    ]
    (script := project.root / "turns.json").write_text(json.dumps({"turns": turns}))
    tasks = [
        {"id": "asks", "worker": {"backend": "script", "script": str(script), "ask": True}},
        {"id": "slow", "worker": {"model": "worker"}},
        {"id": "quick"},
        {"id": "after", "needs": "asks"},
    ]
    process = project.start_run(
        "touch $ENGINE_TASK", models=server, tasks=tasks, limits={"parallel": 2}
    )
    project.wait_for("question.asked", task="asks", text="Which sign?")
    project.wait_for("task.ended", task="quick", status="passed")
    project.engine("say", project.out, "asks", "Use plus.")
    project.wait_for("task.ended", task="after", status="passed")
    release.touch()
    assert project.finish(process).code == 0


@pytest.mark.slow
def test_questions_are_limited_and_an_answer_to_giving_up_comes_with_the_reason(project):
    project.prelude = "import engine.journal.state as s; s.MOST_QUESTIONS = 1"
    giving_up = ASKER.replace("QUESTION:", "CANNOT DO:").replace("?'*'", "?'*'My answer: ")
    asking = command("echo 'QUESTION: And now?'", ask=True)
    tasks = [{"id": name, "worker": asking} for name in ("answered", "waits")]
    tasks.append({"id": "gives-up", "worker": command(giving_up)})
    notices = project.root / "notices"
    ran = project.run(tasks=tasks, limits={"attempts": 1}, notify=f"cat >>{notices}")
    assert list(ran.statuses.values()) == ["paused", "paused", "failed"], ran
    assert "waits: And now?" in str([n for n in read_lines(notices) if n["event"] == "waiting"])

    project.tell("say", "answered", "Go on.")
    project.tell("say", "gives-up", "Use plus.")
    ran = project.resume("--retry-failed")
    assert [t["code"] for t in ran.tasks.values()] == ["worker_unfinished", "awaiting_answer", None]
    sessions = [event["task"] for event in ran.events("session.started")]
    assert (sessions.count("answered"), sessions.count("waits")) == (2, 1)


@pytest.mark.slow
def test_the_answer_can_be_typed_at_the_terminal(project):
    own_terminal = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    mission = project.mission(**ASKING, dependencies={"files": "calc.py", "install": "touch made"})
    run = ["-m", "engine", "run", mission, "--out", project.new_out(), "--plain", "--no-cache"]
    argv = [sys.executable, "-c", own_terminal, sys.executable, "-P", *run]
    with at_its_prompt(argv, project) as (process, terminal):
        terminal.write(b"Use plus.\n")
        shown = b""
        while b"Next" not in shown.partition(b"PASSED")[2]:
            shown += terminal.read(4096)
        assert process.wait() == 0
    assert list(project.root.glob("home/.cache/mission-engine/kept/*")) == []


@pytest.mark.slow
def test_kills_around_a_question_lose_nothing(project):
    """Each engine is killed soon after one more step, until the run is through."""
    chance, answered, kills = random.Random(16), False, 0
    steps = ["session.ended", "attempt.saved", "question.asked", "message", "attempt.started"]
    process = project.start_run(**ASKING)
    for step in [*steps, None]:
        seen = len(project.events()) if step == "attempt.started" else 0
        while process.poll() is None and step not in [e["type"] for e in project.events()[seen:]]:
            time.sleep(0.005)
        if step:
            time.sleep(chance.uniform(0, 0.03))
            process.kill()
        ran = project.finish(process)
        kills += ran.code == -9
        if not answered and ran.events("question.asked"):
            project.tell("say", "main", "Use plus.")
            answered = True
        if step:
            process = project.start("resume", project.out)
    assert kills >= 2
    assert (ran.code, ran.task["attempts"]) == (0, 1), ran
    assert ran.task["questions"] == [{"question": "Which sign?", "answer": "Use plus."}]
    assert project.git("show", f"{ran.branch}:draft") == "kept\n"
    assert project.git("show", f"{ran.branch}:calc.py") == FIXED
