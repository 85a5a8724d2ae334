"""Whole runs in an image, through Podman and through Docker's client."""

import socket

import pytest

from tests.sandbox.forms import web_server, write
from tests.support.cluster import Fleet, TemporalServer
from tests.support.containers import IMAGE, PROGRAMS, container_variables, podman
from tests.support.missions import FIXED, MEND, PASS, command, says
from tests.support.model_server import call
from tests.support.parts import need_part
from tests.workers.programs.agents import CLIS
from tests.workers.rig import KEY

pytestmark = pytest.mark.slow
CLAUDE = CLIS["claude"]
TEST = """
import unittest, calc

class Add(unittest.TestCase):
    def test_add(self):
        self.assertEqual(calc.add(2, 3), 5)
"""
FETCH = "python3 -c 'import sys, urllib.request as r; r.urlretrieve(*sys.argv[1:])'"
SERVICE = "http://127.0.0.1:8000/ /dev/null"
# The libraries that choose their own system calls by the platform are loaded first.
AS_ON_MACOS = """
import os, sys
del os.pidfd_open, os.listxattr, os.getxattr, os.O_PATH, os.sched_getaffinity
import psutil, shutil, trio, urllib.request
sys.platform = "darwin"
"""


@pytest.mark.parametrize("program", PROGRAMS)
def test_every_form_of_agent_works_in_the_image(project, server, program):
    project.env |= {**container_variables(program), "TEST_KEY": KEY}
    project.commit({".gitignore": ".venv\nfetched\n__pycache__\n", "tests/test_calc.py": TEST})
    project.write({".venv/pyvenv.cfg": ""})
    write(project.root / "hidden/test_hidden.py", TEST)
    server.always(CLAUDE.model, CLAUDE.does(CLAUDE.runs(f"{MEND}; env > claude.txt"), "Done."))
    server.queue("judge", call("run", command="echo by-$MADE_BY"), PASS)
    claude = need_part("claude/node_modules/.bin/claude").resolve()
    # The checkout's own folders lead PATH, and must not supply the agent.
    impostor = "mkdir -p node_modules/.bin; ln -s /bin/false node_modules/.bin/claude"
    with web_server({"/": b"package"}) as index:
        ran = project.run(
            setup=f"{FETCH} http://localhost:{index.port}/ fetched; {impostor}",
            services=[{"run": "python3 -m http.server 8000", "ready": f"{FETCH} {SERVICE}"}],
            checks=[
                "python3 -m unittest discover -s tests",
                {"run": "python3 -m unittest test_hidden", "holdout": "hidden"},
            ],
            roles={
                "worker": {"backend": "claude", "model": "claude"},
                "validator": {"model": "judge"},
                "confirmer": command(
                    f"test ! -e .venv && grep -q package fetched && {says('pass')}"
                ),
            },
            models={
                "claude": {"api": "anthropic", "name": CLAUDE.model, "key_env": "TEST_KEY"}
                | {"base_url": server.root},
                "judge": {"base_url": server.url},
            },
            sandbox={
                "image": IMAGE,
                "container_args": ["--volume", f"{claude}:/usr/local/bin/claude:ro"],
                "setup_hosts": [f"localhost:{index.port}"],
            },
            limits={"attempts": 1},
        )
    assert ran.code == 0, ran
    assert ran.result["sandbox"] == "container"
    assert set(ran.result["evidence"]) == {
        "checked",
        "fail_to_pass",
        "holdout",
        "judged",
        "confirmed",
    }
    assert project.git("show", f"{ran.branch}:calc.py") == FIXED
    environment = project.git("show", f"{ran.branch}:claude.txt")
    assert "MADE_BY=image" in environment
    assert KEY not in environment
    assert "by-image" in server.requests_for("judge")[-1].text
    assert podman("ps", "--all", "--quiet") == ""


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_command_and_the_built_in_agent_work_without_linuxs_own_calls(project, server, program):
    project.env |= container_variables(program)
    project.prelude = AS_ON_MACOS
    server.queue("worker", call("run", command="echo $MADE_BY > loop.txt"), "Done.")
    tasks = [
        {"id": "plain", "worker": command("echo $MADE_BY > plain.txt")},
        {"id": "loop", "worker": {"model": "worker"}},
    ]
    ran = project.run(models=server, tasks=tasks, checks=["true"], sandbox={"image": IMAGE})
    assert ran.code == 0, ran
    for name in ("plain.txt", "loop.txt"):
        assert project.git("show", f"{ran.branch}:{name}") == "image\n"


def test_another_machine_runs_the_image_too(project):
    project.env |= container_variables("podman")
    with TemporalServer(project.root / "temporal") as temporal, Fleet(project, temporal) as fleet:
        fleet.add_worker()
        ran = project.run(f"{MEND}; echo $MADE_BY > by", *fleet.flags, sandbox={"image": IMAGE})
    assert ran.code == 0, ran
    assert project.git("show", f"{ran.branch}:by") == "image\n"


def test_what_cannot_work_is_exit_2_with_the_remedy(project):
    project.env |= {**container_variables("podman"), "ANTHROPIC_API_KEY": KEY}
    write(project.root / "hidden/test_hidden.py", TEST)
    held_out = {"checks": [{"run": "true", "holdout": "hidden"}]}
    wrapper = write(project.root / "wrapper", '#!/bin/sh\n/usr/bin/python3 "$@"; exit', 0o755)
    for keys, arguments, remedy in (
        ({}, ["--volume", f"{wrapper}:/opt/bin/python3:ro"], "first process"),
        ({}, ["--no-such-flag"], "--no-such-flag"),
        ({}, ["--env", "PATH=/opt/bin"], "install -y python3 git"),
        ({"roles": {"worker": {"backend": "claude"}}}, [], "RUN npm install -g @anthropic-ai"),
        (held_out, ["--volume", "cache:/cache"], "read-only"),
    ):
        sandbox = {"image": IMAGE, "container_args": arguments}
        ran = project.engine("check", project.mission(MEND, sandbox=sandbox, **keys))
        assert (ran.code, remedy in " ".join(ran.stderr.split())) == (2, True), ran


def test_a_daemon_that_does_not_answer_is_exit_2(project):
    project.env |= container_variables("docker")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        project.env["DOCKER_HOST"] = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        ran = project.run(MEND, sandbox={"image": IMAGE})
    assert (ran.code, "ENGINE_CONTAINER" in ran.stderr) == (2, True), ran
