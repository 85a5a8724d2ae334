"""A used folder must come back as exactly the commit's files, whatever was done in it."""

import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from engine.workspace import spares
from engine.workspace.checkout import Checkout, write_files
from engine.workspace.spares import Spares
from engine.workspace.stamps import stamps_can_be_trusted
from engine.workspace.store import Store
from sandbox import Policy
from tests.sandbox.forms import PYTHON, sandbox_of, sh

FILES = ("top", "a/one", "a/two", "a/deep/er/three", "b/one", "b/two", "c/d/gone", "calm/file")
MAPPED = "import mmap; f = open('a/one', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[0] += 1"
USES = {
    "nothing": "true",
    "edits that keep size and time": "cp -p b/one t; echo B/ONE > b/one; touch -r t b/one; rm t",
    "a memory map": f'{PYTHON} -c "{MAPPED}"',
    "additions": "mkdir -p new/empty a/.git; git init -q b; touch a/deep/x; mkfifo .gitattributes",
    "removals": "rm -r c/d a/two top",
    "swaps": "mv a t; mv b a; mv t b",
    "rights": "chmod +x top; chmod 0 b; chmod g+s,o+w a/deep",
    "the root's rights": "chmod 500 .",
    "links": "rm -r a top; ln -s ../../outside a; ln -s ../../outside/one top; ln b/one l",
    "everything gone": "rm -r ./*",
}


def contents(root):
    return {
        str(path.relative_to(root)): (path.lstat().st_mode, path.is_file() and path.read_bytes())
        for path in (root, *root.rglob("*"))
    }


class Rig:
    def __init__(self, folder, sandbox):
        self.folder, self.sandbox, self.store = folder, sandbox, Store(folder / "store")
        self.spares = Spares(folder / "spares", self.store, sandbox, room=1)

    async def commit(self, files):
        edits = {path: await self.store.write(text.encode()) for path, text in files.items()}
        tree = await self.store.edit(await self.store.empty_tree(), edits)
        return await self.store.commit(tree, None, "Files")

    async def lend(self, name, commit):
        tree = await self.store.tree_of(commit)
        await self.spares.fill(checkout := Checkout(self.folder / name, tree, tree), commit)
        return checkout

    async def written_afresh(self, commit):
        (fresh := Path(tempfile.mkdtemp(dir=self.folder), "files")).mkdir()
        await write_files(self.store, commit, fresh, fresh.with_name("index"))
        return contents(fresh)


@pytest.fixture
async def rig(tmp_path, monkeypatch):
    if not stamps_can_be_trusted(tmp_path):
        pytest.skip("this file system keeps no time for some writes")
    monkeypatch.setattr(spares, "LARGE_INDEX", 1)
    made = Rig(tmp_path, await sandbox_of("bwrap"))
    await made.lend("shows that trees are large", await made.commit({"file": ""}))
    return made


@pytest.mark.parametrize("use", USES)
async def test_nothing_of_the_last_use_is_left(rig, use):
    files = {path: f"{path}\n" for path in FILES}
    first = await rig.commit(files)
    del files["c/d/gone"]
    second = await rig.commit(files | {"b/two": "changed\n", "e/new": "new\n"})
    (outside := rig.folder / "outside").mkdir()
    (outside / "one").write_text("not ours")
    untouched = contents(outside)

    for number, commit in enumerate((first, second)):
        checkout = await rig.lend(f"place{number}", commit)
        assert contents(checkout.folder) == await rig.written_afresh(commit)
        if commit == first:
            async with rig.sandbox.open(Policy(workspace=checkout.folder)) as box:
                done = await sh(box, USES[use])
            assert done.exit_code == 0, done
        await rig.spares.take_back(checkout.place)
        assert not checkout.place.exists()
    assert contents(outside) == untouched


async def test_untouched_files_are_not_written_again(rig):
    commit, times = await rig.commit({"a/file": "text"}), set()
    for name in ("first", "second", "third"):
        checkout = await rig.lend(name, commit)
        times.add((checkout.folder / "a/file").stat().st_ctime_ns)
        (checkout.folder / "a/litter").touch()
        await rig.spares.take_back(checkout.place)
    assert len(times) == 1


async def test_other_attributes_apply_to_files_that_did_not_change(rig):
    checkout = await rig.lend("first", await rig.commit({"a/file": "text\n"}))
    await rig.spares.take_back(checkout.place)
    commit = await rig.commit({"a/file": "text\n", ".gitattributes": "file text eol=crlf\n"})
    assert ((await rig.lend("second", commit)).folder / "a/file").read_bytes() == b"text\r\n"


def test_a_file_system_that_misses_a_write_is_not_trusted():
    if not os.access("/dev/shm", os.W_OK):
        pytest.skip("there is no tmpfs")
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (file := Path(folder, "a/one")).parent.mkdir()
        file.write_text("text")
        trusted, before = stamps_can_be_trusted(Path(folder)), file.stat().st_ctime_ns
        subprocess.run([PYTHON, "-c", MAPPED], cwd=folder, check=True)
        assert trusted == (file.stat().st_ctime_ns != before)
