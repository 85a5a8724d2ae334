"""A change holds what the user's own git would take, and what it cannot hold is named."""

import shlex
import shutil
import subprocess

import pytest

from tests.support.missions import FIXED, MEND, Project
from tests.support.parts import need_program

pytestmark = pytest.mark.slow


def warned(ran, text):
    return [warning for warning in ran.result["warnings"] if text in warning]


def test_the_users_ignore_rules_and_attributes_hold(project):
    project.commit({".gitignore": "!kept.log\n"})
    project.write({"../home/.config/git/ignore": ".coverage\n*.log\n*.o\n"})
    project.write({"../home/.config/git/attributes": "*.txt text\n"})
    worker = f"""
        {MEND}; mkdir data; printf 'a\\r\\n' > a.txt; touch .coverage kept.log forced.log
        printf '\\0data' | tee data/sample.pyc data/sample.log; git add -A; git add -f forced.log
        touch $(seq -f %g.o 11); truncate -s 11M huge.log
    """
    ran = project.run(worker, setup="touch setup.log")
    changed = ["a.txt", "calc.py", "data/sample.pyc", "forced.log", "kept.log"]
    assert (ran.code, project.changed(ran.branch)) == (0, changed), ran
    assert project.git("show", f"{ran.branch}:a.txt") == "a\n"
    assert ran.events("attempt.saved")[0]["left_out"] == ["data/sample.log", "huge.log"]
    assert warned(ran, "too large to keep: huge.log")
    (patch,) = ran.folder.glob("withheld/*.patch")
    assert warned(ran, patch.name)
    project.git("apply", patch)
    assert (project.path / "data/sample.log").read_text() == "\0data"


def test_work_is_named_however_it_came_to_be_ignored(project):
    worker = f"""
        {MEND}; mkdir -p app/lib app/rows app/heap test/node_modules/fake
        printf '%s\\n' .gitignore '.env*' lib/ rows/ heap/ > app/.gitignore
        echo mine | tee app/.env.example app/lib/util.py test/node_modules/fake/index.js edited
        touch $(seq -f app/rows/%g.csv 11) $(seq -f app/heap/%g 1001) rewritten
    """
    ran = project.run(worker, setup="echo made | tee edited rewritten")
    assert (ran.code, project.changed(ran.branch)) == (0, ["calc.py"]), ran
    names = ["app/.env.example", "app/.gitignore", "app/lib/util.py", "app/rows/", "edited"]
    assert warned(ran, ", ".join([*names, "test/node_modules/fake/index.js."])), ran
    assert warned(ran, "too large to keep: app/heap/")
    project.git("apply", *ran.folder.glob("withheld/*.patch"))
    assert (project.path / "app/lib/util.py").read_text() == "mine\n"
    assert (project.path / "app/rows/11.csv").exists()


def test_work_in_a_stash_or_on_another_branch_is_kept_and_named(project):
    project.commit({"notes": "old\n"})
    worker = f"""
        git checkout -qb side; echo side > sided; git add sided; git commit -qm side
        git checkout -qb redone work; {MEND}; git commit -qam redone; git checkout -q work
        echo new | tee notes stashed; git stash -qu; {MEND}
    """
    ran = project.run(worker)
    assert (ran.code, project.changed(ran.branch)) == (0, ["calc.py"]), ran
    assert len(warned(ran, "not delivered")) == 2, ran
    assert warned(ran, "not delivered: notes, stashed.")
    project.git("apply", *ran.folder.glob("withheld/*.patch"))
    texts = [(project.path / name).read_text() for name in ("notes", "stashed", "sided")]
    assert texts == ["new\n", "new\n", "side\n"]


def test_a_worker_can_have_git_stop_tracking_a_file(project):
    project.commit({"a.log": "a", "b.log": "b", "unstaged": "c"})
    worker = f"{MEND}; echo '*.log' > .gitignore; git rm -q --cached a.log unstaged"
    ran = project.run(worker)
    assert (ran.code, project.changed(ran.branch)) == (0, [".gitignore", "a.log", "calc.py"]), ran


def test_a_fresh_repository_and_scratch_that_git_refuses_do_not_alter_the_work(project):
    project.commit({"kept.log": "a"})
    project.commit({".gitignore": "*.log\ntmp/\n"})
    worker = f"""
        {MEND}; rm -rf .git; git init -q; git add -A; mkdir tmp; echo ab > tmp/a.txt
        echo '*.txt working-tree-encoding=UTF-16' > tmp/.gitattributes
    """
    ran = project.run(worker)
    assert ran.code == 0, ran
    assert project.changed(ran.branch) == ["calc.py"]
    assert warned(ran, "tmp/a.txt"), ran


def test_a_stash_of_some_files_is_named_and_masked(project):
    project.env["TOKEN"] = "hunter2hunter2"
    worker = f"{MEND}; printf hunter%s 2 2 > part; git add part; git stash -q -- part"
    ran = project.run(worker, gateway={"mask": ["TOKEN"]})
    assert warned(ran, "not delivered: part."), ran
    (patch,) = ran.folder.glob("withheld/*.patch")
    assert "+[masked" in patch.read_text()


def test_a_check_that_passes_though_git_lacks_its_ref_draws_a_warning(project):
    check = "git diff --name-only origin/main | xargs -r python -m py_compile"
    for _ in range(2):  # the second has the base's result from the cache
        ran = project.run(MEND, checks=[check])
        assert warned(ran, "git does not know `origin/main`"), ran


