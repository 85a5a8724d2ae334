"""The `notify` command."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from engine.preflight.notify import ensure_notify_is_outside, notify_environment
from missions import MissionError, parse_mission
from tests.engine.reports.peers import serving
from tests.support.missions import MEND, command, read_lines, wait_until
from tests.support.parts import need_part, need_program


def mission_in(top, **keys):
    data = json.dumps({"goal": "x", "checks": "true", "inputs": {"in": f"{top}/tell.sh"}, **keys})
    return parse_mission(data.encode(), top / "mission.yaml")


@pytest.mark.parametrize(
    ("script", "is_refused"),
    [
        ("./tell.sh", True),
        ("sh tell.sh", True),
        ("TOP/tell.sh", True),
        ("TOP/not-yet-written.sh", True),
        ("cd TOP&&make tell", True),
        ("sh -c 'true; TOP/tell.sh'", True),
        ("sh '${{ inputs.in }}'", True),
        ('"$HOME"/app/tell.sh', True),
        ("sh ~/app/tell.sh", True),
        ("curl --config=TOP/tell.sh", True),
        ("~/link", True),
        ("TOP/leads-out", True),
        ("notify-send engine 'It is done.'", False),
        ("cat >>~/app.log; curl https://chat.test/engine", False),
        ("echo " + "x" * 5000, False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_it_may_name_no_file_of_the_repository(tmp_path, monkeypatch, script, is_refused):
    monkeypatch.setenv("HOME", str(tmp_path))
    ((top := tmp_path / "app") / "engine").mkdir(parents=True)
    (top / "tell.sh").touch()
    (tmp_path / "link").symlink_to(top / "tell.sh")
    (top / "leads-out").symlink_to("/bin/true")
    mission = mission_in(top, notify=script.replace("TOP", str(top)))
    try:
        ensure_notify_is_outside(mission, top)
    except MissionError:
        assert is_refused
    else:
        assert not is_refused


def test_it_gets_no_key_and_searches_nothing_in_the_repository(tmp_path):
    mission = mission_in(tmp_path, models={"m": {"base_url": "http://a.test", "key_env": "OWN"}})
    key = "made-up-key-0123456789"
    environ = {"OWN": key, "COPY": f"Bearer {key}", "XAI_API_KEY": "x", "CHAT_WEBHOOK": "kept"}
    environ["PATH"] = f"{tmp_path}/.venv/bin:/usr/bin"
    expected = {"CHAT_WEBHOOK": "kept", "PATH": "/usr/bin"}
    assert notify_environment(mission, tmp_path, environ) == expected


def test_the_recipes_of_the_docs_pass_a_reason_on_as_text(tmp_path):
    page = (Path(__file__).parents[3] / "docs/notify.md").read_text()
    desktop, chat = (yaml.safe_load(b)["notify"] for b in re.findall(r"(?s)```yaml(.*?)```", page))
    (tmp_path / "notify-send").write_text('#!/bin/sh\nprintf %s "$3"\n')
    (tmp_path / "notify-send").chmod(0o755)
    path = f"{tmp_path}:{need_part('forge-clis/env/bin/jq').parent}:{need_program('curl').parent}"
    notice = json.dumps({"run": "r", "status": "failed", "reason": "$(id) <!channel>"})
    posted = []
    with serving(lambda *request: posted.append(json.loads(request[3])) or (200, b"")) as url:
        env = {"PATH": path, "CHAT_WEBHOOK": url}
        shown, _ = (
            subprocess.check_output(["/bin/sh", "-c", each], input=notice, env=env, text=True)
            for each in (desktop, chat)
        )
    assert shown == "failed: $(id) &lt;!channel&gt;"
    assert posted == [{"text": "Run r: failed. $(id) &lt;!channel&gt;"}]


@pytest.mark.slow
def test_it_tells_of_a_wait_at_once_and_of_each_ending(project):
    notices, go = project.root / "notices", project.root / "shared/go"
    go.parent.mkdir()
    project.env["OPENAI_API_KEY"] = "made-up-key-0123456789"
    notify = f'[ "$PWD$OPENAI_API_KEY" = / ] && cat >>{notices}; echo It broke. >&2; exit 3'
    slow = command(f"until [ -e {go} ]; do sleep 0.1; done; touch b")
    tasks = [{"id": "held", "approve": True}, {"id": "slow", "worker": slow}]
    keys = {"checks": ["true"], "sandbox": {"read": [str(go.parent)]}}
    running = project.start_run(MEND, notify=notify, tasks=tasks, **keys)
    (waiting,) = wait_until(lambda: read_lines(notices))
    go.touch()
    ran = project.finish(running)
    assert ran.code == 5, ran
    about = {"run": ran.result["run"], "folder": str(ran.folder), "status": "paused"}
    assert waiting == about | {"event": "waiting", "reason": "held: it waits for approval"}
    assert any("It broke." in warning for warning in ran.result["warnings"])

    project.tell("approve", "held")
    resumed = project.resume()
    assert (resumed.code, "It broke." in resumed.stderr) == (0, True), resumed
    told = [(each["event"], each["status"]) for each in read_lines(notices)]
    assert told == [("waiting", "paused"), ("ended", "paused"), ("ended", "passed")]

    project.git("switch", "-q", resumed.branch)
    assert project.engine("review", project.root / "mission.yaml", "--base", "main").code == 0
    assert len(read_lines(notices)) == 3
    assert project.run(MEND, notify="python calc.py").code == 2


@pytest.mark.slow
def test_it_tells_of_a_question(project):
    notices, worker = project.root / "notices", command("echo 'QUESTION: Which sign?'", ask=True)
    assert project.run(notify=f"cat >>{notices}", roles={"worker": worker}).code == 5
    waiting, ended = read_lines(notices)
    assert (waiting["event"], waiting["reason"]) == ("waiting", "main: Which sign?")
    assert (ended["event"], ended["status"]) == ("ended", "paused")
