import os
from pathlib import Path

import pytest

from tests.support.missions import BROKEN, MEND, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def project(project):
    (project.root / "tmp").mkdir()
    project.env["TMPDIR"] = str(project.root / "tmp")
    return project


def runs(project):
    return sorted(project.path.glob(".engine/runs/[!.]*"))


def cache(project):
    return Path(project.env["HOME"], ".cache/mission-engine")


def test_live_and_unfinished_runs_and_unsaved_work_stay(project):
    assert project.engine("run", project.mission(MEND)).code == 0
    (finished,) = runs(project)
    running = project.start("run", project.mission("echo precious > draft; sleep 200"))
    (draft,) = wait_until(lambda: list(cache(project).glob("work/*/tasks/**/draft")))
    boxes = list((project.root / "tmp").glob("box-*"))
    assert boxes

    assert "would remove" in project.engine("clean", "--dry-run").stdout
    assert finished.exists()
    assert "it is running" in project.engine("clean", "--force").stdout
    (live,) = runs(project)
    assert live != finished
    assert all(path.exists() for path in (draft, *boxes))
    assert project.engine("clean", "--force", live).code == 2
    assert f"engine/{finished.name}" in project.git("branch")

    running.kill()
    running.communicate()
    assert "can be resumed" in project.engine("clean").stdout
    assert draft.read_text() == "precious\n"
    assert not any(box.exists() for box in boxes)

    live.rename(project.root / "moved")  # its checkout outlives even the run's folder
    assert "never saved" in project.engine("clean").stdout
    assert draft.exists()
    project.engine("clean", "--force")
    assert [*cache(project).glob("work/*"), *cache(project).glob("latest/*")] == []


def test_a_run_takes_the_text_of_its_unread_messages_with_it(project):
    assert (
        project.engine("run", project.mission(MEND, tasks=[{"id": "a", "approve": True}])).code == 5
    )
    assert project.engine("say", *runs(project), "a", "Private.").code == 0
    project.engine("clean", "--force", "--dry-run")
    (text,) = cache(project).glob("messages/*")
    project.engine("clean", "--force")
    assert not text.exists()


def test_the_only_copy_of_a_passed_change_stays_until_it_is_applied(project):
    (plain := project.root / "plain").mkdir()
    (plain / "calc.py").write_text(BROKEN)
    assert project.engine("run", project.mission(MEND, repo=str(plain))).code == 0
    assert "engine apply" in project.engine("clean").stdout
    assert project.engine("apply").code == 0
    project.engine("clean")
    assert runs(project) == []


def test_what_is_not_the_engines_stays(project):
    others = [
        project.root / "tmp" / name for name in ("box-of-mine", f"box-{os.getpid()}-abcdefgh")
    ]
    others.append(project.path / ".engine/runs/notes")
    for folder in others:
        folder.mkdir(parents=True)
        (folder / "events.jsonl").write_text("{}\n")
    assert "nothing to remove" in project.engine("clean", "--force").stdout
    assert project.engine("clean", "--force", others[0]).code == 2
    assert all(folder.exists() for folder in others)


def test_the_runs_of_a_folder_above_the_project_are_not_the_projects(project):
    project.engine("run", project.mission(MEND), "--out", above := project.root / ".engine/runs/a")
    project.engine("clean", "--force")
    assert (above / "result.json").exists()
