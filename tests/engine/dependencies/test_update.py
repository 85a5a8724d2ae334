"""`dependencies.update` in whole runs, with a shell script for a package manager."""

import pytest

from tests.support.cluster import Fleet, TemporalServer
from tests.support.containers import IMAGE, container_variables
from tests.support.model_server import call

pytestmark = pytest.mark.slow

TOKEN = "made-up-index-password"
INSTALL = "mkdir node_modules && cp wanted.txt node_modules/got"


@pytest.fixture
def project(project):
    project.commit({"wanted.txt": "one\n"})
    project.env["PIP_INDEX_URL"] = f"http://me:{TOKEN}@127.0.0.1:9/simple"
    return project


def dependencies(update, install=INSTALL):
    return {"files": ["wanted.txt", "lock.txt"], "install": install, "update": update}


def test_the_program_relays_masked_output_and_the_exit_code(project):
    worker = """set -e
        test -z "$PIP_INDEX_URL"
        test ! -e node_modules/new
        echo two > wanted.txt
        engine-update-dependencies > said.txt || echo "exit $?" >> said.txt
        grep two node_modules/new
    """
    update = "cp wanted.txt node_modules/new; cp wanted.txt lock.txt; echo $PIP_INDEX_URL; exit 7"
    # This install makes a lock file where there is none, and leaves a credential behind.
    install = f"{INSTALL} && touch lock.txt && echo $PIP_INDEX_URL > node_modules/source"
    ran = project.run(
        worker,
        dependencies=dependencies(update, install),
        checks=["grep two node_modules/got && ! command -v engine-update-dependencies"],
    )
    assert ran.code == 0, ran
    assert project.changed(ran.branch) == ["lock.txt", "said.txt", "wanted.txt"]
    said = project.git("show", f"{ran.branch}:said.txt")
    assert said.startswith("http://")
    assert said.endswith("exit 7\n")
    assert TOKEN not in said
    assert not list(project.root.glob("home/.cache/mission-engine/kept/*"))


def test_what_it_writes_among_the_installed_files_is_not_taken_for_lost_work(project):
    install = "mkdir -p libs && cp wanted.txt libs/got"
    worker = "echo two > wanted.txt && engine-update-dependencies && touch libs/new"
    ran = project.run(worker, dependencies=dependencies(install, install), checks=["true"])
    assert (ran.code, ran.events("attempt.saved")[0].get("left_out", [])) == (0, []), ran


def test_the_tool_runs_it_and_a_credential_is_refused_in_the_change(project, server):
    server.queue("worker", call("update_dependencies"), "Done.")
    mission = {
        "dependencies": dependencies("echo $PIP_INDEX_URL | tee lock.txt"),
        "models": server,
        "roles": {"worker": {"model": "worker"}},
        "limits": {"attempts": 1},
    }
    ran = project.run(**mission)
    assert (ran.code, ran.task["code"]) == (1, "secret_added"), ran
    assert TOKEN not in (ran.folder / "events.jsonl").read_text()

    shown = project.engine("check", project.mission(**mission))
    assert "credentials" in shown.stdout, shown


TRY_TWO = "echo two > wanted.txt && engine-update-dependencies && grep two node_modules/got"
ADDING = {
    "dependencies": dependencies("cp wanted.txt node_modules/got && cp wanted.txt lock.txt"),
    "checks": ["grep two node_modules/got && grep two lock.txt"],
    "limits": {"attempts": 1},
}


def test_in_a_container(project):
    project.env |= container_variables("podman")
    ran = project.run(TRY_TWO, sandbox={"image": IMAGE}, **ADDING)
    assert (ran.code, ran.result["sandbox"]) == (0, "container"), ran.stdout + ran.stderr


def test_on_another_machine(project):
    with TemporalServer(project.root / "temporal") as temporal, Fleet(project, temporal) as fleet:
        fleet.add_worker()
        ran = project.run(TRY_TWO, *fleet.flags, "--no-cache", **ADDING)
    assert ran.code == 0, ran.stdout + ran.stderr
    assert not list(project.root.glob("**/mission-engine/kept/*"))
