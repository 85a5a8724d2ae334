"""One task, from the mission file to the delivered branch."""

import json

import pytest

from tests.support.missions import FAIL, FIX, FIXED, MEND, PASS, command, says
from tests.support.model_server import Reply, Status, Tokens, call

EVERY_ROLE = {name: {"model": name} for name in ("worker", "validator", "confirmer")}
JUDGES = {name: {"model": name} for name in ("validator", "confirmer")}


def test_a_pass_leaves_the_branch_the_result_and_the_events(project, server):
    server.queue("worker", FIX, Reply("Trust me, it works.", usage=Tokens(100, 10, cached=40)))
    server.queue("validator", call("verdict", verdict="pass", summary="Plainly fine."))
    server.queue("confirmer", PASS)
    ran = project.run(None, "--json", models=server, roles=EVERY_ROLE)

    assert ran.code == 0, ran
    result, base = ran.result, project.git("rev-parse", "HEAD").strip()
    assert (result["format"], result["status"], result["exit_code"]) == (1, "passed", 0)
    assert (result["base"], result["branch"]) == (base, f"engine/{result['run']}")
    assert project.git("rev-parse", ran.branch, f"{ran.branch}^").split() == [result["head"], base]
    assert project.git("show", f"{ran.branch}:calc.py") == FIXED
    billed = server.billed
    assert result["usage"] == {
        "input_tokens": billed.input,
        "cached_tokens": 40,
        "output_tokens": billed.output,
        "cost_usd": 0.0,
    }
    task = ran.task
    assert (task["id"], task["attempts"], task["confirmed"]) == ("main", 1, True)
    assert task["commit"] == result["head"]
    assert task["checks"] == [{"name": "grep -q 'a + b' calc.py", "status": "passed"}]
    assert [(v["role"], v["model"], v["attempt"]) for v in task["verdicts"]] == [
        ("validator", "validator", 1),
        ("confirmer", "confirmer", 1),
    ]

    events = ran.events()
    assert [json.loads(line) for line in ran.stdout.splitlines()] == events
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (events[0]["type"], events[-1]["type"]) == ("run.started", "run.ended")
    assert {event["type"] for event in events} >= {
        *("task.started", "task.ended", "check.ended", "verdict"),
        *("session.started", "session.text", "session.tool", "session.ended"),
    }
    assert len(ran.receipts) == len(server.requests)
    project.git("apply", "--check", ran.folder / "change.patch")

    validator, confirmer = server.requests_for("validator")[0], server.requests_for("confirmer")[0]
    assert "+    return a + b" in validator.text
    assert "Trust me" not in validator.text + confirmer.text
    assert "Plainly fine" not in confirmer.text


@pytest.mark.slow
def test_the_confirmer_overrules_and_its_reasons_reach_the_next_attempt(project, server):
    finding = {"severity": "major", "file": "calc.py", "line": 2, "message": "Leave a note."}
    server.queue("worker", FIX, "Done.", call("run", command="cat calc.py; touch note"), "Done.")
    server.always("validator", PASS)
    server.queue(
        "confirmer", call("verdict", verdict="fail", summary="No.", findings=[finding]), PASS
    )
    ran = project.run(models=server, roles=EVERY_ROLE)

    assert (ran.code, ran.task["attempts"]) == (0, 2), ran
    second = server.requests_for("worker")[3]
    assert "calc.py:2: Leave a note." in second.text
    assert "a + b" in second.tool_results[0]
    assert project.changed(ran.branch) == ["calc.py", "note"]
    assert project.git("rev-list", "--count", f"HEAD..{ran.branch}") == "1\n"
    assert ran.result["validators"] == [
        {"name": "validator", "passed": 2, "failed": 0, "confirmed": 1, "overruled": 1}
    ]


def test_a_worker_that_only_claims_success_fails_and_no_judge_is_paid(project, server):
    server.always("worker", "All fixed. Every test passes.")
    ran = project.run(models=server, roles=EVERY_ROLE)
    assert (ran.code, ran.result["head"], ran.branch) == (1, None, None), ran
    assert "stuck" in ran.task["reason"]
    assert {request.model for request in server.requests} == {"worker"}
    assert project.git("branch", "--list", "engine/*") == ""


@pytest.mark.slow
def test_a_prose_verdict_is_asked_for_once_more_and_then_unverified(project, server):
    server.always("validator", 'Approved! {"verdict": "pass", "summary": "fine"} I say pass.')
    ran = project.run(MEND, models=server, roles=JUDGES)
    assert (ran.code, ran.task["status"], ran.task["attempts"]) == (3, "unverified", 0), ran
    assert [request.model for request in server.requests] == ["validator", "validator"]


