"""Runs whose attempts go through a real Temporal server to real workers."""

import signal
import subprocess
import uuid

import pytest

from tests.bench.crashes import CAP, PRICE, TASKS, worker
from tests.engine.run.test_questions import ASKER
from tests.engine.run.test_revise import DO_AS_TOLD, push, revise
from tests.engine.run.test_stopping import running
from tests.support.cluster import Fleet, TemporalServer, s3_server
from tests.support.missions import FIXED, MEND, PASS, Project, command, says, wait_until
from tests.support.model_server import Reply, Tokens, call

pytestmark = pytest.mark.slow
EXPECTED = {"a": "a\n", "b": "b\n", "c": "c\n", "d": "d\n", "index": "a\nb\nc\nd\n"}


@pytest.fixture
def fleet(project):
    with TemporalServer(project.root / "temporal") as temporal, Fleet(project, temporal) as made:
        yield made


@pytest.fixture
def mission(project, server):
    """A fan-out on a shared file, and a task that needs it, under a cap."""
    server.always("worker", worker)
    server.always("judge", Reply(calls=[PASS], usage=Tokens(100, 100)))
    project.env["MODEL_KEY"] = "made-up-of-the-run"
    entry = {"base_url": server.url, "price": PRICE, "max_output": 100, "key_env": "MODEL_KEY"}
    return {
        "models": {"worker": entry, "judge": entry},
        "roles": {"worker": {"model": "worker"}, "validator": {"model": "judge"}},
        "checks": ["test -f calc.py"],
        "tasks": TASKS,
        "limits": {"cost": CAP, "attempts": 1},
    }


def assert_delivered(project, server, ran):
    assert ran.code == 0, ran
    files = {
        name: project.git("show", f"{ran.branch}:{name}") for name in project.changed(ran.branch)
    }
    assert files == EXPECTED
    billed = (server.billed.input * PRICE["input"] + server.billed.output * PRICE["output"]) / 1e6
    assert billed <= ran.result["usage"]["cost_usd"] + 1e-9 <= CAP
    ended = [event for event in ran.events() if event["type"] == "step.ended"]
    steps = {(event.get("task"), event["step"]) for event in ended if event["status"] == "passed"}
    for task in ran.result["tasks"]:  # each was gated on a worker
        assert {(task["id"], step) for step in ran.events()[0]["steps"]} <= steps
    assert ran.events()[0]["steps"]
    assert [event["seq"] for event in ran.events()] == list(range(1, len(ran.events()) + 1))
    return billed


def hold_first_request(server, project):
    """The first request waits until the returned file exists."""
    release = project.root / "release"

    def held(request):
        wait_until(release.exists, 200)
        return worker(request)

    server.queue("worker", held)
    return release


def test_two_workers_deliver_the_local_tree_through_s3_and_no_key_travels(
    project, server, fleet, mission
):
    with s3_server(project.root / "s3") as variables:
        project.env |= variables
        fleet.store = "s3://missions/runs"
        for name in ("one", "two"):
            fleet.add_worker(slots=1, MODEL_KEY=f"made-up-of-{name}")
        ran = project.run(None, *fleet.flags, **mission)
        billed = assert_delivered(project, server, ran)
    assert ran.result["usage"]["cost_usd"] == pytest.approx(billed)
    assert len(ran.receipts) == len(server.requests)
    assert len(ran.events("session.tool")) >= 8
    keys = {request.headers["authorization"] for request in server.requests_for("worker")}
    assert keys == {"Bearer made-up-of-one", "Bearer made-up-of-two"}
    kept = [p for top in ("s3", "temporal", ran.folder) for p in (project.root / top).rglob("*")]
    assert not any(b"made-up-of" in path.read_bytes() for path in kept if path.is_file())

    assert project.git("diff", ran.branch, project.run(**mission).branch) == ""


