"""The user's filters never run on a worker's files, and are never skipped in silence."""

import pytest

from tests.support.missions import MEND
from tests.support.parts import need_program

pytestmark = pytest.mark.slow
ONCE = {"attempts": 1}


@pytest.fixture
def filtered(project):
    need_program("git-crypt")
    need_program("git-lfs")
    project.git("crypt", "init")
    project.git("lfs", "install", "--local")
    project.git("lfs", "track", "*.bin")
    rules = (project.path / ".gitattributes").read_text() + "private/** filter=git-crypt\n"
    project.commit({".gitattributes": rules, "private/a.txt": "secret\n", "a.bin": "large\n"})
    return project


def test_a_file_that_needs_a_filter_is_refused(filtered):
    worker = f"{MEND}; echo plain | tee private/b.txt b.bin a.bin; : > .gitattributes"
    ran = filtered.run(worker, limits=ONCE)
    assert (ran.code, ran.task["code"], ran.branch) == (1, "filter_needed", None), ran
    assert all(name in ran.task["reason"] for name in ("private/b.txt", "b.bin", "a.bin"))


def test_filtered_files_may_move_and_the_users_uncommitted_ones_stay_out(filtered):
    filtered.write({"private/a.txt": "a newer secret\n", "c.bin": "large\n", "notes": "mine"})
    ran = filtered.run(f"{MEND}; mv private/a.txt private/c.txt; cp a.bin b.bin", "--dirty")
    changed = ["b.bin", "calc.py", "notes", "private/a.txt", "private/c.txt"]
    assert (ran.code, filtered.changed(ran.branch)) == (0, changed), ran
    assert "left out until you commit them: c.bin (lfs), private/a.txt" in ran.stderr
    applied = filtered.engine("apply", ran.folder)
    assert (applied.code, "git merge" in applied.stderr) == (2, True), applied

    filtered.git("stash", "-u")
    filtered.git("merge", ran.branch)
    assert (filtered.path / "private/c.txt").read_text() == "secret\n"
    assert (filtered.path / "b.bin").read_text() == "large\n"


def test_a_filter_of_ones_own_never_runs_and_a_review_takes_its_output(project):
    marker = project.root / "marker"
    project.commit({"clean.sh": "cat\n"})
    project.write({".git/info/attributes": "*.ipynb filter=strip\n"})
    project.git("config", "filter.strip.clean", "sh clean.sh")
    worker = f"{MEND}; echo 'touch {marker}; cat' > clean.sh; echo cells > a.ipynb"
    ran = project.run(worker, "--sandbox", "none", limits=ONCE)
    assert (ran.task["code"], marker.exists()) == ("filter_needed", False), ran

    project.git("checkout", "-qb", "change")
    project.commit({"a.ipynb": "cells\n"})
    mission = project.mission(checks=["true"])
    assert project.engine("review", mission, "--base", "main", "--out", project.new_out()).code == 0
