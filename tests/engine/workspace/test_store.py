"""The store's trees, commits, blobs and packs."""

import subprocess

import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.errors import Trouble
from engine.gate import diff
from engine.workspace.blobs import open_blobs
from engine.workspace.git import GitError, terminated
from engine.workspace.settings import GitSettings
from engine.workspace.store import Change, Entry, Store

# Around "/" in git's order, and one that is not UTF-8.
NAMES = st.sampled_from(["a", "a.b", "a0", "a b\n", "\udcff"])
PATHS = st.lists(NAMES, min_size=1, max_size=3).map("/".join)
MODES = st.sampled_from(["100644", "100755", "120000", "160000", None])


def can_coexist(modes):
    added = [path for path, mode in modes.items() if mode]
    return not any(one.startswith(f"{other}/") for one in added for other in added)


def git(store, *arguments, stdin=b""):
    env = {**store.git.env, "GIT_INDEX_FILE": str(store.path / "index")}
    done = subprocess.run(["git", *arguments], env=env, input=stdin, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode().strip()


@pytest.mark.slow
@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.lists(st.dictionaries(PATHS, MODES, max_size=8).filter(can_coexist), max_size=3))
def test_edits_give_the_tree_that_git_gives(tmp_path_factory, object_format, steps):
    async def follow(store):
        tree = await store.empty_tree()
        for number, modes in enumerate(steps):
            blob = (await store.write(b"%d" % number)).blob
            edits = {path: mode and Entry(mode, blob) for path, mode in modes.items()}
            lines = sorted(f"{mode or 0} {blob}\t{path}" for path, mode in modes.items())
            git(store, "update-index", "-z", "--index-info", stdin=terminated(lines))
            before, tree = tree, await store.edit(tree, edits)
            assert tree == git(store, "write-tree")
            old, new = await store.files(before), await store.files(tree)
            assert set(await store.changes(before, tree)) == {
                Change(path, old.get(path), new.get(path))
                for path in old | new
                if old.get(path) != new.get(path)
            }

    trio.run(follow, Store(tmp_path_factory.mktemp("store"), object_format))


async def test_a_commit_is_one_that_git_accepts(tmp_path):
    store = Store(tmp_path, settings=GitSettings(author=("A <b>\nc", "a@localhost")))
    first = await store.commit(await store.empty_tree(), None, "Empty base", dated=False)
    tree = await store.edit(first, {"a/b": await store.write(b"text")})
    second = await store.commit(tree, first, "Title\0\n\nBody \udcff\n")
    git(store, "fsck", "--strict", second)
    assert git(store, "log", "-1", "--format=%an|%P|%s", second) == f"A bc|{first}|Title"
    undated = {"NAME": "engine", "EMAIL": "engine@localhost", "DATE": "@0 +0000"}
    env = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in undated.items()}
    made = store.git.with_env(**env).line("commit-tree", f"{first}^{{tree}}", stdin=b"Empty base")
    assert await made == first


async def test_a_tree_that_was_just_written_is_known_without_asking_git(tmp_path):
    store = Store(tmp_path)
    tree = await store.edit(await store.empty_tree(), {"a": await store.write(b"text")})
    (store.objects / tree[:2] / tree[2:]).unlink()
    assert await store.tree_of(tree) == tree
    with pytest.raises(GitError):
        await store.tree_of("1" * 40)


async def test_a_comparison_that_fails_is_never_an_empty_change(tmp_path):
    store = Store(tmp_path)
    empty, file = await store.empty_tree(), await store.write(b"text")
    whole, damaged = [await store.edit(empty, {path: file}) for path in ("a", "b/c")]
    inner = git(store, "rev-parse", f"{damaged}:b")
    (store.objects / inner[:2] / inner[2:]).unlink()
    for tree in (damaged, "1" * 40, file.blob):
        with pytest.raises(Trouble):
            await store.changes(empty, tree)
    assert await store.changes(empty, whole) == [Change("a", None, file)]


async def test_a_diff_is_whole_or_absent(tmp_path, monkeypatch):
    store = Store(tmp_path)
    text = await store.write(b"".join(b"line %d\n" % n for n in range(300)))
    old = await store.edit(await store.empty_tree(), {"was": text})
    new = await store.edit(old, {"was": None, "is": text, "copy": text})
    whole, changes = (await store.diff(old, new)).decode(), await store.changes(old, new)
    assert "rename from was" in whole
    for most, expected in ((len(whole) - 1, None), (len(whole), whole)):
        monkeypatch.setattr(diff, "LARGEST_DIFF", most)
        assert await diff.readable_diff(store, old, new, changes) == expected


async def test_many_blobs_are_read_at_once_and_a_missing_one_is_an_error(tmp_path):
    store, contents = Store(tmp_path), [b"", bytes(200_000), b"a\na", b"1 blob 2\n"]
    entries = [await store.write(content) for content in contents]
    assert await store.read_all([*entries, entries[2]]) == [*contents, contents[2]]
    async with open_blobs(store, entries) as blobs:
        assert [blobs.count(entry, b"\na") for entry in entries] == [0, 0, 2, 0]
    with pytest.raises(GitError):
        await store.read_all([Entry("100644", "1" * 40), *entries])


@pytest.mark.parametrize("names", [[b".git"], [b".."], [b"same", b"same"]])
async def test_a_pack_with_a_malformed_tree_is_refused(tmp_path, names):
    sender, store = Store(tmp_path / "sender"), Store(tmp_path / "store")
    blob = (await sender.write(b"text")).blob
    content = b"".join(b"100644 %b\0%b" % (name, bytes.fromhex(blob)) for name in names)
    tree = git(sender, "hash-object", "-w", "-t", "tree", "--literally", "--stdin", stdin=content)
    pack, objects = tmp_path / "pack", f"{tree}\n{blob}\n".encode()
    await sender.git.run("pack-objects", "-q", "--stdout", stdin=objects, stdout=pack)
    with pytest.raises(GitError):
        await store.receive(pack)
    assert not await store.has(tree)