def test_a_ladder_a_question_and_extended_files_travel_and_a_secret_does_not(project, fleet):
    secret = project.env["DB_PASSWORD"] = "a-named-secret-42"
    fleet.add_worker()
    tasks = [{"id": "a", "worker": [command("true"), command(ASKER, ask=True)]}]
    (team := project.root / "team.yaml").write_text("gateway: {mask: DB_PASSWORD}\nchecks: 'true'")
    roles = {"validator": command(f"grep -q Once-more && {says('pass')}")}
    ran = project.run(None, *fleet.flags, tasks=tasks, roles=roles, extends=team.name)
    assert (ran.code, ran.task["code"], ran.task["attempts"]) == (5, "awaiting_answer", 1), ran
    team.unlink()
    project.engine("say", project.out, "a", f"Use plus. {secret}")
    assert project.resume().code == 3
    project.engine("say", project.out, "a", f"Once-more. {secret}")  # for a job with no worker
    ran = project.resume()
    assert ran.code == 0, ran
    assert [each["did_the_work"] for each in ran.task["rungs"]] == [False, True]
    assert len(ran.task["checks"]) == 2
    assert subprocess.run(["grep", "-rqF", secret, fleet.store]).returncode == 1


def test_no_secret_enters_the_store_in_a_repairs_prompt_or_an_item(project, fleet):
    secret = project.env["DB_PASSWORD"] = "a-named-secret-42"
    keys = {"gateway": {"mask": ["DB_PASSWORD"]}, "sandbox": {"env": ["DB_PASSWORD"]}}
    fleet.add_worker()
    check = "echo $DB_PASSWORD; test -f repair"
    tasks = [{"id": "a"}, {"id": "b"}]
    ran = project.run("touch $ENGINE_TASK", *fleet.flags, tasks=tasks, checks=[check], **keys)
    assert (ran.code, ran.statuses["repair"]) == (0, "passed"), ran
    assert subprocess.run(["grep", "-rqF", secret, fleet.store]).returncode == 1

    tasks = [{"id": "a", "for_each": {"run": "echo $DB_PASSWORD"}}]
    ran = project.run(MEND, *fleet.flags, tasks=tasks, **keys)
    assert (ran.code, "into the store" in ran.task["reason"]) == (3, True), ran
    assert project.resume("--on", "here").code == 0
    assert subprocess.run(["grep", "-rqF", secret, fleet.store]).returncode == 1


def test_a_killed_worker_costs_its_lease_and_no_attempt(project, server, fleet, mission):
    release, doomed = hold_first_request(server, project), fleet.add_worker(slots=1)
    process = project.start_run(None, *fleet.flags, **mission)
    server.wait_for("worker")
    doomed.kill()
    release.touch()
    fleet.add_worker()
    ran = project.finish(process)
    assert_delivered(project, server, ran)
    assert ran.result["spend"]["model"]["(lost leases)"]["cost_usd"] > 0
    assert {task["attempts"] for task in ran.tasks.values()} == {1}


def test_a_resumed_run_picks_up_what_is_in_flight_after_a_restart_of_the_server(
    project, server, fleet, mission
):
    release = hold_first_request(server, project)
    fleet.add_worker(slots=4)
    process = project.start_run(None, *fleet.flags, **mission)
    project.wait_for("attempt.ended")
    process.kill()
    process.communicate()

    process = project.start("resume", project.out)
    project.wait_for("task.ended")
    release.touch()
    held = server.requests[0].body
    wait_until(lambda: sum(e["type"] == "attempt.ended" for e in project.events()) >= 3)
    assert sum(request.body == held for request in server.requests) == 1
    fleet.temporal.restart()
    assert_delivered(project, server, project.finish(process))


def test_a_task_that_outgrows_its_lease_gets_more_until_the_run_has_none(
    project, server, fleet, mission
):
    server.always(
        "worker",
        lambda r: Reply(
            calls=[call("run", command=f"echo {r.number}")], usage=Tokens(10, r.max_output)
        ),
    )
    fleet.add_worker()
    ran = project.run(None, *fleet.flags, **mission | {"tasks": None, "limits": {"cost": 0.3}})
    assert ran.code == 4, ran
    assert [e["lease"]["share"] for e in ran.events("job.started")] == [1 / 8, 1 / 2, 1]
    assert 0.2 < ran.result["usage"]["cost_usd"] <= 0.3


def test_a_run_waits_for_a_worker_and_a_signal_reaches_its_sandbox(project, fleet):
    word = f"{uuid.uuid4().int % 10**9}.5"
    script = f"test -f half && exit; {MEND}; touch half; sleep {word}"
    process = project.start_run(script, *fleet.flags)
    wait_until(lambda: any("No worker is polling" in e.get("text", "") for e in project.events()))
    fleet.add_worker()
    wait_until(lambda: any(p.name() == "sleep" for p in running(word)))
    process.send_signal(signal.SIGINT)
    assert project.finish(process).code == 130
    assert running(word) == []

    resumed = project.resume("--on", "here")
    assert project.changed(resumed.branch) == ["calc.py", "half"], resumed


