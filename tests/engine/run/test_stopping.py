"""Signals, kills, limits and steering, and going on afterwards."""

import json
import shutil
import signal
import subprocess
import uuid

import psutil
import pytest

from tests.support.missions import FIX, FIXED, MEND, PASS, command, wait_until
from tests.support.model_server import Reply, Status, Tokens, call
from tests.support.parts import need_program

pytestmark = pytest.mark.slow
WORKER = {"worker": {"model": "worker"}}


def running(word):
    return [
        p for p in psutil.process_iter(["cmdline"]) if word in " ".join(p.info["cmdline"] or ())
    ]


def start_a_worker_that_lingers(project, *flags):
    """Its first session mends the file, and then neither it nor its detached child ends."""
    word = f"{uuid.uuid4().int % 10**9}.5"
    script = f"test -f half && exit; {MEND}; touch half; setsid sleep {word} & wait"
    process = project.start_run(script, *flags, limits={"attempts": 1})
    wait_until(lambda: any(p.name() == "sleep" for p in running(word)))
    return process, word


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_ends_every_process_and_the_work_goes_on_in_a_fresh_clone(project, number, code):
    process, word = start_a_worker_that_lingers(project)
    process.send_signal(number)
    ran = project.finish(process)
    assert (ran.code, ran.result["status"], ran.result["exit_code"]) == (code, "interrupted", code)
    assert ran.events()[-1]["type"] == "run.ended"
    assert running(word) == []

    clone, moved = project.root / "clone", project.root / "artifact"
    project.git("clone", "-q", "--no-local", project.path, clone)
    shutil.move(project.out, moved)
    for gone in (project.path, project.root / "home/.cache"):
        shutil.rmtree(gone)
    (project.root / "mission.yaml").unlink()
    project.out = moved
    resumed = project.engine("resume", moved, "--repo", clone, cwd=project.root)
    assert resumed.code == 0, resumed
    assert project.git("show", f"{resumed.branch}:calc.py", cwd=clone) == FIXED


@pytest.mark.parametrize("kind", ["bwrap", "landlock", "none"])
def test_after_a_kill_no_process_is_left_and_the_files_are_salvaged(project, kind):
    if kind == "bwrap":
        need_program("bwrap")
    process, word = start_a_worker_that_lingers(project, "--sandbox", kind)
    second = project.resume()
    assert second.code == 2, second
    assert "Another engine" in second.stderr
    process.kill()
    process.communicate()
    wait_until(lambda: not running(word))
    with (project.out / "events.jsonl").open("a") as journal:
        journal.write('{"seq": 99, "at": "torn')

    resumed = project.resume()
    assert (resumed.code, resumed.task["attempts"]) == (0, 1), resumed
    assert project.changed(resumed.branch) == ["calc.py", "half"]
    assert [e["seq"] for e in resumed.events()] == list(range(1, len(resumed.events()) + 1))
    assert not list(project.root.glob("home/.cache/*/work/*"))


def test_an_http_session_goes_on_from_its_history(project, server):
    server.queue("worker", FIX, Reply("Never heard.", delay=600), "Done.")
    process = project.start_run(models=server, roles=WORKER)
    server.wait_for("worker", 2)
    process.kill()
    process.communicate()
    assert project.resume().code == 0
    _, lost, again = server.requests
    assert again.json["messages"] == lost.json["messages"]


def test_the_cap_still_binds_after_a_kill_in_the_middle_of_a_call(project, server):
    price = {"input": 0, "output": 1000}  # $0.10 for each full answer
    models = {"worker": {"base_url": server.url, "price": price, "max_output": 100}}

    def spend(request):
        look = call("run", command=f"echo {request.number}")
        return Reply(
            calls=[look], usage=Tokens(10, request.max_output), delay=600 * (request.number == 7)
        )

    server.always("worker", spend)
    process = project.start_run(models=models, roles=WORKER, limits={"cost": 1})
    server.wait_for("worker", 7)
    process.kill()
    process.communicate()

    resumed = project.resume()
    assert resumed.code == 4, resumed
    assert 900 <= server.billed.output <= 1000
    assert resumed.result["usage"]["cost_usd"] == pytest.approx(server.billed.output / 1000)
    assert project.resume().code == 4
    assert server.billed.output <= 1000

    server.queue("worker", FIX, "Done.")
    raised = project.resume("--limit", "cost=2")
    assert raised.code == 0, raised
    spend = raised.result["spend"]
    assert (
        spend["task"]["main"]
        == spend["role"]["worker"]
        == spend["model"]["worker"]
        == raised.result["usage"]
    )


