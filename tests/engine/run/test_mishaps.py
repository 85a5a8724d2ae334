"""What happens around a run: pruned bases, removed folders, refused resumes, lost output."""

import json
import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest

from tests.support.missions import FIX, FIXED, MEND, command, wait_until
from tests.support.model_server import call

pytestmark = pytest.mark.slow
ENGINE = f"{sys.executable} -P -m engine"
HELD = [{"id": "a", "approve": True}]


class Gate:
    """Holds a worker up until the test opens it."""

    def __init__(self, project):
        (folder := project.root / "gate").mkdir()
        self.open = (folder / "open").touch
        self.wait = f"until test -e {folder}/open; do sleep .05; done"
        self.sandbox = {"read": [str(folder)]}


@pytest.fixture
def gate(project):
    return Gate(project)


def shell(project, script):
    return subprocess.run(
        ["sh", "-c", script], env=project.env, cwd=project.path, capture_output=True, text=True
    )


@pytest.mark.parametrize("case", ["passes", "shallow", "fails"])
def test_a_base_that_is_pruned_during_the_run_comes_back(project, gate, case):
    project.git("checkout", "-qb", "feat")
    project.commit({"one": "1"})
    base = project.commit({"two": "2"})
    project.git("checkout", "-q", "main")
    upstream = project.path.rename(project.root / "upstream")
    depth = ["--depth=1", "--no-single-branch"] if case == "shallow" else []
    project.git("clone", "-q", *depth, f"file://{upstream}", project.path, cwd=upstream)
    worker = f"{gate.wait}; touch new; {'' if case == 'fails' else MEND}"
    process = project.start_run(
        worker, "--base", "origin/feat", sandbox=gate.sandbox, limits={"attempts": 1}
    )
    project.wait_for("session.started")
    project.git("branch", "-D", "feat", cwd=upstream)
    project.git("fetch", "-q", "--prune")
    project.git("gc", "-q", "--prune=now")
    assert shell(project, f"git cat-file -e {base}").returncode
    gate.open()
    ran = project.finish(process)
    if case == "fails":
        assert (ran.code, "b/new" in project.engine("diff").stdout) == (1, True), ran
        return
    assert ran.code == 0, ran
    project.git("fsck", "--full")
    project.git("gc", "-q", "--prune=now")
    assert project.changed(ran.branch) == ["calc.py", "new", "one", "two"]


def test_a_run_outlives_git_clean(project, gate, server):
    server.queue("worker", FIX, call("run", command=gate.wait), "Done.")
    tasks = [
        {"id": "first", "worker": command("touch first")},
        {"id": "second", "needs": "first", "approve": True},
    ]
    mission = project.mission(
        models=server,
        roles={"worker": {"model": "worker"}},
        tasks=tasks,
        sandbox=gate.sandbox,
        file=project.path / "untracked.yaml",
    )
    process = project.start("run", mission, "--json")
    server.wait_for("worker", 2)
    (project.out,) = project.path.glob(".engine/runs/2*")
    wait_until(lambda: any(e.get("name") == "run" for e in project.events()))
    shell(project, "git clean -fdx")
    wait_until(lambda: any("was removed" in e.get("text", "") for e in project.events()))
    wait_until(lambda: "b/first" in project.engine("diff").stdout)
    assert "Another engine" in project.resume().stderr
    gate.open()
    ran = project.finish(process)
    assert ran.code == 5, ran
    assert list(map(json.loads, ran.stdout.splitlines())) == ran.events()
    assert (len(ran.receipts), project.git("status", "--porcelain")) == (3, "")
    project.engine("approve", project.out, "second")
    resumed = project.resume()
    assert resumed.code == 0, resumed
    assert project.changed(resumed.branch) == ["calc.py", "first"]


def test_a_folder_that_cannot_be_written_again_is_owned_up_to(project, gate):
    process = project.start_run(f"{MEND}; {gate.wait}", sandbox=gate.sandbox)
    project.wait_for("session.started")
    process.send_signal(signal.SIGSTOP)  # stopped, so that it cannot come between the two steps
    shutil.rmtree(project.out)
    project.out.write_text("in the way")
    process.send_signal(signal.SIGCONT)
    gate.open()
    ran = project.finish(process)
    assert (ran.code, "cannot be resumed" in ran.stderr) == (3, True), ran
    assert "Nothing is lost" not in ran.stderr
    files = ran.stderr.partition("A worker's files are in ")[2].splitlines()[0]
    assert (project.root / files / "calc.py").read_text() == FIXED


def test_a_resume_whose_setup_fails_has_one_answer_and_can_be_resumed(project, gate):
    broken = project.root / "gate/broken"
    assert (
        project.run(MEND, setup=f"! test -e {broken}", sandbox=gate.sandbox, tasks=HELD).code == 5
    )
    project.engine("approve", project.out, "a")
    broken.touch()
    stopped = project.resume()
    assert (stopped.code, stopped.result["exit_code"]) == (3, 3), stopped
    assert "setup" in stopped.result["reason"]

    broken.unlink()
    resumed = project.resume("--limit", "outage=30m")
    assert resumed.code == 0, resumed  # so the approval was kept
    assert resumed.events("run.resumed")[-1]["limits"]["outage"] == 1800


def test_a_mission_that_holds_a_secret_warns_that_resume_needs_it(project):
    url = "postgres://app:testpassword@localhost/db"
    ran = project.run(MEND, sandbox={"env": {"DB": url}}, tasks=HELD)
    (warning,) = (text for text in ran.result["warnings"] if "`engine resume` will need" in text)
    assert "mission.yaml" in warning
    assert project.resume().code == 5
    assert "will need" not in project.run(MEND).stderr


def test_output_that_cannot_be_written_fails_a_reader_and_never_a_run(project):
    judge = command("""echo '{"verdict": "pass", "summary": "Fine."}'""")
    mission = project.mission(f"{MEND}; seq 999 > long", roles={"validator": judge})
    for flags in (">&-", "--json >/dev/full", "<&- >&- 2>&-"):
        done = shell(project, f"{ENGINE} run {mission} {flags}")
        assert (done.returncode, "Traceback" in done.stderr) == (0, False), done
    readers = ("diff", "verdicts", "show", "status", "status --json", "report", "schema")
    for line in (*(f"{name} >/dev/full" for name in readers), "status >&-"):
        done = shell(project, f"{ENGINE} {line}")
        assert done.returncode == 2, line
        assert "cannot write to standard output" in done.stderr
    cut = f"trap '' XFSZ; ulimit -f 1; PYTHONUNBUFFERED=1 {ENGINE} schema > ../cut"
    assert shell(project, cut).returncode == 2
    assert shell(project, f"({ENGINE} show; echo $? >&2) | true").stderr == "0\n"
    assert shell(project, f"{ENGINE} apply >/dev/full").returncode == 0


def test_a_terminal_that_hangs_up_gives_129(project):
    mission = project.mission(f"{MEND}; sleep 600")
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        ["setsid", "--ctty", *ENGINE.split(), "run", mission, "--out", project.new_out()],
        env=project.env | {"TERM": "xterm"},
        cwd=project.path,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
    )
    os.close(theirs)
    screen = b""
    while b"worker" not in screen:
        screen += os.read(ours, 4096)
    project.wait_for("session.started")
    os.close(ours)
    assert process.wait() == 129
    assert project.events()[-1]["exit_code"] == 129
