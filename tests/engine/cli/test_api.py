import os
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

import engine
from tests.support.missions import MEND, command, says, wait_until


@pytest.fixture
def project(project, monkeypatch):
    """This process takes on the project's environment, and so none of the machine's keys."""
    for name in [name for name in os.environ if name != "PYTEST_CURRENT_TEST"]:
        monkeypatch.delenv(name)
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.path)
    return project


def test_every_name_is_there_and_documented():
    manual = (Path(__file__).parents[3] / "docs/python-api.md").read_text()
    for name in engine.__all__:
        assert getattr(engine, name).__name__ == name
        assert name in manual
    assert not hasattr(engine, "nonsense")


def test_faults_are_raised_by_their_public_names(project):
    assert engine.load_mission(project.mission(MEND)).goal == "Make add add."
    with pytest.raises(engine.MissionError, match="did you mean"):
        engine.run_mission(project.mission(MEND, chekcs="true"))
    with pytest.raises(engine.Refusal, match="no run here"):
        engine.open_run()


@pytest.mark.slow
def test_a_run_is_followed_approved_resumed_and_read(project, capfd):
    roles, heard = {"validator": command(says("pass"))}, []
    file = project.mission(MEND, roles=roles, tasks=[{"id": "mend", "approve": True}])
    run = engine.run_mission(str(file), branch="mended", on_event=heard.append)
    assert (run.result()["status"], run.patch()) == ("paused", b"")
    run.approve("mend")
    assert engine.resume_run(run.folder, limits={"cost": 1.5}, on_event=heard.append) == run

    assert (run.result()["exit_code"], run.result()["branch"]) == (0, "mended")
    assert heard == list(run.events()) == list(engine.open_run().events(follow=True))
    assert [(v["task"], v["verdict"]) for v in run.verdicts()] == [("mend", "pass")]
    assert run.patch() == (run.folder / "change.patch").read_bytes()
    revised = engine.revise_run(run.folder).result()
    assert (revised["status"], revised["parent"]) == ("passed", run.result()["run"])
    assert capfd.readouterr() == ("", "")


@pytest.mark.slow
def test_a_run_in_another_thread_is_followed_and_cancelled(project):
    file = project.mission("sleep 200")
    thread = threading.Thread(target=lambda: engine.run_mission(file, out=project.out))
    thread.start()
    wait_until((project.out / "events.jsonl").exists)
    run = engine.open_run(project.out)
    for event in run.events(follow=True):
        if event["type"] == "session.started":
            assert (run.is_live(), run.result()["status"]) == (True, "running")
            run.cancel()
    thread.join()
    assert (event["type"], event["status"]) == ("run.ended", "interrupted")


@pytest.mark.slow
def test_a_listeners_error_is_raised_once_the_run_has_ended(project):
    with pytest.raises(ZeroDivisionError):
        engine.run_mission(project.mission(MEND), on_event=lambda event: 1 / 0)
    assert engine.open_run().result()["status"] == "passed"


@pytest.mark.slow
def test_ctrl_c_winds_the_run_up_and_then_interrupts_the_caller(project):
    code = "import engine, sys; engine.run_mission(sys.argv[1], out=sys.argv[2]); print('went on')"
    words = [sys.executable, "-P", "-c", code, project.mission("sleep 200"), project.out]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as caller:
        project.wait_for("session.started")
        caller.send_signal(signal.SIGINT)
        assert caller.communicate()[0].endswith(b"KeyboardInterrupt\n")
    assert engine.open_run().result()["exit_code"] == 130


@pytest.mark.slow
def test_the_manuals_example_runs(project, capsys):
    manual = (Path(__file__).parents[3] / "docs/python-api.md").read_text()
    roles = {"validator": command(says("pass", "Sound."))}
    project.mission(MEND, roles=roles, file=project.path / "mission.yaml")
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    printed = capsys.readouterr().out
    assert "validator pass Sound." in printed
    assert "passed engine/" in printed
