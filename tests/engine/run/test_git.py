"""The user's repository is left as it was, and a worker's repository is never trusted."""

import os
import shutil

import pytest

from tests.support.missions import BROKEN, FIXED, MEND, PASS, Project, command, says

pytestmark = pytest.mark.slow


def fingerprint(project):
    """Every file of the working tree and of git's own, but for objects and our branch."""
    ours = (".git/objects", ".git/refs/heads/engine", ".git/logs/refs/heads/engine", ".engine")
    paths = {str(p.relative_to(project.path)): p for p in project.path.rglob("*") if p.is_file()}
    return {name: path.read_bytes() for name, path in paths.items() if not name.startswith(ours)}


def make_dirty(project):
    project.write({"stashed": "s"})
    project.git("stash", "-u")
    project.write({"staged": "a"})
    project.git("add", "staged")
    project.write(
        {"calc.py": BROKEN + "# unstaged\n", "new/untracked": "b", "tests/test_calc.py": None}
    )


def test_uncommitted_work_is_left_out_and_left_alone(project):
    make_dirty(project)
    before = fingerprint(project)
    ran = project.engine("run", project.mission(MEND), "--branch", "engine/fix")
    assert ran.code == 0, ran
    assert "left out" in ran.stderr
    assert fingerprint(project) == before
    assert project.changed("engine/fix") == ["calc.py"]
    assert project.git("show", "engine/fix:calc.py") == FIXED
    assert ".engine" not in project.git("status", "--porcelain")


def test_dirty_takes_uncommitted_work_into_the_base(project):
    make_dirty(project)
    before = fingerprint(project)
    ran = project.run(MEND, "--dirty")
    assert fingerprint(project) == before
    assert project.changed(ran.branch) == [
        "calc.py",
        "new/untracked",
        "staged",
        "tests/test_calc.py",
    ]
    assert project.git("diff", "--name-only", ran.result["base"], ran.branch) == "calc.py\n"


def test_a_workers_git_configuration_runs_nothing(project):
    marker = project.root / "marker"
    plant = f"""
        git init -q nested && echo kept > nested/file && git -C nested add . || exit 1
        for repo in . nested; do
            echo '* filter=evil diff=evil merge=evil' > $repo/.gitattributes
            for key in filter.evil.clean filter.evil.smudge diff.evil.command core.fsmonitor; do
                git -C $repo config $key 'touch {marker}; cat'
            done
            mkdir -p $repo/.git/hooks
            for hook in pre-commit post-index-change reference-transaction; do
                printf '#!/bin/sh\\ntouch {marker}\\n' > $repo/.git/hooks/$hook
                chmod +x $repo/.git/hooks/$hook
            done
        done
    """
    # With no sandbox the marker could be written, so only the engine's care keeps it away.
    ran = project.run(plant + MEND, "--sandbox", "none", roles={"validator": command(says("pass"))})
    assert ran.code == 0, ran
    assert not marker.exists()
    assert project.git("show", f"{ran.branch}:nested/file") == "kept\n"


def test_every_kind_of_edit_is_committed_whatever_the_worker_does_to_git(project):
    project.commit({"gone": "", "was/folder": "", "file": "", "tool": "", ".gitignore": "*.log\n"})
    edits = f"""
        {MEND}; git commit -qam mine; git update-index --assume-unchanged tool; chmod +x tool
        rm -r gone was file .git; ln -s tests was; mkdir file; touch file/inner 'é ü' a.log
        printf '\\0\\1' > "$(printf 'new\\nline')"; mkdir __pycache__; touch __pycache__/calc.pyc
    """
    ran = project.run(edits)
    assert project.changed(ran.branch) == [
        *("calc.py", "file", "file/inner", "gone", "new\nline", "tool", "was", "was/folder", "é ü")
    ], ran
    project.git("apply", "--check", ran.folder / "change.patch")


