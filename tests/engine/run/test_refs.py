"""Checkouts have the user's refs as they were when the run began."""

import subprocess

import pytest

from tests.support.cluster import Fleet, TemporalServer
from tests.support.missions import MEND

pytestmark = pytest.mark.slow
MOVE = "for ref in heads/main remotes/origin/main; do git update-ref refs/$ref HEAD; done"


@pytest.fixture
def start(project):
    """The first commit, which origin/main has. `main` and `work/side` are ahead of it."""
    first = project.git("rev-parse", "HEAD").strip()
    project.git("remote", "add", "origin", str(project.root / "nowhere"))
    project.git("update-ref", "refs/remotes/origin/main", first)
    project.git("remote", "set-head", "origin", "main")
    project.git("branch", "--set-upstream-to", "origin/main")
    project.git("checkout", "-qb", "work/side")
    project.commit({"side": "side\n"})
    project.git("checkout", "-q", "main")
    project.commit({"later": ""})
    return first


def sees_the_refs(start):
    return (
        f'test "$(git rev-parse origin/main @{{u}} | uniq)" = {start} && git show work/side:side'
        " && git symbolic-ref refs/remotes/origin/HEAD && git diff main...HEAD | grep 'a + b'"
    )


def test_a_check_of_changed_files_sees_them_wherever_a_worker_moves_refs(project, start):
    worker = f"echo 'def (' > calc.py; git commit -qam mine; {MOVE}"
    check = "git diff --name-only origin/main -- '*.py' | xargs -r python -m py_compile"
    ran = project.run(worker, checks=[check], setup=MOVE, limits={"attempts": 1})
    assert (ran.code, ran.task["code"]) == (1, "check_failed"), ran


def test_a_resume_in_another_clone_has_the_first_refs_or_names_what_it_lacks(project, start):
    worker = f"test $ENGINE_ATTEMPT = 1 || {MEND}"
    assert project.run(worker, checks=[sees_the_refs(start)], limits={"attempts": 1}).code == 1
    clone = project.root / "clone"
    project.git("clone", "-q", "--single-branch", f"file://{project.path}", clone)
    ran = project.resume("--retry-failed", "--repo", clone)
    assert (ran.code, "work/side" in ran.stderr) == (2, True), ran

    project.git("fetch", "-q", "origin", "work/side", cwd=clone)
    ran = project.resume("--retry-failed", "--repo", clone)
    assert ran.code == 0, ran


def test_refs_and_rules_travel_but_a_branch_with_a_key_does_not(project, start):
    secret = project.env["DB_PASSWORD"] = "a-named-secret-42"
    project.git("checkout", "-qb", "leaky")
    leak = project.commit({".env": secret})
    project.commit({".env": None})
    project.git("checkout", "-q", "main")
    project.write({".git/info/exclude": "*.log\n"})
    checks = [sees_the_refs(start), f"! git cat-file -e {leak}"]
    with TemporalServer(project.root / "temporal") as temporal, Fleet(project, temporal) as fleet:
        fleet.add_worker()
        keys = {"checks": checks, "gateway": {"mask": ["DB_PASSWORD"]}}
        ran = project.run(f"{MEND}; echo noted > a.log", *fleet.flags, **keys)
    assert (ran.code, project.changed(ran.branch)) == (0, ["calc.py"]), ran
    assert any("leaky" in warning for warning in ran.result["warnings"])
    (patch,) = ran.folder.glob("withheld/*.patch")
    assert "+noted" in patch.read_text()
    assert subprocess.run(["grep", "-rqF", secret, fleet.store]).returncode == 1


def test_no_ref_leads_to_held_out_files(project, start):
    project.git("checkout", "-qb", "answers")
    project.commit({"elsewhere.sh": "grep -q 'a + b' calc.py\n"})
    project.git("tag", "v2")
    project.git("checkout", "-q", "main")
    (hidden := project.root / "hidden").mkdir()
    (hidden / "check.sh").write_text("grep -q 'a + b' calc.py\n")
    checks = [{"run": "sh check.sh", "holdout": str(hidden)}]
    ran = project.run(f"{MEND}; git log --all --name-only > seen", checks=checks)
    seen = project.git("show", f"{ran.branch}:seen").split()
    assert ("side" in seen, "elsewhere.sh" in seen) == (True, False), ran
