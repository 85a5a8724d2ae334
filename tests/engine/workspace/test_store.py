"""The store writes objects itself, so git is asked whether it would have written the same."""

import io
import subprocess

import psutil
import pytest
import trio
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.errors import Trouble
from engine.workspace.git import terminated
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


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
@settings(max_examples=25, deadline=None, derandomize=True)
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
        store.close()

    trio.run(follow, Store(tmp_path_factory.mktemp("store"), object_format))


async def test_a_commit_is_one_that_git_accepts(tmp_path):
    store = Store(tmp_path)
    store.author = ("A <b>\nc", "a@localhost")
    first = await store.commit(await store.empty_tree(), None, "Empty base", dated=False)
    tree = await store.edit(first, {"a/b": await store.write(b"text")})
    second = await store.commit(tree, first, "Title\0\n\nBody \udcff\n")
    git(store, "fsck", "--strict", second)
    assert git(store, "log", "-1", "--format=%an|%P|%s", second) == f"A bc|{first}|Title"
    undated = {"NAME": "engine", "EMAIL": "engine@localhost", "DATE": "@0 +0000"}
    env = {f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in undated.items()}
    made = store.git.with_env(**env).line("commit-tree", f"{first}^{{tree}}", stdin=b"Empty base")
    assert await made == first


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


async def test_an_answer_that_nobody_waited_for_is_not_given_to_the_next(tmp_path):
    store = Store(tmp_path)
    large, small = await store.write(bytes(2**22)), await store.write(b"small")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(store.read, large)
        for _ in range(10):
            await trio.lowlevel.checkpoint()
        nursery.cancel_scope.cancel()
    assert await store.read(small) == b"small"


async def test_closing_leaves_no_process(tmp_path):
    store = Store(tmp_path)
    before = set(psutil.Process().children())
    empty = await store.empty_tree()
    await store.changes(empty, await store.edit(empty, {"a": await store.write(b"")}))
    assert set(psutil.Process().children()) - before
    store.close()
    assert not set(psutil.Process().children()) - before


async def test_a_patch_from_a_running_git_is_whole_or_absent(tmp_path):
    store = Store(tmp_path)
    text = await store.write(b"".join(b"line %d\n" % n for n in range(30_000)))
    old = await store.edit(await store.empty_tree(), {"was": text})
    new = await store.edit(
        old, {"was": None, "is": text, "copy": text, "x": await store.write(b"\0")}
    )
    whole = await store.diff(old, new)
    assert b"rename from was" in whole
    for most in (10, len(whole) - 1):
        assert await store.patch(old, new, most) is None
        assert await store.patch(old, new, len(whole)) == whole
    assert await store.patch(old, old, 0) == b""


async def test_spilled_blobs_lie_where_it_says(tmp_path):
    store, contents = Store(tmp_path), [b"", bytes(200_000), *(b"%d\n" % n for n in range(120))]
    names = [(await store.write(content)).blob for content in contents]
    spans = await store.spill(names, file := io.BytesIO())
    assert [file.getvalue()[slice(*spans[name])] for name in names] == contents
    with pytest.raises(Trouble):
        await store.spill(["1" * 40, *names], file)
    assert await store.read(Entry("100644", names[2])) == b"0\n"