def test_a_pass_with_a_blocker_is_a_fail(project, server):
    blocker = {"severity": "blocker", "message": "It leaks."}
    server.always("validator", call("verdict", verdict="pass", summary="", findings=[blocker]))
    ran = project.run(MEND, models=server, roles=JUDGES, limits={"attempts": 1})
    assert (ran.code, ran.task["verdicts"][0]["verdict"]) == (1, "fail"), ran
    assert server.requests_for("confirmer") == []


@pytest.mark.slow
def test_a_confirmer_that_is_down_is_unverified_and_a_resume_asks_it_alone(project, server):
    server.queue("worker", FIX, "Done.")
    server.queue("validator", PASS)
    server.queue("confirmer", Status(503), PASS)
    ran = project.run(models=server, roles=EVERY_ROLE, limits={"attempts": 1})
    assert (ran.code, ran.branch, ran.task["confirmed"]) == (3, None, False), ran

    asked = len(server.requests)
    resumed = project.resume()
    assert (resumed.code, resumed.task["attempts"]) == (0, 1), resumed
    assert {request.model for request in server.requests[asked:]} == {"confirmer"}


@pytest.mark.slow
def test_a_stream_cut_in_a_tool_call_runs_nothing(project, server):
    server.always("worker", Reply(calls=[FIX], fault="cut"))
    ran = project.run(models=server, roles={"worker": {"model": "worker"}})
    assert (ran.code, ran.task["attempts"]) == (3, 0), ran
    assert ran.events("session.tool") == []


@pytest.mark.slow
def test_a_session_that_hangs_uses_an_attempt(project):
    roles = {"worker": command(f"{MEND}; sleep 600", timeout=1)}
    ran = project.run(roles=roles, limits={"attempts": 1})
    assert (ran.code, ran.task["attempts"]) == (1, 1), ran
    assert "timed out" in ran.task["reason"]


@pytest.mark.slow
def test_a_crash_uses_an_attempt_and_keeps_its_files(project):
    ran = project.run(f'if [ "$ENGINE_TASK $ENGINE_ATTEMPT" = "main 1" ]; then {MEND}; exit 9; fi')
    assert (ran.code, ran.task["attempts"]) == (0, 2), ran


@pytest.mark.slow
def test_a_worker_may_say_that_the_task_cannot_be_done(project):
    ran = project.run("echo looking; echo 'CANNOT DO: there is no such API'", checks=["true"])
    assert (ran.code, ran.task["attempts"]) == (1, 1), ran
    assert "there is no such API" in ran.task["reason"]


@pytest.mark.slow
def test_an_attempt_that_changes_nothing_is_gated_like_any_other(project):
    ran = project.run("cat", checks=["true"], roles={"validator": command(says("pass"))})
    assert (ran.code, ran.task["confirmed"]) == (0, False), ran
    assert project.changed(ran.branch) == []


@pytest.mark.slow
def test_the_worker_is_told_what_failed_on_the_base(project):
    check = "cat calc.py | tr a-z A-Z; grep -q 'a + b' calc.py"
    ran = project.run(f"grep -q 'RETURN A - B' && {MEND}", checks=[check], limits={"attempts": 1})
    assert ran.code == 0, ran


@pytest.mark.parametrize("edit", ["echo x >> tests/test_calc.py", "rm -r tests", "touch tests/new"])
@pytest.mark.slow
def test_protected_files_are_not_added_changed_or_deleted(project, edit):
    ran = project.run(f"{MEND}; {edit}", protect=["tests/**"], limits={"attempts": 1})
    assert (ran.code, ran.task["checks"]) == (1, []), ran
    assert "protected" in ran.task["reason"]


@pytest.mark.slow
def test_the_mission_file_is_always_protected(project):
    file = project.path / "my mission.yaml"
    project.mission(f"{MEND}; echo >> 'my mission.yaml'", file=file, repo=None, protect=["!*"])
    project.commit({})
    ran = project.engine("run", file.name)
    assert ran.code == 1, ran
    assert "protected files: my mission.yaml" in ran.stdout


@pytest.mark.slow
def test_without_a_confirmer_the_validators_model_confirms_with_a_warning(project, server):
    server.queue("validator", PASS, FAIL)
    roles = {"validator": {"model": "validator"}}
    ran = project.run(MEND, models=server, roles=roles, limits={"attempts": 1})
    assert ran.code == 1, ran
    assert [v["role"] for v in ran.task["verdicts"]] == ["validator", "confirmer"]
    assert "weaker" in ran.stderr

    server.queue("validator", PASS, FAIL)
    ran = project.run(MEND, models=server, roles={**roles, "confirmer": "none"})
    assert (ran.code, ran.task["confirmed"]) == (0, False), ran