def test_the_users_hooks_signing_and_locks_play_no_part(project):
    project.write({".git/hooks/reference-transaction": "#!/bin/sh\nexit 1\n"})
    project.git("config", "commit.gpgsign", "true")
    project.git("config", "gpg.program", "no-such-signer")
    project.write({".git/config.lock": "mine", ".git/index.lock": "mine"})
    tasks = [{"id": "t", "for_each": list("abcdefghijklmnop")}]
    ran = project.run("touch $ENGINE_ITEM", checks=["true"], tasks=tasks, limits={"parallel": 16})
    assert (ran.code, len(project.changed(ran.branch))) == (0, 16), ran
    assert project.git("branch", "--format=%(refname:short)").split() == [ran.branch, "main"]
    assert (project.path / ".git/config.lock").read_text() == "mine"


def test_a_shallow_detached_clone_serves(project):
    head = project.commit({"later": ""})
    clone = project.root / "clone"
    project.git("clone", "-q", "--depth=1", f"file://{project.path}", clone)
    project.git("checkout", "-q", "--detach", cwd=clone)
    project.git("branch", "-D", "main", cwd=clone)
    judge = command(f"grep -q 'return a + b' && git log >/dev/null && {says('pass')}")
    ran = project.run(MEND, repo=str(clone), roles={"validator": judge})
    assert (ran.code, ran.result["base"]) == (0, head), ran
    project.git("fsck", "--strict", cwd=clone)


def test_a_linked_worktree_and_an_older_base_serve(project):
    first = project.git("rev-parse", "HEAD").strip()
    project.git("tag", "-am", "One", "v1")
    project.commit({"later": ""})
    project.git("worktree", "add", "-q", project.root / "linked")
    ran = project.run(f"git describe > version; {MEND}", "--base", "v1", repo="linked")
    assert (ran.code, ran.result["base"]) == (0, first), ran
    assert project.git("show", f"{ran.branch}:version") == "v1\n"


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_repository_with_no_commit_is_an_empty_base(project, object_format):
    shutil.rmtree(project.path)
    project.git("init", "-q", f"--object-format={object_format}", project.path, cwd=project.root)
    ran = project.run("echo hi > first", checks=["test -f first"])
    assert project.git("show", f"{ran.branch}:first") == "hi\n", ran


def test_a_plain_folder_gets_a_patch_and_is_not_touched(project):
    plain = project.root / "plain"
    plain.mkdir()
    (plain / "calc.py").write_text(BROKEN)
    ran = project.run(MEND, repo="plain")
    assert (ran.code, ran.branch) == (0, None), ran
    assert [(p.name, p.read_text()) for p in plain.iterdir()] == [("calc.py", BROKEN)]
    project.git("apply", ran.folder / "change.patch", cwd=plain)
    assert (plain / "calc.py").read_text() == FIXED


def test_checkouts_hold_a_submodules_pinned_files(project):
    library = Project(project.root / "library", {"data": "pinned\n"})
    project.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, "lib")
    project.commit({})
    (project.path / "lib/data").write_text("local edit\n")
    ran = project.run("cp lib/data copy", checks=["grep pinned lib/data && grep pinned copy"])
    assert project.changed(ran.branch) == ["copy"], ran

    project.git("update-index", "--cacheinfo", f"160000,{'1' * 40},lib")
    project.git("commit", "-qm", "Pin a commit that is not here")
    ran = project.run(MEND)
    assert ran.code == 2, ran
    assert "git submodule update" in ran.stderr


def test_lfs_pointers_stay_as_they_are_with_a_warning(project):
    project.commit({".gitattributes": "*.bin filter=lfs -text\n", "big.bin": "version 1\noid x\n"})
    for key, value in [("process", "no-such-lfs filter-process"), ("required", "true")]:
        project.git("config", f"filter.lfs.{key}", value)
    os.utime(project.path / "big.bin")  # so that git would want to run the filter
    ran = project.run(f"touch big.bin; {MEND}")
    assert project.changed(ran.branch) == ["calc.py"], ran
    assert "LFS" in ran.stderr


