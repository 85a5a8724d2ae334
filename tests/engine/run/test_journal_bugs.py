"""A bug in the journal's consumer ends the run with exit 70, and loses no work."""

import subprocess
import sys

import pytest
import trio

from engine.errors import Trouble
from engine.journal import queue, writer
from engine.journal.events import Alive, Launch, RunLimits, RunStarted
from engine.journal.fold import IllegalEvent, begin
from engine.journal.folder import RunFolder
from tests.support.missions import FIX, FIXED, MEND

START = RunStarted(
    run="r",
    goal="g",
    repo="/",
    plain=True,
    base="b",
    origin=None,
    branch=None,
    sandbox="none",
    limits=RunLimits(cost=None, tokens=None, time=60, parallel=1, attempts=1),
    checks=(),
    judges=(),
    launch=Launch(mission="m", digest="d"),
)
WITH_A_BUG = """
import sys
from engine.cli import main
from engine.journal import writer as journal

def fold(state, event, at, real=journal.fold):
    if event.type == sys.argv[1]:
        raise KeyError("a planted bug")
    real(state, event, at)

journal.fold = fold
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize("bug", [KeyError(), RecursionError(), Trouble(), IllegalEvent()])
async def test_every_record_fails_whether_queued_blocked_or_late(tmp_path, monkeypatch, bug):
    def line(*arguments):
        raise bug

    failed = []

    async def record(journal):
        with pytest.raises(Trouble):
            await journal.record(Alive())
        failed.append(True)

    async def use_a_journal():
        journal = queue.EventQueue()
        async with writer.open_journal(
            journal, RunFolder(tmp_path), begin(START, 0), str, lambda: None
        ):
            monkeypatch.setattr(writer, "_line", line)
            with trio.CancelScope(shield=True):
                async with trio.open_nursery() as nursery:
                    for _ in range(10):
                        nursery.start_soon(record, journal)
                        journal.post_soon(Alive())
                await record(journal)
                await journal.post(Alive())
                journal.warn("nobody hears this")

    monkeypatch.setattr(queue, "CAPACITY", 2)
    with pytest.raises(writer.JournalCrashed) as caught:
        await use_a_journal()
    assert (caught.value.__cause__, len(failed)) == (bug, 11)


def run_with_a_bug(project, at, mission):
    done = subprocess.run(
        [sys.executable, "-P", "-c", WITH_A_BUG, at, "run", mission, "--out", project.new_out()],
        env=project.env,
        cwd=project.path,
        capture_output=True,
        text=True,
        timeout=90,
    )
    assert done.returncode == 70, done.stderr
    assert "a planted bug" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("at", ["attempt.saved", "merge.ended", "run.ended"])
def test_the_run_ends_with_70_and_resume_has_the_workers_files(project, at):
    worker = f"test -f first && touch second; touch first; {MEND}"
    run_with_a_bug(project, at, project.mission(worker))
    resumed = project.resume()
    assert resumed.code == 0, resumed
    # Only a worker whose end was never recorded runs again, and it does among its own files.
    assert ("second" in project.changed(resumed.branch)) == (at == "attempt.saved")


@pytest.mark.slow
def test_a_bug_in_the_middle_of_a_session(project, server):
    server.queue("worker", FIX)
    server.always("worker", "Done.")
    mission = project.mission(models=server, roles={"worker": {"model": "worker"}})
    run_with_a_bug(project, "session.tool_result", mission)
    resumed = project.resume()
    assert resumed.code == 0, resumed
    assert project.git("show", f"{resumed.branch}:calc.py") == FIXED


TWO_FAULTS = """
import os, sys
from engine.cli import main
from engine.errors import Trouble
from engine.run import phases

async def fail(*arguments):
    raise ExceptionGroup("", [Trouble("the first"), OSError(f"the second {os.environ['WORD']}")])

setattr(phases, sys.argv[1], fail)
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.slow
@pytest.mark.parametrize(("step", "code"), [("try_the_base", 2), ("_run_tasks", 3)])
def test_faults_that_come_together_are_all_shown_and_masked(project, step, code):
    mission = project.mission(MEND, gateway={"mask": ["WORD"]})
    done = subprocess.run(
        [sys.executable, "-P", "-c", TWO_FAULTS, step, "run", mission],
        env=project.env | {"WORD": "a-named-secret-42"},
        cwd=project.path,
        capture_output=True,
        text=True,
    )
    shown = done.stdout + done.stderr
    assert done.returncode == code, shown
    assert "the first" in shown
    assert "the second [masked" in shown