def test_tries_are_bounded_when_no_worker_can_take_a_job(project, fleet):
    other = fleet.add_worker(store=project.root / "another-store")
    ran = project.run(MEND, *fleet.flags, limits={"cost": 1})
    assert (ran.code, ran.task["attempts"], len(ran.events("job.started"))) == (3, 0, 3), ran
    assert "Is its --store the run's?" in ran.task["reason"]
    assert ran.result["usage"]["cost_usd"] == 0
    other.terminate()
    assert other.wait() == 143


def test_a_damaged_store_is_noticed_on_arrival(project, fleet):
    process = project.start_run(MEND, *fleet.flags)
    project.wait_for("job.started")
    (pack,) = [
        p for p in (project.root / "store").glob("*/*") if p.read_bytes().startswith(b"PACK")
    ]
    pack.write_bytes(pack.read_bytes()[:-1])
    fleet.add_worker()
    ran = project.finish(process)
    assert ran.code == 3, ran
    assert "does not match its digest" in ran.task["reason"]


@pytest.mark.parametrize(
    ("flags", "keys", "cause"),
    [
        (["--on", "temporal://127.0.0.1:{port}"], {}, "go together"),
        (["--on", "http://127.0.0.1:{port}", "--store", "{store}"], {}, "temporal://HOST:PORT"),
        (["--on", "temporal://127.0.0.1:{port}", "--store", "{store}"], {}, "Cannot use Temporal"),
        (["--on", "temporal://127.0.0.1:{port}", "--store", "ftp://x"], {}, "Name a folder"),
        (["--on", "temporal://127.0.0.1:{port}", "--store", "{store}"], {"carry": "x"}, "travel"),
    ],
)
def test_what_cannot_work_is_refused(project, server, flags, keys, cause):
    words = [word.format(port=server.port, store=project.root / "store") for word in flags]
    ran = project.run(MEND, *words, **keys)
    assert ran.code == 2, ran
    assert cause in ran.stderr


def test_a_grant_and_a_freed_script_travel_to_later_gates(project, fleet):
    project.commit({"ci/one.sh": "test ! -e one\n", "ci/two.sh": "test ! -e two\n"})
    fleet.add_worker()
    tasks = [
        {"id": "one", "tests": {"may_change": ["ci/one.sh"]}},
        {"id": "two", "needs": ["one"]},
        {"id": "three", "needs": ["two"]},
    ]
    worker = "touch $ENGINE_TASK; [ $ENGINE_TASK = three ] || echo true > ci/$ENGINE_TASK.sh"
    keys = {"checks": ["sh ci/one.sh && sh ci/two.sh"], "tests": {"waivers": "approve"}}
    ran = project.run(worker, *fleet.flags, tasks=tasks, **keys)
    assert (ran.code, ran.statuses["one"], ran.statuses["two"]) == (5, "passed", "paused"), ran
    assert project.engine("approve", project.out, "two").code == 0
    ran = project.resume()
    assert (ran.code, len(ran.events("job.started"))) == (0, 3), ran


def test_a_revision_merges_and_works_on_the_parents_machines(project, fleet):
    library = Project(project.root / "library", {"data": "old\n"})
    project.git("config", "--global", "protocol.file.allow", "always")
    project.git("submodule", "add", "-q", library.path, "lib")
    project.commit({})
    fleet.add_worker()
    first = project.run(DO_AS_TOLD, *fleet.flags)
    library.commit({"data": "new\n"})
    project.git("pull", "-q", cwd=project.path / "lib")
    push(project, first.branch, {})  # It moves the pin.
    project.git("submodule", "update", "-q")
    project.commit({"calc.py": "def add(a, b):\n    return b - a\n"})
    resolve = f"printf '{FIXED}' > calc.py; cp lib/data seen; {DO_AS_TOLD}"
    second = revise(
        project, first, "first-wish", "--merge", "main", "--mission", project.mission(resolve)
    )
    assert second.code == 0, second
    assert [event["task"] for event in second.events("job.started")] == ["revise"]
    assert project.git("show", f"{first.branch}:wishes") == "first-wish\n"
    assert project.git("show", f"{first.branch}:seen") == "new\n"
