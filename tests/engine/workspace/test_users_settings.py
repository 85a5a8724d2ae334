"""What is read of the user's git, and what the store makes of it."""

import pytest

from engine.workspace.filters import unfiltered
from engine.workspace.merge import merge
from engine.workspace.origin import Origin
from engine.workspace.refs import Refs
from engine.workspace.repository import Repository

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


@pytest.fixture
def open_store(project, monkeypatch):
    monkeypatch.setenv("HOME", project.env["HOME"])
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)

    async def opened():
        origin = Origin(project.path, await Repository.at(project.path))
        return await origin.open_store(project.root / 'a "store" #1')

    return opened


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("git diff --name-only origin/main|xargs lint", ["remotes/origin/main"]),
        ("git diff main...HEAD", ["heads/main"]),
        ("pre-commit run --from-ref origin/HEAD --to-ref HEAD", ["remotes/origin/main"]),
        ("nx affected --base='main~1' --head=refs/tags/v1.2", ["heads/main", "tags/v1.2"]),
        ("python main.py domain v1", []),
    ],
)
def test_which_refs_a_command_names(command, named):
    names = ("refs/heads/main", "refs/remotes/origin/main", "refs/tags/v1.2")
    refs = Refs(dict.fromkeys(names, "0"), {"refs/remotes/origin/HEAD": names[1]})
    assert sorted(refs.named_in(command)) == [f"refs/{name}" for name in named]


async def test_which_content_needs_a_filter(project, open_store):
    names = {"lfs": "lfs", "key": "git-crypt-team", "own": "own", "idle": "not-set-up"}
    rules = "".join(f"*.{suffix} filter={name}\n" for suffix, name in names.items())
    old = project.commit({".gitattributes": rules, "plain": "text"})
    files = {f"a.{suffix}": "text" for suffix in names} | {"plain": None}
    new = project.commit(files | {"empty.key": "", "pointer.lfs": POINTER, "pointer.key": POINTER})
    project.git("config", "filter.own.clean", "false")
    store = await open_store()
    found = await unfiltered(store, old, new, await store.changes(old, new))
    assert sorted(found) == ["a.key", "a.lfs", "a.own", "pointer.key"]


async def test_a_merge_that_needs_the_users_driver_is_a_conflict(project, open_store):
    project.write({"../home/rules": "\ufeff# Mine\r\nlock merge=own\r\n"})
    project.write({".git/info/attributes": "log merge=union\nlock -diff"})
    project.git("config", "core.attributesFile", "~/rules")
    project.git("config", "merge.own.driver", f"touch {project.root}/ran")
    base = project.commit({"lock": "1\n\n\n\n2\n", "log": ""})
    ours = project.commit({"lock": "one\n\n\n\n2\n", "log": "ours\n"})
    theirs = project.commit({"lock": "1\n\n\n\ntwo\n", "log": "theirs\n"})
    store = await open_store()
    merged = await merge(store, base, ours, theirs)
    assert merged.conflicts == ("lock",)
    assert b"+one" in await store.diff(base, merged.tree)
    assert await store.read((await store.files(merged.tree))["lock"]) == b"one\n\n\n\ntwo\n"
    assert not (project.root / "ran").exists()