def test_workers_leave_enough_for_finished_work_to_be_judged(project, server):
    price = {"input": 0, "output": 1000}
    models = {
        n: {"base_url": server.url, "price": price, "max_output": 100} for n in ("worker", "judge")
    }
    server.always(
        "worker",
        lambda r: Reply(
            calls=[call("run", command=f"echo {r.number}")], usage=Tokens(10, r.max_output)
        ),
    )
    server.always("judge", PASS)
    tasks = [{"id": "greedy"}, {"id": "done", "worker": command(MEND)}]
    roles = {**WORKER, "validator": {"model": "judge"}}
    process = project.start_run(
        models=models,
        roles=roles,
        tasks=[tasks[0], {**tasks[1], "worker": command(f"sleep 3; {MEND}")}],
        limits={"cost": 1},
    )
    ran = project.finish(process)
    assert (ran.code, ran.statuses) == (4, {"greedy": "budget", "done": "passed"}), ran
    assert server.billed.output <= 1000


def test_the_time_limit_holds_across_resumes(project):
    ran = project.run(f"test -f half && exit; {MEND}; touch half; sleep 600", limits={"time": 3})
    assert (ran.code, ran.task["status"]) == (4, "budget"), ran
    assert project.resume().code == 4
    assert project.resume("--limit", "time=soon").code == 2
    assert project.resume("--limit", "time=10m").code == 0


def test_a_fail_is_never_rolled_again(project, server):
    server.queue("validator", call("verdict", verdict="fail", summary="No."))
    server.queue("confirmer", Reply("Late.", delay=600))
    server.always("*", PASS)
    roles = {"validator": [{"model": "validator"}, {"model": "confirmer"}], "confirmer": "none"}
    process = project.start_run(MEND, models=server, roles=roles, limits={"attempts": 1})
    project.wait_for("verdict")
    process.kill()
    process.communicate()
    assert project.resume().code == 1
    assert len(server.requests_for("validator")) == 1


def test_resuming_a_run_that_passed_pays_for_nothing(project, server):
    server.queue("worker", FIX, "Done.")
    ran = project.run(models=server, roles=WORKER)
    branch, head = ran.branch, ran.result["head"]
    project.git("branch", "-D", branch)
    assert (project.resume().code, len(server.requests)) == (0, 2)
    assert project.git("rev-parse", branch).strip() == head


def test_an_approval_holds_the_merge_and_nothing_else(project):
    tasks = [{"id": "risky", "approve": True}, {"id": "safe"}, {"id": "after", "needs": "risky"}]
    ran = project.run("touch $ENGINE_TASK", tasks=tasks, checks=["true"], limits={"parallel": 1})
    assert (ran.code, ran.statuses) == (
        5,
        {"risky": "paused", "safe": "passed", "after": "skipped"},
    )
    branch = ran.branch
    assert project.changed(branch) == ["safe"]
    assert project.resume().code == 5
    assert project.engine("approve", project.out, "safe").code == 2
    assert project.engine("approve", project.out, "riskey").code == 2

    project.git("checkout", "-q", branch)  # a branch under a working tree must not move
    assert project.engine("approve", project.out, "risky").code == 0
    resumed = project.resume()
    assert (resumed.code, resumed.branch) == (0, f"{branch}-2"), resumed
    assert project.changed(resumed.branch) == ["after", "risky"]
    assert len(resumed.events("session.started")) == 3


