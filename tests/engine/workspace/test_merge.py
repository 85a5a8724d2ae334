"""Our merges are held to `git merge` in an ordinary clone, on this git and on the oldest."""

import os
import random
import shutil
import subprocess

import pytest

from engine.gate.rules import conflict_failures
from engine.jobs.rebase import rebase
from engine.workspace.git import ISOLATED
from engine.workspace.merge import CONFLICT_MARKS, merge
from engine.workspace.store import Change, Store
from tests.support.parts import need_part

FILE, PROGRAM, LINK = "100644", "100755", "120000"
ATTRIBUTES = b"*.union merge=union\n*.never -merge\n*.bin binary\n"


@pytest.fixture(params=["installed", "2.34"])
def store(request, tmp_path, monkeypatch):
    if request.param == "2.34":
        programs = need_part("old-git/env/bin/git").parent
        monkeypatch.setenv("PATH", f"{programs}{os.pathsep}{os.environ['PATH']}")
        assert subprocess.check_output(["git", "--version"]).startswith(b"git version 2.34.")
    return Store(tmp_path / "store")


def text(name):
    return "".join(f"line {number} of {name}\n" for number in range(12)).encode()


class Clone:
    """An ordinary repository with all its files on disk. It writes into the store's objects."""

    def __init__(self, store):
        self.path = store.path.parent / "clone"
        self.path.mkdir()
        self.env = {**ISOLATED, "PATH": os.environ["PATH"]}
        self.git("init", "-q")
        self.env["GIT_OBJECT_DIRECTORY"] = str(store.objects)

    def git(self, *arguments, ok=(0,)):
        argv = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", *arguments]
        done = subprocess.run(argv, cwd=self.path, env=self.env, capture_output=True, text=True)
        assert done.returncode in ok, done.stderr
        return done

    def commit(self, files, parent=None):
        """`files` has the content, or the mode and content, of every path."""
        for entry in set(self.path.iterdir()) - {self.path / ".git"}:
            is_folder = entry.is_dir() and not entry.is_symlink()
            shutil.rmtree(entry) if is_folder else entry.unlink()
        for name, file in files.items():
            mode, content = file if isinstance(file, tuple) else (FILE, file)
            path = self.path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if mode == LINK:
                path.symlink_to(content.decode())
            else:
                path.write_bytes(content)
                path.chmod(int(mode[3:], 8))
        parents = ["-p", parent] if parent else []
        return self.git("commit-tree", self.tree(), *parents, "-m", "A change").stdout.strip()

    def commits(self, base, ours, theirs):
        first = self.commit(base)
        return first, self.commit(ours, first), self.commit(theirs, first)

    def tree(self):
        self.git("add", "-A")
        return self.git("write-tree").stdout.strip()

    def merge(self, ours, theirs):
        """Return whether git merged cleanly, its unmerged paths, and the files that it left."""
        self.git("checkout", "-qf", "--detach", ours)
        self.git("branch", "-f", "this-task", theirs)
        done = self.git("merge", "--no-commit", "--no-ff", "this-task", ok=(0, 1))
        records = self.git("ls-files", "-uz").stdout.split("\0")[:-1]
        return done.returncode == 0, {r.partition("\t")[2] for r in records}, self.tree()


BASE = {
    ".gitattributes": (FILE, ATTRIBUTES),
    "old/.gitattributes": (FILE, b"b merge=union\n"),
    "image": (FILE, b"\0" + text("image")),
    "link": (LINK, b"target"),
    **{n: (FILE, text(n)) for n in ("a", "old/a", "old/b", "x.union", "x.never", "x.bin")},
}


def changed(chance, side, focus):
    """BASE after a few edits, most of them to the paths in `focus`."""
    files = dict(BASE)
    for _ in range(chance.randint(1, 3)):
        path = chance.choice([name for name in focus if name in files] or sorted(files))
        mode, content = files[path]
        action = chance.choice(["edit"] * 4 + ["delete", "rename", "move", "add", "mode", "type"])
        if action == "edit" and mode == LINK:
            files[path] = (LINK, side.encode())
        elif action == "edit":
            lines = content.splitlines(keepends=True)
            lines[chance.choice([0, 0, -1])] += f"{side}\n".encode()
            files[path] = (mode, b"".join(lines))
        elif action == "delete":
            del files[path]
        elif action == "rename":
            files[f"{path}-{chance.choice([side, 'same'])}"] = files.pop(path)
        elif action == "move":
            files = {name.replace("old/", f"{side}/"): file for name, file in files.items()}
        elif action == "add":
            files[chance.choice(["new", "old/new"])] = (FILE, text(side))
        elif action == "mode" and mode != LINK:
            files[path] = (PROGRAM, content)
        elif chance.random() < 0.5:
            files[path] = (LINK, side.encode())
        else:
            del files[path]
            files[f"{path}/inner"] = (FILE, text(side))
    return files


