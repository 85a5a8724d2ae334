"""`apply` is all or nothing, whatever fails and whenever."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import pytest

from engine.errors import Refusal
from engine.upkeep.apply import apply_change
from engine.upkeep.transaction import Transaction, fingerprint
from engine.workspace.origin import Origin
from engine.workspace.repository import Repository
from tests.support.missions import MEND
from tests.support.parts import need_program

LINES = "".join(f"line {number}\n" for number in range(20))
MINE = LINES.replace("line 18", "my edit")
WRITES = [(os, name) for name in ("rename", "replace", "link", "symlink", "mkdir", "rmdir")]
WRITES += [(os, "unlink"), (os, "chmod"), (os, "fsync"), (os, "open"), (shutil, "copyfile")]
BEFORE = f"""
    printf '{LINES}' | tee edited > moved; echo more >> moved
    mkdir -p was-folder/deep emptied; touch was-folder/deep/f emptied/f was-file script to-link
    ln -s edited link; ln -s emptied was-link
"""
CHANGE = """
    sed -i 's/^line 1$/theirs/' edited; chmod +x script; ln -sfn script link; ln -sf script to-link
    rm -r was-folder was-file emptied was-link; mkdir -p was-file was-link new/deep
    mv moved new/deep/moved; touch was-folder was-file/f was-link/f
"""
EDIT = "sed -i 's/line 18/my edit/' edited moved; chmod 600 edited"


def shell(script, folder):
    subprocess.run(["sh", "-ec", script], cwd=folder, check=True)


def tree_of(folder):
    """Every name with its mode and content, and git's index."""
    found = {}
    for path in folder.rglob("*"):
        name = str(path.relative_to(folder))
        if name == ".git/index" or ".git" not in path.parts:
            content = path.read_bytes() if path.is_file() else None
            found[name] = (
                path.lstat().st_mode,
                path.readlink() if path.is_symlink() else content,
            )
    return found


@contextmanager
def at_write(number, act, *, onwards=False):
    """Call `act` before the write with this number. Yields the writes that were reached."""
    reached = []

    def watched(real):
        def write(*args, **options):
            reached.append(real.__name__)
            if len(reached) == number or (onwards and len(reached) > number):
                act()
            return real(*args, **options)

        return write

    with pytest.MonkeyPatch.context() as patch:
        for module, name in WRITES:
            patch.setattr(module, name, watched(getattr(module, name)))
        yield reached


def disk_full():
    raise OSError(errno.ENOSPC, "No space left on device")


class Files:
    """A user's folder, and the same with every kind of change made, for a transaction."""

    def __init__(self, root):
        self.top, self._root = root / "top", root
        (first := root / "first").mkdir()
        shell(BEFORE + EDIT, first)
        shutil.copytree(first, root / "staged", symlinks=True)
        shell(CHANGE, root / "staged")
        self.before, self.after = tree_of(first), tree_of(root / "staged")
        leaves = [n for tree in (self.before, self.after) for n in tree if tree[n][1] is not None]
        self.expected = {name: fingerprint(first / name) for name in leaves}
        self.reset()

    def reset(self):
        shutil.rmtree(self.top, ignore_errors=True)
        shutil.copytree(self._root / "first", self.top, symlinks=True)
        self.transaction = Transaction(self.top)
        with self.transaction.locked():
            self.transaction.recover()

    def replace(self):
        self.transaction.replace(self._root / "staged", self.expected)

    def replace_in_a_child(self, number, signal_number):
        """Returns whether the signal ended the child."""
        if not (child := os.fork()):
            try:
                signal.signal(signal.SIGINT, signal.SIG_DFL)
                with at_write(number, lambda: os.kill(os.getpid(), signal_number)):
                    self.replace()
            finally:
                os._exit(0)
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # hundreds would only be slow


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("onwards", [False, True], ids=["once", "undoing fails too"])
def test_a_failure_at_each_write_leaves_all_or_nothing(files, onwards):
    for number in itertools.count(1):
        files.reset()
        wanted = files.after
        with at_write(number, disk_full, onwards=onwards) as reached:
            try:
                files.replace()
            except (OSError, Refusal):
                wanted = files.before
        if onwards or wanted is files.after:  # old files may be left for the next one to remove
            files.transaction.recover()
        found = tree_of(files.top)
        if wanted is files.after:
            found.pop("emptied", None)
        assert found == wanted, (number, reached[number - 1 :])
        if len(reached) < number:
            break
    assert number > 50


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_signal_at_each_write_leaves_all_or_nothing(files, name):
    for number in itertools.count(1, 1 if name == "SIGKILL" else 7):
        files.reset()
        if not files.replace_in_a_child(number, getattr(signal, name)):
            break
        if name == "SIGKILL":
            assert "my edit" in (files.top / "edited").read_text()
            names = [files.top / "moved", files.top / "new/deep/moved"]
            assert any(path.exists() and "my edit" in path.read_text() for path in names)
            files.transaction.recover()
        assert tree_of(files.top) in (files.before, files.after), number
    assert number > 50