def test_a_rejection_fails_the_task_and_its_reason_reaches_a_retry(project):
    worker = "grep -q 'use blue' && touch blue; touch colour"
    assert project.run(worker, tasks=[{"id": "a", "approve": True}], checks=["true"]).code == 5
    project.engine("reject", project.out, "a", "use blue")
    rejected = project.resume()
    assert (rejected.code, rejected.branch) == (1, None), rejected
    assert project.resume("--retry-failed").code == 5
    project.engine("approve", project.out, "a")
    assert project.changed(project.resume().branch) == ["blue", "colour"]


def test_a_live_run_takes_an_approval_and_a_cancel(project):
    tasks = [{"id": "held", "approve": True}, {"id": "slow", "worker": command("sleep 600")}]
    process = project.start_run("touch held", tasks=tasks, checks=["true"])
    project.wait_for("approval.requested")
    assert json.loads(project.engine("status", project.out, "--json").stdout)["status"] == "running"
    project.engine("approve", project.out, "held")
    project.wait_for("task.ended", task="held", status="passed")
    assert project.engine("cancel", project.out).code == 0
    ran = project.finish(process)
    assert (ran.code, ran.statuses) == (130, {"held": "passed", "slow": "interrupted"}), ran
    assert project.changed(ran.branch) == ["held"]
    assert project.engine("cancel", project.out).code == 2


def test_say_arrives_at_the_next_turn_or_with_the_next_attempt(project, server):
    def after_the_message(request):
        project.wait_for("message")
        return FIX

    server.queue("worker", after_the_message, "Done.")
    process = project.start_run(models=server, roles=WORKER)
    server.wait_for("worker")
    project.engine("say", project.out, "main", "Mind the herons.")
    assert project.finish(process).code == 0
    assert "Mind the herons." in server.requests[1].text

    (gate := project.root / "gate").mkdir()
    worker = f"grep -q herons && {MEND}; until test -e {gate}/open; do sleep .05; done"
    process = project.start_run(worker, sandbox={"read": [str(gate)]})
    project.wait_for("session.started")
    project.engine("say", project.out, "main", "Mind the herons.")
    project.wait_for("message")
    (gate / "open").touch()
    ran = project.finish(process)
    assert (ran.code, ran.task["attempts"]) == (0, 2), ran


def test_names_that_hold_a_secret_survive_a_resume(project, server):
    server.queue("validator", Status(503))
    server.always("validator", PASS)
    ran = project.run(
        "echo $ENGINE_ITEM > item",
        models=server,
        roles={"validator": {"model": "validator"}, "confirmer": "none"},
        gateway={"patterns": [r"ACME-\d+"]},
        checks=["true ACME-1"],
        tasks=[{"id": "t", "for_each": ["ACME-2"], "checks": ["grep -q ACME-2 item"]}],
    )
    assert ran.code == 3, ran
    resumed = project.resume()
    assert resumed.code == 0, resumed
    assert "ACME-2" not in (project.out / "events.jsonl").read_text()


@pytest.mark.parametrize("full", ["run", "work"])
def test_a_full_disk_is_unverified_and_loses_nothing(project, full):
    """In a mount namespace, one folder is a small file system that the worker fills."""
    need_program("unshare")
    small, out = (
        project.root / "small",
        project.root / "small/run" if full == "run" else project.root / "run",
    )
    small.mkdir()
    if full == "work":
        project.env["XDG_CACHE_HOME"] = str(small)
    worker = f"""test -f half && exit; {MEND}; touch half
        cat /dev/zero > {small}/filler; seq 9999; exit 1"""
    mission = project.mission(worker, sandbox={"kind": "none"}, limits={"attempts": 1})
    script = f"""
        mount -t tmpfs -o size=8m tmpfs {small} || exit 77
        python -P -m engine run {mission} --out {out} --branch fix; echo "first $?"
        rm {small}/filler
        python -P -m engine resume {out}; echo "second $?"
    """
    done = subprocess.run(
        ["unshare", "-Urm", "sh", "-c", script],
        env=project.env,
        cwd=project.path,
        capture_output=True,
        text=True,
    )
    if "first" not in done.stdout:
        pytest.skip(f"no mount namespace: {done.stderr}")
    assert "first 3" in done.stdout, done
    assert "second 0" in done.stdout, done
    assert "Traceback" not in done.stderr
    assert project.changed("fix") == ["calc.py", "half"]