@pytest.mark.slow
async def test_a_merge_is_the_one_that_git_makes(store):
    clone, outcomes = Clone(store), []
    base = clone.commit(BASE)
    paths = [path for path in BASE if not path.endswith(".gitattributes")]
    for seed in range(64):
        chance, focus = random.Random(seed), [paths[seed % len(paths)]]
        ours, theirs = (clone.commit(changed(chance, side, focus), base) for side in ("us", "them"))
        clean, unmerged, tree = clone.merge(ours, theirs)
        merged = await merge(store, base, ours, theirs)
        assert (not merged.conflicts) == clean, seed
        assert {path for path, _ in merged.stages} == unmerged, seed
        assert merged.tree == tree, seed
        outcomes.append(clean)
    assert 10 < outcomes.count(True) < 54


A, B = text("a"), text("b")
CONFLICTS = {
    "delete against rename": ({"a": A}, {}, {"b": A}, ["b"]),
    "two renames": ({"a": A}, {"b": A}, {"c": A}, ["b", "c"]),
    "a file added to a renamed folder": (
        {"old/a": A},
        {"new/a": A},
        {"old/a": A, "old/c": B},
        ["new/c"],
    ),
    "a file added to a folder that was split": (
        {"old/a": A, "old/b": B},
        {"one/a": A, "two/b": B},
        {"old/a": A, "old/b": B, "old/c": b"new"},
        ["old/c"],
    ),
    "edit against delete": ({"a": A}, {"a": A + B}, {}, ["a"]),
}


@pytest.mark.parametrize("case", CONFLICTS)
async def test_a_conflict_with_no_markers_names_the_files_to_decide_on(store, case):
    *trees, expected = CONFLICTS[case]
    base, head, commit = Clone(store).commits(*trees)
    assert (await merge(store, base, head, commit)).conflicts
    rebased = await rebase(store, commit, base, head, "A task")
    assert list(rebased.conflicts) == expected
    assert "CONFLICT (" in rebased.feedback


async def test_a_returned_task_keeps_its_own_version_of_a_binary(store):
    base, head, commit = Clone(store).commits(*({"a": b"\0" + s} for s in (b"", b"head", b"task")))
    rebased = await rebase(store, commit, base, head, "A task")
    assert await store.read((await store.files(rebased.commit))["a"]) == b"\0task"


@pytest.mark.parametrize(("attribute", "clean"), [("merge=union", True), ("merge=text", False)])
async def test_the_attributes_of_an_inner_folder_count(store, attribute, clean):
    attributes = {"in/.gitattributes": f"a {attribute}\n".encode()}
    trees = ({**attributes, "in/a": side} for side in (b"", b"ours\n", b"theirs\n"))
    assert (not (await merge(store, *Clone(store).commits(*trees))).conflicts) == clean


@pytest.mark.parametrize("names", ["aaa", "abc"])
async def test_markers_are_those_that_the_gate_looks_for_at_any_marker_size(store, names):
    attributes = {".gitattributes": b"* conflict-marker-size=20\n"}
    sides = zip(names, (b"", b"ours\n", b"theirs\n"), strict=True)
    trees = ({**attributes, name: A + last_line} for name, last_line in sides)
    merged = await merge(store, *Clone(store).commits(*trees))
    content = await store.read((await store.files(merged.tree))[names[-1]])
    assert any(b"\n" + mark in content for mark in CONFLICT_MARKS)


async def test_no_driver_or_filter_of_the_users_runs(store, tmp_path, monkeypatch):
    attributes = {".gitattributes": b"* merge=own filter=own\n"}
    commits = Clone(store).commits(*({**attributes, "a": s} for s in (b"", b"ours\n", b"theirs\n")))
    touch = f"touch {tmp_path}/ran"
    config = f'[merge "own"]\ndriver = {touch}\n[filter "own"]\nsmudge = {touch}\n'
    (tmp_path / ".gitconfig").write_text(config)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert (await merge(Store(store.path), *commits)).conflicts == ("a",)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("line", [b"<<<<<<< already merged", b">>>>>>> this task"])
async def test_the_first_releases_markers_are_still_refused(tmp_path, line):
    store = Store(tmp_path)
    changes = [Change("a", None, await store.write(line + b"\n"))]
    assert [f.code for f in await conflict_failures(store, changes, ())] == ["conflict_unresolved"]