def test_a_worker_is_told_of_an_ignored_file_that_the_checks_lacked(project):
    project.commit({".gitignore": "*.log\n"})
    worker = "touch a.log; if grep -q 'left out.*a.log'; then git add -f a.log; fi"
    ran = project.run(worker, checks=["test -f a.log"])
    assert (ran.code, project.changed(ran.branch)) == (0, ["a.log"]), ran


def test_work_in_a_submodule_is_kept_and_named_and_a_known_pin_is_delivered(project):
    library = Project(project.root / "library", {"data": "old\n", ".gitignore": "new.*\n"})
    library.commit({"data": "pinned\n"})
    for name in ("edited", "committed", "moved"):
        project.git(
            "-c", "protocol.file.allow=always", "submodule", "add", "-q", library.path, name
        )
    project.commit({})
    worker = """
        echo mine | tee edited/data edited/new committed/data; git -C committed commit -qam mine
        git -C moved checkout -q HEAD~; touch edited/new.log
    """
    setup = "git submodule update --init && touch edited/built"
    ran = project.run(worker, checks=["grep old moved/data"], setup=setup)
    assert (ran.code, project.changed(ran.branch)) == (0, ["moved"]), ran
    assert warned(ran, "committed/data, edited/data, edited/new, edited/new.log.")
    project.git("apply", *ran.folder.glob("withheld/*.patch"))
    assert (project.path / "committed/data").read_text() == "mine\n"


def test_a_file_from_before_its_attributes_counts_only_if_it_is_edited(project):
    project.commit({"untouched.txt": "a\r\n", "edited.txt": "a\r\n", "mended.txt": "a\r\n"})
    project.write({".gitattributes": "* text eol=lf\n"})
    project.git("add", ".gitattributes")
    project.git("commit", "-qm", "Attributes")
    worker = f"{MEND}; touch *.txt; echo b >> edited.txt; echo a > mended.txt"
    ran = project.run(worker, protect=["untouched.txt"])
    assert project.changed(ran.branch) == ["calc.py", "edited.txt", "mended.txt"], ran
    assert project.engine("apply", ran.folder).code == 0
    assert (project.path / "edited.txt").read_bytes() == b"a\nb\n"


def test_a_partial_sparse_clone_fetches_what_it_lacks_or_says_how(project):
    project.commit({"far/file": "far\n"})
    project.git("config", "uploadpack.allowFilter", "true")
    clone, away = project.root / "clone", project.root / "away"
    project.git("clone", "-q", "--filter=blob:none", "--sparse", f"file://{project.path}", clone)
    mission = project.mission(f"{MEND}; echo more >> far/file", repo=str(clone))
    shutil.move(project.path, away)
    ran = project.engine("run", mission, "--out", project.new_out(), cwd=clone)
    assert (ran.code, "run: git diff-tree" in ran.stderr) == (2, True), ran

    shutil.move(away, project.path)
    ran = project.engine("run", mission, "--out", project.new_out(), cwd=clone)
    assert ran.code == 0, ran
    applied = project.engine("apply", ran.folder, cwd=clone)
    assert applied.code == 0, applied
    assert [(clone / name).read_text() for name in ("calc.py", "far/file")] == [
        FIXED,
        "far\nmore\n",
    ]


def test_a_merge_by_a_worker_is_a_warning(project):
    project.git("checkout", "-qb", "other")
    project.commit({"calc.py": "theirs\n"})
    project.git("checkout", "-q", "main")
    worker = f"""
        {MEND}; git commit -qam mine; git merge other; git checkout --ours calc.py
        case $ENGINE_TASK in committed) git commit -qam merged;; undone) git merge --abort;; esac
        git show main:calc.py > calc.py
    """
    tasks = [{"id": name} for name in ("committed", "begun", "undone")]
    ran = project.run(worker, checks=["true"], tasks=tasks)
    assert sorted(text.split()[3] for text in warned(ran, "--merge")) == ["begun", "committed"], ran


def test_unsigned_commits_come_with_a_command_that_signs_them(project):
    key = project.root / "key"
    subprocess.run([need_program("ssh-keygen"), "-qN", "", "-t", "ed25519", "-f", key], check=True)
    for name, value in {
        "commit.gpgsign": "on",
        "gpg.format": "ssh",
        "user.signingKey": key,
    }.items():
        project.git("config", name, value)
    ran = project.run(MEND)
    (warning,) = warned(ran, "commit.gpgsign")
    project.git(*shlex.split(warning.partition(": git ")[2]))
    assert "gpgsig" in project.git("cat-file", "commit", ran.branch)


def test_a_cache_inside_the_repository_is_no_part_of_it(project):
    project.env["XDG_CACHE_HOME"] = str(project.path / ".cache")
    project.write({"notes": "mine"})
    ran = project.run(f"{MEND}; git add -A", "--dirty")
    assert (ran.code, project.changed(ran.branch)) == (0, ["calc.py", "notes"]), ran


def test_files_past_the_size_limits_fail_by_name_and_the_rest_is_kept(project):
    worker = f"if [ $ENGINE_ATTEMPT = 1 ]; then {MEND}; truncate -s 300M dump; fi"
    ran = project.run(worker, setup="truncate -s 101M built")
    first = ran.events("attempt.ended")[0]
    assert (first["code"], first["reason"].endswith(": dump")) == ("file_too_large", True), ran
    assert (ran.code, project.changed(ran.branch)) == (0, ["calc.py"]), ran