@pytest.mark.parametrize(("check", "code"), [("true", 0), ("! grep -r '${{ inputs.text }}' .", 2)])
def test_a_masked_input_serves_a_resumed_prompt_but_no_command(project, check, code):
    keys = {
        "inputs": {"text": ""},
        "goal": "Remove ${{ inputs.text }}.",
        "gateway": {"patterns": [r"ACME-\d+"]},
        "tasks": [{"id": "a", "approve": True}],
    }
    ran = project.run("true", "--input", "text=ACME-1", checks=[check], **keys)
    assert (ran.code, "cannot be resumed" in ran.stderr) == (5, code == 2), ran
    project.engine("approve", project.out, "a")
    resumed = project.resume()
    assert resumed.code == code, resumed


def test_the_saved_mission_and_its_files_serve_when_the_originals_are_gone(project):
    keys = {"gateway": {"patterns": [r"password=\S+"]}, "tasks": [{"id": "a", "approve": True}]}
    assert project.run(MEND, context=["project/calc.py"], **keys).code == 5
    (project.root / "mission.yaml").unlink()
    moved = project.path.rename(project.root / "moved")
    resumed = project.engine("resume", project.out, "--repo", moved, cwd=moved)
    assert resumed.code == 5, resumed


@pytest.mark.parametrize("resumed", [False, True])
def test_a_signal_does_not_wait_for_a_key_command(project, server, resumed):
    word, slow = f"{uuid.uuid4().int % 10**9}.5", project.root / "slow"
    fetch = f"if test -e {slow}; then sleep {word}; fi; echo made-up-0123456789"
    keys = {"models": {"worker": {"base_url": server.url, "key_command": fetch}}, "roles": WORKER}
    if resumed:
        server.queue("worker", Status(400))
        project.run(limits={"attempts": 1}, **keys)
    slow.touch()
    before = project.events()
    process = project.start("resume", project.out) if resumed else project.start_run(**keys)
    wait_until(lambda: any(p.name() == "sleep" for p in running(word)))
    process.terminate()
    ran = project.finish(process)
    assert (ran.code, ran.events(), ran.folder.exists()) == (143, before, resumed), ran
    wait_until(lambda: not running(word))


def test_a_display_never_sees_the_line_that_a_crash_tore(project):
    assert project.run(MEND, tasks=[{"id": "a", "approve": True}]).code == 5
    before = len(project.events())
    with (project.out / "events.jsonl").open("a") as journal:
        journal.write('{"seq": 99, "at": "torn')
    resumed = project.resume("--json")
    assert list(map(json.loads, resumed.stdout.splitlines())) == resumed.events()[before:]


def test_a_message_leaves_no_secret_in_the_folder_even_from_a_shell_without_it(project):
    secret = project.env["DB_PASSWORD"] = "a-named-secret-42"
    keys = {"gateway": {"mask": ["DB_PASSWORD"]}, "tasks": [{"id": "a", "approve": True}]}
    assert project.run(MEND, **keys).code == 5
    del project.env["DB_PASSWORD"]
    assert project.engine("say", project.out, "a", f"Try {secret}").code == 0
    assert project.engine("reject", project.out, "a", f"It prints {secret}").code == 0
    assert subprocess.run(["grep", "-rqF", secret, project.out]).returncode == 1

    project.env["DB_PASSWORD"] = secret
    texts = [message["text"] for message in project.resume().events("message")]
    assert [text.partition("[masked:")[0] for text in texts] == ["Try ", "It prints "]
    assert subprocess.run(["grep", "-rqF", secret, project.root]).returncode == 1


def test_a_rejection_holds_on_a_machine_that_lacks_its_reason(project):
    assert project.run(MEND, tasks=[{"id": "a", "approve": True}]).code == 5
    project.engine("say", project.out, "a", "Mind the herons.")
    project.engine("reject", project.out, "a", "use blue")
    shutil.rmtree(project.root / "home/.cache")
    resumed = project.resume()
    assert (resumed.code, [m["kind"] for m in resumed.events("message")]) == (1, ["reject"])
    assert resumed.stderr.count("is not on this machine") == 2
