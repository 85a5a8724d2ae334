import os

import pytest

from engine.errors import Refusal
from engine.upkeep.apply import apply_change
from engine.workspace.origin import Origin
from engine.workspace.repository import Repository
from tests.support.missions import BROKEN, FIXED, MEND

LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


def contents(folder):
    paths = (path for path in folder.rglob("*") if ".git" not in path.parts)
    return {str(p.relative_to(folder)): p.read_bytes() for p in paths if p.is_file()}


async def apply(project, before, change, edit=lambda: None):
    """Apply the change to a tree that held `before`, and that the user has edited since."""
    old = project.commit(before)
    project.git("rm", "-qr", "--ignore-unmatch", "-", *(k for k, v in change.items() if v is None))
    new = project.commit({name: text for name, text in change.items() if text is not None})
    project.git("checkout", "-q", old)
    edit()
    project.untouched = contents(project.root)
    origin = Origin(project.path, await Repository.at(project.path))
    store = await origin.open_store(project.root / ".git/store")
    return [each.path for each in await apply_change(store, origin, old, new)]


async def test_it_merges_with_the_users_edits_and_leaves_the_index(project):
    def edit():
        project.write({"a.txt": LINES.replace("line 18", "staged"), "notes": "mine"})
        project.git("add", "a.txt")

    change = {
        "a.txt": LINES.replace("line 1\n", "theirs\n"),
        "né w/run": "#!/bin/sh\n\0",
        "b": None,
    }
    assert await apply(project, {"a.txt": LINES, "b": "b"}, change, edit) == sorted(change)
    both = LINES.replace("line 18", "staged").replace("line 1\n", "theirs\n")
    assert (project.path / "a.txt").read_text() == both
    assert os.access(project.path / "né w/run", os.X_OK)
    status = project.git("status", "--porcelain", "-z").split("\0")
    assert status == ["MM a.txt", " D b", "?? notes", "?? né w/", ""]


@pytest.mark.parametrize(
    ("change", "edits", "clash"),
    [
        ({"a": "theirs\n"}, {"a": "mine\n"}, "a"),
        ({"a": None}, {"a": "mine\n"}, "a"),
        ({"a": "theirs\n"}, {"a": None}, "a"),
        ({"new": "theirs\n"}, {"new": "mine\n", ".gitignore": "new\n"}, "new"),
        ({"new/file": "theirs\n"}, {"new": "mine\n"}, "new"),
        ({"new": "theirs\n"}, {"new/file": "mine\n"}, "new/file"),
        ({"d/e": None, "d": "theirs\n"}, {"d/mine": "mine\n"}, "d/mine"),
    ],
)
async def test_a_clash_changes_nothing(project, change, edits, clash):
    before, change = {"a": "old\n", "d/e": "old\n"}, {"0-first": "harmless\n", **change}
    with pytest.raises(Refusal, match=f"clashes with yours in {clash}\\."):
        await apply(project, before, change, lambda: project.write(edits))
    assert contents(project.root) == project.untouched


async def test_it_never_writes_through_a_link(project):
    (outside := project.root / "outside").mkdir()
    with pytest.raises(Refusal, match="clashes"):
        await apply(
            project, {"a": "a"}, {"d/f": "x"}, lambda: (project.path / "d").symlink_to(outside)
        )
    assert list(outside.iterdir()) == []


async def test_files_and_folders_may_swap(project):
    await apply(project, {"f": "1", "d/e": "2"}, {"f": None, "d/e": None, "f/g": "3", "d": "4"})
    assert {"f/g": b"3", "d": b"4"}.items() <= contents(project.path).items()


async def test_line_ends_follow_the_users_setting(project):
    project.git("config", "core.autocrlf", "true")
    await apply(project, {"a": "one\ntwo\n"}, {"a": "one\nthree\n"})
    assert (project.path / "a").read_bytes() == b"one\r\nthree\r\n"


async def test_line_ends_follow_the_attributes(project):
    before = {".gitattributes": "*.bat text eol=crlf\n", "a.bat": "one\n"}
    await apply(project, before, {"a.bat": "two\n", "d/b.bat": "new\n"})
    assert {"a.bat": b"two\r\n", "d/b.bat": b"new\r\n"}.items() <= contents(project.path).items()


@pytest.mark.slow
def test_a_plain_folder_gets_the_change_once(project):
    (plain := project.root / "plain files").mkdir()
    (plain / "calc.py").write_text(BROKEN)
    ran = project.run(f"{MEND}; printf 'a\\r\\n\\377' > odd", repo=str(plain))
    assert ran.code == 0, ran
    assert "M calc.py" in project.engine("apply").stdout
    assert contents(plain) == {"calc.py": FIXED.encode(), "odd": b"a\r\n\xff"}
    assert "already" in project.engine("apply").stdout
    piped = project.start("diff")
    assert piped.stdout.buffer.read() == (ran.folder / "change.patch").read_bytes()
    piped.communicate()


@pytest.mark.slow
def test_it_says_when_the_run_did_not_pass_and_takes_failed_work_only_by_name(mixed, tmp_path):
    project, ran = mixed
    project.git("clone", "-q", ".", str(clone := tmp_path / "clone"))
    applied = project.engine("apply", ran.folder, cwd=clone)
    assert "the run did not pass" in applied.stderr
    assert (clone / "calc.py").read_text() == FIXED
    assert not (clone / "wrong.txt").exists()
    forced = project.engine("apply", ran.folder, "--failed", "bad", cwd=clone)
    assert "this work did not pass" in forced.stderr
    assert (clone / "wrong.txt").exists()
    assert project.git("status", "--porcelain") == ""


@pytest.mark.slow
def test_with_nothing_passed_it_refuses(project):
    project.run("echo x > new", limits={"attempts": 1})
    refused = project.engine("apply")
    assert (refused.code, "--failed main" in refused.stderr) == (2, True)
    assert project.git("status", "--porcelain") == ""
