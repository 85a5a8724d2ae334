"""A pool of machines, through an upgrade, a death and a restart."""

import time
import uuid

import pytest

from tests.engine.run.test_stopping import running
from tests.support.cluster import Fleet, TemporalServer
from tests.support.missions import MEND, wait_until

pytestmark = pytest.mark.slow
OTHER_RELEASE = "import engine.remote.wire as wire; wire._FORM = -1"
IMPATIENT = "import engine.remote.tracker as tracker; tracker._SILENT_POLLS = 4"


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    with TemporalServer(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture
def fleet(project, temporal):
    with Fleet(project, temporal) as made:
        yield made


@pytest.fixture
def sleep():
    """A command that lasts until it is ended, and that `is_running` tells from any other."""
    return f"sleep {uuid.uuid4().int % 10**9}.5"


def is_running(sleep):
    time.sleep(0.3)  # listing every process is costly
    return [process for process in running(sleep.split()[1]) if process.name() == "sleep"]


def kill(process):
    process.kill()
    process.communicate()


def warnings(project, words):
    return [e for e in project.events() if e["type"] == "run.warning" and words in e["text"]]


def test_workers_that_cannot_take_a_job_cost_no_task(project, fleet):
    project.env["DB_PASSWORD"] = "a-named-secret-42"
    newer = fleet.add_worker(prelude=OTHER_RELEASE)
    lacking = fleet.add_worker(slots=1, DB_PASSWORD="")
    astray = fleet.add_worker(slots=1, store=project.root / "another-store")
    fleet.add_worker()
    tasks = [{"id": "t", "for_each": ["a", "b"]}]
    keys = {"checks": ["true"], "gateway": {"mask": ["DB_PASSWORD"]}, "limits": {"cost": 1}}
    ran = project.run("touch $ENGINE_ITEM", *fleet.flags, tasks=tasks, **keys)
    assert ran.code == 0, ran
    assert (len(ran.events("attempt.started")), ran.result["usage"]["cost_usd"]) == (2, 0)
    assert len(newer.log().splitlines()) == 1
    declined = len((lacking.log() + astray.log()).splitlines()) - 2
    assert len(ran.events("job.started")) >= 3 + declined
    assert "Traceback" not in astray.log()


def test_a_resume_after_an_upgrade_sends_a_waiting_job_to_the_new_workers(project, fleet):
    fleet.add_worker()
    project.prelude = OTHER_RELEASE
    process = project.start_run(MEND, *fleet.flags, checks=["true"], limits={"cost": 1})
    wait_until(lambda: warnings(project, "No worker is polling"))
    kill(process)
    project.prelude = ""
    ran = project.resume()
    assert (ran.code, len(ran.events("job.started"))) == (0, 2), ran
    assert ran.result["usage"]["cost_usd"] == 0


def test_a_resume_goes_on_from_the_commit_of_a_worker_that_died_unseen(project, fleet, sleep):
    first = f"{sleep}1"
    doomed = fleet.add_worker(SLOW="yes")
    check = f'if test -f done && test "$SLOW"; then {sleep}; fi'
    project.env["SLOW"] = ""
    process = project.start_run(
        f"{first}; touch done", *fleet.flags, checks=[check], sandbox={"env": ["SLOW"]}
    )
    [working] = wait_until(lambda: is_running(first))
    kill(process)
    working.kill()
    wait_until(lambda: not working.is_running() and is_running(sleep))
    wait_until(lambda: "attempt.saved" in fleet.reported(project.wait_for("job.started")["id"]))
    doomed.kill()
    fleet.add_worker()
    project.prelude = IMPATIENT
    ran = project.resume()
    assert (ran.code, len(ran.events("session.started"))) == (0, 1), ran
    assert len(ran.events("attempt.started")) == 1


def test_going_on_here_cancels_the_remote_job_and_keeps_its_files(project, fleet, sleep):
    fleet.add_worker()
    script = f"test -f half && exit; touch half; {sleep}"
    process = project.start_run(script, *fleet.flags, checks=["true"], limits={"cost": 1})
    wait_until(lambda: is_running(sleep))
    kill(process)
    ran = project.resume("--on", "here")
    assert (ran.code, project.changed(ran.branch), is_running(sleep)) == (0, ["half"], []), ran
    assert ran.result["usage"]["cost_usd"] == 0


def test_an_outage_costs_one_warning_and_a_lost_state_one_try(project, fleet, sleep):
    worker = fleet.add_worker()
    tasks = [{"id": "a"}, {"id": "b", "needs": ["a"]}]
    script = f"touch $ENGINE_TASK; {sleep}; true"
    process = project.start_run(script, *fleet.flags, "--plain", tasks=tasks, checks=["true"])

    # The first job ends while the server is away, for longer than the SDK would wait.
    [first] = wait_until(lambda: is_running(sleep))
    with fleet.temporal.away(seconds=20):
        first.kill()
    project.wait_for("task.ended", task="a")
    assert len(warnings(project, "Temporal")) == 1
    assert (
        sum(event["type"] == "job.started" and event["task"] == "a" for event in project.events())
        == 1
    )
    assert worker.log().count("Temporal") == 1

    [second] = wait_until(lambda: is_running(sleep))
    with fleet.temporal.away():
        fleet.temporal.lose_state()
    wait_until(lambda: not second.is_running())
    [third] = wait_until(lambda: is_running(sleep))
    third.kill()
    ran = project.finish(process)
    assert (ran.code, project.changed(ran.branch)) == (0, ["a", "b"]), ran
    assert {task["attempts"] for task in ran.tasks.values()} == {1}
    said = ran.stdout + ran.stderr + worker.log()
    assert ("\x1b" in said, "temporalio" in said, "No worker" in said) == (False,) * 3, said


def test_going_on_here_needs_no_server(project, fleet):
    process = project.start_run(MEND, *fleet.flags, checks=["true"])
    project.wait_for("job.started")
    kill(process)
    with fleet.temporal.away():
        ran = project.resume("--on", "here")
    assert ran.code == 0, ran
    assert warnings(project, "may still run")