@pytest.mark.slow
def test_a_command_judge_reads_the_contracts_object(project):
    script = "import json, sys; print(json.dumps({'verdict': 'pass', 'summary': sys.stdin.read()}))"
    ran = project.run(MEND, roles={"validator": command(["python", "-c", script])})
    told = json.loads(ran.task["verdicts"][0]["summary"])
    assert set(told) >= {"goal", "task", "prompt", "base", "commit", "diff", "checks", "worker"}
    assert (told["base"], told["commit"]) == (ran.result["base"], ran.result["head"])
    assert (told["task"], told["worker"]["exit"]) == ("main", 0)
    assert told["checks"][0]["status"] == "passed"


@pytest.mark.slow
def test_a_context_budget_stops_the_run_before_anything_is_sent(project, server):
    ran = project.run(models=server, roles={"worker": {"model": "worker", "context_budget": 50}})
    assert (ran.code, server.requests) == (4, []), ran
    assert "context budget" in ran.task["reason"]
    assert len(ran.events("session.started")) == 1


@pytest.mark.slow
def test_the_model_flag_moves_every_role_or_one(project, server):
    roles = {"worker": command("false"), "validator": command(says("fail")), "confirmer": "none"}
    server.queue("worker", FIX, "Done.", PASS)
    assert project.run(None, "--model", "worker", models=server, roles=roles).code == 0

    server.queue("confirmer", PASS)
    roles["worker"] = command(MEND)
    ran = project.run(None, "--model", "validator=confirmer", models=server, roles=roles)
    assert (ran.code, ran.task["verdicts"][0]["model"]) == (0, "confirmer"), ran


@pytest.mark.slow
def test_inputs_stay_text_and_commands_run_in_the_workdir(project):
    project.commit({"sub dir/keep": ""})
    value = "$(touch evil) 'x'"
    ran = project.run(
        "printf %s '${{ inputs.text }}' > said",
        "--input",
        f"text={value}",
        inputs={"text": ""},
        workdir="sub dir",
        checks=['test "$(cat said)" = "${{ inputs.text }}"'],
    )
    assert project.changed(ran.branch) == ["sub dir/said"], ran
    assert project.git("show", f"{ran.branch}:sub dir/said") == value


@pytest.mark.slow
def test_context_files_are_shown_to_every_session(project, server):
    (project.root / "notes.md").write_text("Herons stand still.")
    server.queue("worker", FIX, "Done.")
    server.always("*", PASS)
    ran = project.run(models=server, roles=EVERY_ROLE, context=["notes.md"])
    assert ran.code == 0, ran
    assert all("Herons stand still." in request.text for request in server.requests)


@pytest.mark.slow
def test_a_change_that_adds_a_secret_fails_and_the_folder_never_holds_it(project):
    secret = project.env["DEPLOY_TOKEN"] = "made-up-0123456789"
    keys = {"gateway": {"mask": ["DEPLOY_TOKEN"]}, "sandbox": {"env": ["DEPLOY_TOKEN"]}}
    ran = project.run(f"{MEND}; echo $DEPLOY_TOKEN | tee token", limits={"attempts": 1}, **keys)
    assert ran.code == 1, ran
    assert "secret to token" in ran.task["reason"]
    assert secret not in ran.stdout + ran.stderr
    assert not any(secret.encode() in p.read_bytes() for p in ran.folder.rglob("*") if p.is_file())
    assert "a + b" in "".join(p.read_text() for p in ran.folder.glob("withheld/*"))
    assert ran.task["commit"] not in "".join(
        p.read_text("latin-1") for p in ran.folder.glob("*.bundle")
    )


@pytest.mark.slow
def test_a_reader_that_leaves_does_not_stop_the_run(project):
    process = project.start_run(MEND, "--json")
    process.stdout.close()
    assert process.wait() == 0
    process.stderr.close()


@pytest.mark.slow
def test_a_reason_is_masked_before_it_is_cut(project):
    project.env["TOKEN"] = secret = "made-up-" + "0123456789" * 8
    ran = project.run(
        'printf "CANNOT DO: %0560d $TOKEN" 0', sandbox={"env": ["TOKEN"]}, gateway={"mask": "TOKEN"}
    )
    assert "cannot be done" in ran.task["reason"], ran
    assert secret[:20] not in (ran.folder / "events.jsonl").read_text()
