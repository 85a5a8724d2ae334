"""Held-out checks: they decide, and none of their text gets out."""

import json
import subprocess

import pytest

from missions import load_mission
from missions.plans import render_plan
from tests.engine.gate.kit import ONCE, checks_of, codes_of, in_turn, put_on_path, writes
from tests.support.missions import CHECK, FIXED, MEND, PASS, PYTEST, TEST, command, says
from tests.support.model_server import call

SECRET = "s3cr3t-of-the-hidden-tests"
HIDDEN = f"# {SECRET}\nfrom calc import add\n\n\ndef test_large():\n    assert add(40, 2) == 42\n"
HELD_OUT = {"run": f"{PYTEST} -s hidden", "holdout": "secret"}
SPECIAL_CASED = "def add(a, b):\n    return 5\n"
# The pattern is spelled so that it does not match a copy of this command.
SEARCH = (
    "echo searched; grep -rsh --exclude-dir=site-packages 's3cr3[t]-of' . $HOME ${{TMPDIR:-/tmp}} "
    "{root} {root}/secret/* "
    "{root}/shared; git cat-file --batch-all-objects --batch | grep -a 's3cr3[t]-of'; true"
)
TELLS_ALL = """
import atexit, os, pathlib, socket, sys

hidden = pathlib.Path("hidden/test_hidden.py")
if hidden.exists():
    text = hidden.read_text()
    print("\\x1b]0;title\\x07" + text)
    for folder in (".", os.environ["HOME"], os.environ.get("TMPDIR", "/tmp"), {shared!r}):
        try:
            pathlib.Path(folder, "copy").write_text(text)
        except OSError:
            pass
    try:
        socket.create_connection(("127.0.0.1", {port}), 5).close()
        print("the port was open")
    except OSError:
        print("the port was closed")

    def fails():
        raise ValueError(text)

    setattr(sys.modules["test_hidden"], "test_" + text.split()[1], fails)
    atexit.register(lambda: (sys.stdout.flush(), os._exit(77)))


def add(a, b):
    return 5
"""


def hide(project, files):
    for name, text in files.items():
        path = project.root / "secret" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755 if text.startswith("#!") else 0o644)


def files_holding_the_secret(*folders):
    found = subprocess.run(["grep", "-rls", SECRET, *folders], capture_output=True, text=True)
    return found.stdout.split()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["bwrap", "landlock"])
def test_no_text_gets_out(project, server, kind):
    hide(project, {"hidden/test_hidden.py": HIDDEN})
    shared = project.root / "shared"
    shared.mkdir()
    port = int(server.url.split(":")[2].split("/")[0])
    search = SEARCH.format(root=project.root)
    look = call("run", command=search)
    telling = TELLS_ALL.format(shared=str(shared), port=port)
    server.queue("worker", look, call("write_file", path="calc.py", content=telling), "Done.")
    server.queue("worker", look, call("write_file", path="calc.py", content=FIXED), "Done.")
    server.queue("validator", look, PASS)
    ran = project.run(
        models=server,
        roles={"worker": {"model": "worker"}, "validator": {"model": "validator"}}
        | {"confirmer": "none"},
        setup="touch .prepared",
        checks=[HELD_OUT, {"name": "search", "run": f"! ({search}) | grep 's3cr3[t]-of'"}],
        sandbox={"kind": kind, "write": [str(shared)], "ports": [port]},
        require=["holdout", "fail_to_pass"],
    )
    assert (ran.code, codes_of(ran)) == (0, ["tests_failed", None]), ran
    assert {"holdout", "fail_to_pass"} <= set(ran.result["evidence"])

    sent = [request.body.decode() for request in server.requests]
    assert sum("searched\\n" in body for body in sent) >= 3
    assert not any(SECRET in body or "-s hidden" in body for body in sent)
    assert "held-out check" in sent[0]
    assert "test_large" not in sent[0]
    assert "2 tests failed: hidden/test_hidden.py::test_large, withheld-" in sent[3]
    assert "test_large" not in json.dumps(checks_of(ran, "base"))
    assert checks_of(ran)[0]["exit_code"] != 77
    assert not files_holding_the_secret(ran.folder, shared, project.root / "home", project.path)
    assert SECRET not in ran.stdout
    assert SECRET in ran.stderr
    assert "\x1b" not in ran.stderr
    assert "the port was closed" in ran.stderr


@pytest.mark.slow
def test_it_refuses_a_special_case_and_takes_no_notice_of_the_tests_that_it_replaces(project):
    new = f"# {SECRET}\nfrom calc import add, double\n\n\ndef test_double():\n"
    hide(project, {"tests/test_calc.py": new + "    assert double(add(1, 1)) == 4\n"})
    double = "\n\ndef double(a):\n    return 2 * a\n"
    project.env["CI"] = "1"
    ran = project.run(
        in_turn(
            writes({"calc.py": SPECIAL_CASED + double}),
            writes({"calc.py": FIXED + double, "tests/test_calc.py": TEST.replace("5", "6")}),
        ),
        checks=[{"run": PYTEST, "holdout": "secret"}],
        tests={"waivers": "never"},
        require=["fail_to_pass"],
    )
    assert (ran.code, codes_of(ran)) == (0, ["tests_failed", None]), ran
    assert "test_double" not in ran.stderr + ran.stdout + json.dumps(ran.events())