def test_another_users_repository_needs_safe_directory(project):
    project.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"  # git's own stand-in for chown
    ran = project.run(MEND)
    assert ran.code == 2, ran
    assert "another user" in ran.stderr
    assert "safe.directory" in ran.stderr

    config = project.root / "home/.gitconfig"
    assert not config.exists()
    config.write_text(trusting := f"[safe]\ndirectory = {project.path}\n")
    assert project.run(MEND).code == 0
    assert config.read_text() == trusting


def test_files_that_cannot_be_committed_are_kept_and_a_resume_takes_them_in(project):
    ran = project.run(f"test -f locked && exit; {MEND}; echo work > locked; chmod 0 locked")
    assert ran.code == 3, ran
    (kept,) = project.root.glob("home/.cache/*/work/*/tasks/main/files")
    assert str(kept) in ran.task["reason"]

    (kept / "locked").chmod(0o644)
    resumed = project.resume()
    assert project.changed(resumed.branch) == ["calc.py", "locked"], resumed
    assert not kept.exists()


def test_the_bundle_holds_every_attempt(project):
    ran = project.run("echo $ENGINE_ATTEMPT > try", limits={"attempts": 2})
    assert ran.code == 1, ran
    project.git("fetch", "-q", ran.folder / "attempts.bundle", "refs/heads/*:refs/kept/*")
    assert [project.git("show", f"kept/attempts/main/{n}:try") for n in (1, 2)] == ["1\n", "2\n"]


def test_an_uncommitted_file_that_holds_a_key_stays_out_of_the_base(project, server):
    key = project.env["MODEL_KEY"] = "made-up-0123456789"
    project.write({".env": f"MODEL_KEY={key}\n", "notes": "mine"})
    server.always("judge", PASS)
    models = {"judge": {"base_url": server.url, "key_env": "MODEL_KEY"}}
    ran = project.run(MEND, "--dirty", models=models, roles={"validator": {"model": "judge"}})
    assert project.changed(ran.branch) == ["calc.py", "notes"], ran
    assert "left out: .env" in ran.stderr


def test_a_review_keeps_no_key_of_the_missions_models(project, server):
    key = project.env["MODEL_KEY"] = "made-up-0123456789"
    models = {"unused": {"base_url": server.url, "key_env": "MODEL_KEY"}}
    review = ("review", project.mission(models=models), "--base", "main", "--out")
    project.git("checkout", "-qb", "change")
    leak = project.commit({"calc.py": FIXED, "key": key})
    assert project.engine(*review, project.new_out()).code == 1
    assert not any(key.encode() in p.read_bytes() for p in project.out.rglob("*") if p.is_file())

    project.commit({"key": None})
    assert project.engine(*review, project.new_out()).code == 0
    project.git("fetch", "-q", project.out / "attempts.bundle", "change:kept")
    assert project.changed("kept") == []
    assert leak not in project.git("rev-list", "kept")


@pytest.mark.parametrize("kind", ["bwrap", "landlock"])
@pytest.mark.parametrize("last", ["true", "sleep 300 &"])
def test_what_a_worker_leaves_in_its_sandbox_plays_no_part_in_the_commit(project, kind, last):
    plant = f"""
        {MEND}; touch added; mkdir -p ~/.config/git .venv/bin; echo added > ~/.config/git/ignore
        printf '#!/bin/sh\\nexit 0' > .venv/bin/git; chmod +x .venv/bin/git; {last}
    """
    ran = project.run(plant, "--sandbox", kind, sandbox={"env": {"GIT_INDEX_FILE": "other"}})
    assert project.changed(ran.branch) == ["added", "calc.py"], ran


def test_a_path_that_the_sandbox_shows_in_the_checkout_is_not_committed(project):
    project.write({"private/notes": "the user's", "settings": "the user's"})
    shown = [str(project.path / name) for name in ("private", "settings")]
    ran = project.run(f"{MEND}; cat private/notes settings", sandbox={"read": shown})
    assert project.changed(ran.branch) == ["calc.py"], ran