@pytest.mark.slow
def test_what_is_written_after_a_kill_is_not_undone(files):
    for number in itertools.count(1):
        files.reset()
        assert files.replace_in_a_child(number, signal.SIGKILL)
        if "theirs" in (files.top / "edited").read_text():
            break
    (files.top / "edited").write_text("newer")
    with pytest.raises(Refusal, match="edited: it has been changed since") as refused:
        files.transaction.recover()
    (backup,) = files.top.glob(".engine-*")
    assert str(backup) in str(refused.value)
    assert (backup.read_text(), (files.top / "edited").read_text()) == (MINE, "newer")
    backup.unlink()
    files.transaction.recover()


def test_a_file_that_is_saved_meanwhile_is_not_overwritten(files):
    (files.top / "edited").write_text("newer")
    before = tree_of(files.top)
    with pytest.raises(Refusal, match="edited changed meanwhile"):
        files.replace()
    assert tree_of(files.top) == before


def test_only_one_changes_a_folder_at_a_time(files):
    with files.transaction.locked(), pytest.raises(Refusal, match="Another"):
        files.reset()


@pytest.mark.slow
@pytest.mark.parametrize("plain", [False, True])
async def test_every_kind_of_change_merges_whole_or_leaves_files_and_index(project, plain):
    shell(BEFORE, project.path)
    old = project.commit({})
    shell(CHANGE, project.path)
    new = project.commit({})
    shell(EDIT.replace(" moved", " new/deep/moved"), project.path)
    after = tree_of(project.path)
    project.git("checkout", "-qf", old)
    shell(EDIT, project.path)
    project.git("add", "moved")
    before = tree_of(project.path)
    origin = Origin(project.path, await Repository.at(project.path))
    store = await origin.open_store(project.root / "store")
    origin = Origin(project.path, None) if plain else origin

    def fail_at_the_last_step(source, target, real=os.replace):
        return disk_full() if str(target).endswith(".done") else real(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "replace", fail_at_the_last_step)
        with pytest.raises(Refusal, match=r"Nothing was changed.*No space"):
            await apply_change(store, origin, old, new)
    assert tree_of(project.path) == before
    await apply_change(store, origin, old, new)
    assert tree_of(project.path) == after | {".git/index": before[".git/index"]}


@pytest.mark.slow
def test_a_disk_that_is_really_full(project):
    need_program("unshare")
    project.commit({"notes": LINES})
    assert project.run(f"{MEND}; sed -i 1d notes; seq 30000 > z-large").code == 0
    project.write({"notes": MINE})
    (small := project.root / "small").mkdir()
    script = f"""
        mount -t tmpfs -o size=2m tmpfs {small} && cp -a . {small}/clone || exit
        cd {small}/clone; head -c 20000 /dev/zero > ../spare; cat /dev/zero > ../filler
        for room in none some all; do
            python -P -m engine apply {project.out}; echo "$room $?"
            diff -r . {project.path} && echo "$room untouched"
            rm ../spare || rm -f ../filler
        done
        head -1 notes; grep my notes
    """
    done = subprocess.run(
        ["unshare", "-Urm", "sh", "-c", script],
        env=project.env,
        cwd=project.path,
        capture_output=True,
        text=True,
    )
    if "none" not in done.stdout:
        pytest.skip(f"no mount namespace: {done.stderr}")
    assert done.stdout.startswith("none 2\nnone untouched\nsome 2\nsome untouched\n"), done
    assert "all 0" in done.stdout
    assert done.stdout.endswith("line 1\nmy edit\n")
    assert done.stderr.count("Nothing was changed: [Errno 28]") == 2


@pytest.mark.slow
@pytest.mark.parametrize("change", ["touch z-closed/new", "rm z-closed/old"])
def test_a_folder_that_the_user_cannot_write(project, change):
    project.commit({"notes": LINES, "z-closed/old": "old"})
    assert project.run(f"{MEND}; sed -i 1d notes; {change}").code == 0
    project.write({"notes": MINE})
    closed, as_a_user = project.path / "z-closed", []
    if os.getuid() == 0:  # without its capabilities, root is held to permissions like anyone
        os.chown(closed, 65534, 65534)
        as_a_user = [need_program("setpriv"), "--bounding-set=-all", "--inh-caps=-all"]
    closed.chmod(0o555)
    before = tree_of(project.path)
    done = subprocess.run(
        [*as_a_user, "python", "-P", "-m", "engine", "apply", project.out],
        env=project.env,
        cwd=project.path,
        capture_output=True,
        text=True,
    )
    assert tree_of(project.path) == before
    assert done.returncode == 2
    assert f"Permission denied: '{closed}/" in done.stderr
    closed.chmod(0o755)