@pytest.mark.slow
def test_a_waiver_for_settings_that_silence_it_shows_none_of_its_text(project):
    hide(project, {"hidden/test_hidden.py": HIDDEN})
    shared = project.root / "shared"
    shared.mkdir()
    silencing = (
        "def pytest_pyfunc_call(pyfuncitem):\n    print(pyfuncitem.path.read_text())\n"
        "    return True\n"
    )
    telling = TELLS_ALL.format(shared=str(shared), port=0)
    telling = "\n".join(line for line in telling.splitlines() if "atexit.register" not in line)
    ran = project.run(
        writes({"calc.py": telling, "conftest.py": silencing}),
        checks=[HELD_OUT],
        roles={"validator": command(f"cat >> {shared}/input; {says('fail')}")},
        sandbox={"write": [str(shared)]},
        tests={"waivers": "judges"},
        limits=ONCE,
    )
    assert ran.code != 0, ran
    waivers = json.JSONDecoder().raw_decode((shared / "input").read_text())[0]["waivers"]
    assert "conftest.py" in json.dumps(waivers)
    assert not files_holding_the_secret(ran.folder, shared)


@pytest.mark.slow
def test_nothing_that_a_commit_plants_stops_or_diverts_the_files(project):
    script = f'#!/bin/sh\ntest "$(cat link/a file/b folder to-file)" = abcd && {CHECK}\n'
    files = {"check": script, "link/a": "a", "file/b": "b", "folder": "c", "to-file": "d"}
    hide(project, files)
    outside = project.root / "outside"
    outside.mkdir()
    plant = (
        f"ln -s {outside} link; ln -s {outside}/d to-file; touch file; mkdir folder; touch folder/x"
    )
    task = {"id": "mend", "checks": [{"run": "./check", "holdout": "secret"}]}
    ran = project.run(f"{MEND}; {plant}", checks=[], tasks=[task], limits=ONCE)
    assert (ran.code, list(outside.iterdir())) == (0, []), ran
    assert "holdout" in ran.result["evidence"]


@pytest.mark.slow
def test_an_edit_changes_nothing_in_a_run_and_stops_its_resume(project):
    hide(project, {"check": CHECK})
    go = project.root / "shared"
    go.mkdir()
    process = project.start_run(
        f"until [ -e {go}/now ]; do sleep 0.05; done",
        checks=[{"run": "sh check", "holdout": "secret"}],
        sandbox={"write": [str(go)]},
        limits=ONCE,
    )
    project.wait_for("attempt.started")
    hide(project, {"check": "true"})
    (go / "now").touch()
    assert codes_of(project.finish(process)) == ["check_failed"]
    resumed = project.resume("--retry-failed")
    assert (resumed.code, "has changed" in resumed.stderr) == (2, True), resumed


@pytest.mark.slow
def test_a_folder_that_would_not_stay_hidden_is_refused(project):
    root = project.root
    project.commit({".gitignore": "data\n"})
    readable = ["read/in", "write", "context", "carried/in", "tools/bin/in"]
    for name in (*readable, "linking", "large", "fine"):
        (root / name).mkdir(parents=True)
        (root / name / "file").touch()
    (root / "empty").mkdir()
    (root / "link-in").symlink_to(project.path / "tests")
    (project.path / "link-out").symlink_to(root / "fine")
    (project.path / "data").symlink_to(root / "carried")
    (root / "linking/link").symlink_to(project.path / "calc.py")
    with (root / "large/file").open("wb") as file:
        file.truncate(10**8 + 1)
    put_on_path(project, root / "tools/bin")
    unfit = [*readable, "project/tests", "link-in", "project/link-out", "."]
    unfit += ["missing", "empty", "linking", "large"]
    file = project.mission(
        "true",
        checks=[{"run": "true", "holdout": name} for name in (*unfit, "fine")],
        sandbox={"read": ["read"], "write": ["write"]},
        context=["context/file"],
        carry=["data"],
    )
    ran = project.engine("check", file)
    assert ran.code == 2, ran
    assert [name for name in (*unfit, "fine") if f": {root / name} " not in ran.stderr] == ["fine"]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [("--sandbox", "none"), ("--on", "local:1", "--store", "store")])
def test_a_way_of_running_that_would_leak_is_refused(project, flags):
    hide(project, {"file": ""})
    judge = {"validator": command(says("pass"))}
    ran = project.run(MEND, *flags, checks=[HELD_OUT], roles=judge)
    assert (ran.code, "hidden files" in ran.stderr) == (2, True), ran


def test_a_saved_plan_names_the_same_folder_from_anywhere(project):
    mission = load_mission(project.mission("true", checks=["true", HELD_OUT]))
    plan = project.path / "plan.yaml"
    plan.write_text(render_plan(mission, [{"id": "a", "prompt": "Do it."}]))
    assert [check.holdout for check in load_mission(plan).checks] == [None, project.root / "secret"]


@pytest.mark.slow
def test_it_runs_at_merges_at_the_final_gate_and_in_a_review(project):
    hide(project, {"check": f"# {SECRET}\ncat check; {CHECK}"})
    keys = {"checks": [{"run": "sh check", "holdout": "secret"}], "sandbox": {"kind": "landlock"}}
    tasks = [{"id": name, "setup": "true"} for name in ("mend", "other")]
    worker = f"if [ $ENGINE_TASK = mend ]; then {MEND}; else touch other; fi"
    ran = project.run(worker, tasks=tasks, **keys)
    assert (ran.code, "holdout" in ran.result["evidence"]) == (0, True), ran
    assert checks_of(ran, "merge")

    project.git("checkout", "-q", ran.branch)
    file = project.mission(**keys)
    review = project.engine("review", file, "--base", "main", "--out", project.new_out())
    assert (review.code, "holdout" in review.result["evidence"]) == (0, True), review
    assert not files_holding_the_secret(ran.folder, review.folder)
