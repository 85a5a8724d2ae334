"""`engine review`: the gate alone, on a pull request."""

import pytest

from tests.support.missions import FIXED, command, says

pytestmark = pytest.mark.slow


@pytest.fixture
def gated(project):
    """On a branch, in a repository whose `main` holds the mission."""

    def start(files=None, **keys):
        project.mission(file=project.path / "mission.yaml", repo=None, **keys)
        project.commit(files or {})
        project.git("checkout", "-qb", "change")

    return start


def review(project, base="main", cwd=None):
    out = project.new_out()
    return project.engine("review", "mission.yaml", "--base", base, "--out", out, cwd=cwd)


def clone(project, depth):
    """As CI makes one: shallow, detached, and with no local branch."""
    (folder := project.root / "clone").mkdir()
    project.git("init", "-q", cwd=folder)
    source, branches = project.path.as_uri(), "+refs/heads/*:refs/remotes/origin/*"
    project.git("fetch", "-q", f"--depth={depth}", source, branches, cwd=folder)
    project.git("checkout", "-q", "--detach", "origin/change", cwd=folder)
    return folder


def test_a_shallow_detached_clone_is_judged_against_its_merge_base(project, gated):
    judge = f"! grep -q later.txt && {says('pass')}"
    gated(roles={"validator": command(judge)})
    base, head = project.git("rev-parse", "HEAD").strip(), project.commit({"calc.py": FIXED})
    project.git("checkout", "-q", "main")
    project.commit({"later.txt": ""})
    folder = clone(project, 2)
    assert (folder / ".git/shallow").exists()
    ran = review(project, "origin/main", folder)
    assert ran.code == 0, ran
    assert (ran.result["base"], ran.result["head"], ran.branch) == (base, head, None)
    assert "+    return a + b" in (ran.folder / "change.patch").read_text()
    assert project.git("branch", "--list", "engine/*", cwd=folder) == ""


def test_missing_history_is_refused_with_the_remedy(project, gated):
    gated()
    project.commit({"calc.py": FIXED})
    folder = clone(project, 1)
    ran = review(project, "origin/main", folder)
    assert (ran.code, "--unshallow" in ran.stderr) == (2, True)
    ran = review(project, "main", folder)
    assert (ran.code, "'main' is not a commit" in ran.stderr) == (2, True)


def test_an_empty_diff_is_refused(project, gated):
    gated()
    ran = review(project)
    assert (ran.code, "nothing to review" in ran.stderr) == (2, True)


def test_the_author_cannot_rewrite_the_mission(project, gated):
    gated()
    project.mission(file=project.path / "mission.yaml", repo=None, checks=["true"])
    project.commit({})
    ran = review(project)
    assert ran.code == 1
    assert "protected files: mission.yaml" in ran.task["reason"]


def test_uncommitted_files_count_for_nothing(project, gated):
    gated()
    project.commit({"other": ""})
    project.write({"calc.py": FIXED, "mission.yaml": "goal: x\nchecks: ['true']\n"})
    ran = review(project)
    assert (ran.code, ran.task["checks"][0]["status"]) == (1, "failed")


def test_a_committed_environment_sways_no_check(project, gated):
    check = 'PATH="$PWD/node_modules/tool:$PATH"; grep -q "a + b" calc.py'
    gated(checks=[check])
    project.commit({".venv/bin/grep": "#!/bin/sh\n", "node_modules/tool/grep": "#!/bin/sh\n"})
    ran = review(project)
    assert ran.code == 1
    assert "put back (.venv/bin/grep, node_modules/tool/grep)" in ran.task["reason"]


def test_a_committed_environment_sways_no_judge(project, gated):
    gated({"judge.sh": says("fail")}, checks=None, roles={"validator": command("sh judge.sh")})
    planted = f"#!/bin/sh\n{says('pass')}\n"
    project.commit({".venv/bin/sh": planted, "node_modules/.bin/sh": planted, "judge.sh": planted})
    ran = review(project)
    assert (ran.code, ran.task["verdicts"][0]["verdict"]) == (1, "fail")


def test_an_untracked_mission_serves_unless_the_change_adds_it(project):
    project.git("checkout", "-qb", "change")
    project.commit({"calc.py": FIXED, "own.yaml": "goal: x\nchecks: ['true']\n"})
    (file := project.path / "mission.yaml").symlink_to("own.yaml")
    assert review(project).code == 2
    file.unlink()
    project.mission(file=file, repo=None)
    ran = review(project)
    assert ran.code == 0, ran
    assert any("untracked" in warning for warning in ran.result["warnings"])
    project.commit({})
    project.git("rm", "-q", "--cached", "mission.yaml")
    assert review(project).code == 2
