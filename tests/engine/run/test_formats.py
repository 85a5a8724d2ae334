"""A run's folder from each released format opens, whole, and goes on.

Never write a sample again. A new format gets a new one, beside the old.
"""

import json
import shutil
from pathlib import Path

import pytest

from engine.journal.events import FORMAT
from tests.support.missions import Project

SAMPLES = Path(__file__).with_name("samples")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_sample_is_read_and_resumed(project, version):
    """It is of a plain folder: one task passed on its second attempt, and one is held."""
    project.out = shutil.copytree(SAMPLES / f"format-{version}", project.root / "sample")
    then = json.loads((project.out / "result.json").read_text())
    now = json.loads(project.engine("status", project.out, "--json").stdout)
    for key in ("run", "status", "exit_code", "base", "head", "usage"):
        assert now[key] == then[key]
    for old, new in zip(then["tasks"], now["tasks"], strict=True):
        assert old.items() <= new.items()
    assert len(project.engine("verdicts", project.out).stdout.splitlines()) == 3
    assert "+++ b/first" in project.engine("diff", project.out).stdout

    (project.root / "folder").mkdir()
    assert project.engine("approve", project.out, "second").code == 0
    resumed = project.resume("--repo", project.root / "folder")
    assert resumed.code == 0, resumed
    assert "+++ b/second" in (project.out / "change.patch").read_text()


@pytest.mark.slow
def test_a_sample_is_revised(project):
    parent = shutil.copytree(SAMPLES / "format-1", project.root / "sample")
    (project.root / "folder").mkdir()
    flags = ("--repo", project.root / "folder", "--out", project.new_out())
    revised = project.engine("revise", parent, *flags)
    assert revised.statuses == {"first": "passed", "second": "paused"}, revised
    assert "worker" not in [event["role"] for event in revised.events("session.started")]


def test_a_later_format_and_a_damaged_line_are_refused_by_name(project):
    folder = shutil.copytree(SAMPLES / "format-1", project.root / "sample")
    journal = (folder / "events.jsonl").read_text()
    for text, cause in [
        (journal.replace('"format":1', f'"format":{FORMAT + 1}'), "later release"),
        (journal.replace('{"seq":5,', '{"seq":5'), "events.jsonl:5"),
    ]:
        (folder / "events.jsonl").write_text(text)
        ran = project.engine("status", folder)
        assert ran.code == 2, ran
        assert cause in ran.stderr


@pytest.mark.slow
def test_a_paused_run_of_a_repository_is_approved_and_resumed(project):
    """Two tasks are merged and one is held. One waits for its lock, and one needs it."""
    clone = Project(project.root / "elsewhere", files={})
    clone.env |= {"GIT_AUTHOR_DATE": "@0 +0000", "GIT_COMMITTER_DATE": "@0 +0000"}
    clone.commit({"README": "A sample.\n"})  # the sample's base, to the very hash
    clone.out = shutil.copytree(SAMPLES / "format-1-paused", project.root / "sample")
    then = json.loads((clone.out / "result.json").read_text())
    statuses = [task["status"] for task in then["tasks"]]
    assert statuses == ["passed", "passed", "paused", "paused", "skipped"]
    written = len(clone.events())

    assert clone.engine("approve", clone.out, "held").code == 0
    resumed = clone.resume("--repo", clone.path)
    assert resumed.code == 0, resumed
    assert clone.changed(resumed.branch) == ["held", "last", "locked", "x", "y"]
    attempts = [each for each in clone.events()[written:] if each["type"] == "attempt.started"]
    assert sorted(each["task"] for each in attempts) == ["last", "locked"]
