"""Three-way merges. Git makes them, in a scratch repository that only the engine writes."""

from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

import attrs

from engine.workspace.git import Git, GitError
from engine.workspace.settings import quoted
from engine.workspace.store import Change, Entry, Store

_THEIR_BRANCH = "this-task"
# Git labels our side HEAD, as in anyone's merge. So this mark counts only in a conflicted file.
OPENING_MARKS = (b"<<<<<<< HEAD", b"<<<<<<<< HEAD")
# These count in any file.
CONFLICT_MARKS = (
    f">>>>>>> {_THEIR_BRANCH}".encode(),
    f">>>>>>>> {_THEIR_BRANCH}".encode(),  # in a file that both sides renamed
    b"<<<<<<< already merged",  # the labels in a run that the first release began
    b">>>>>>> this task",
)
OUR_STAGE, THEIR_STAGE = 2, 3  # in git's index

_CONFIG = "[core]\nsparseCheckout = true\n[user]\nname = engine\nemail = engine@localhost\n"
# Markers keep the size that the gate looks for, and no file is converted on its way to the disk.
_ATTRIBUTES = "* conflict-marker-size=7 -text -ident !working-tree-encoding\n"
# Stands in for a driver of the user's, which could run a worker's file. It merges the text, and
# reports a conflict all the same, since only that driver knows whether the result is right.
_DECLINING = f'driver = "git merge-file -L HEAD -L base -L {_THEIR_BRANCH} %A %O %B; exit 1"\n'


@attrs.frozen
class Merged:
    """The tree that `git merge` leaves in a work tree, markers and all."""

    tree: str
    conflicts: tuple[str, ...] = ()  # empty only for a clean merge
    stages: Mapping[tuple[str, int], Entry] = attrs.Factory(dict)  # by path and stage
    messages: tuple[str, ...] = ()  # git's own words for each conflict


async def merge(store: Store, base: str, ours: str, theirs: str) -> Merged:
    """Merge two commits or trees that both began from the commit `base`.

    This is `git merge` itself, since `merge-tree --write-tree` needs git 2.38. The merge
    attributes are those of `ours`. No driver, filter or hook of the user's is configured.
    """
    our_commit = await store.commit(ours, base, "Ours", dated=False)
    their_commit = await store.commit(theirs, base, "Theirs", dated=False)
    with store.scratch() as folder:
        git = _scratch_repository(store, folder, base, our_commit, their_commit)
        await git.run("read-tree", "--reset", "-u", "HEAD")
        code, printed, errors = await git.attempt(
            "merge", "--strategy=ort", "--no-commit", "--no-ff", _THEIR_BRANCH
        )
        result = folder / ".git/AUTO_MERGE"
        if code not in (0, 1) or not result.exists():
            raise GitError("merge", errors)
        tree = store.note_tree(result.read_text().strip())
        if code == 0:
            return Merged(tree)
        stages = await index_entries(git, "--unmerged")
    conflicts = [path for path, _ in stages] or await _left_behind(store, base, ours, theirs)
    lines = printed.decode(errors="replace").splitlines()
    messages = [line for line in lines if line.startswith("CONFLICT")]
    return Merged(tree, tuple(dict.fromkeys(conflicts)), stages, tuple(messages))


def _scratch_repository(store: Store, folder: Path, base: str, ours: str, theirs: str) -> Git:
    """Make a repository on the store's objects, whose sparse checkout holds only attributes."""
    git_dir = folder / ".git"
    git_dir.mkdir()
    drivers = (f"[merge {quoted(name)}]\n{_DECLINING}" for name in store.settings.merge_drivers)
    store.lay_out(git_dir, config=_CONFIG + "".join(drivers), attributes=_ATTRIBUTES)
    files = {
        "HEAD": f"{ours}\n",
        f"refs/heads/{_THEIR_BRANCH}": f"{theirs}\n",
        "shallow": f"{base}\n",  # older history plays no part, and may be missing
        "info/sparse-checkout": ".gitattributes\n",
    }
    for name, content in files.items():
        (git_dir / name).parent.mkdir(exist_ok=True)
        (git_dir / name).write_text(content)
    git = store.git.with_env(GIT_DIR=git_dir, GIT_OBJECT_DIRECTORY=store.objects)
    return git.in_work_tree(folder, git_dir / "index")


async def index_entries(git: Git, *options: str) -> dict[tuple[str, int], Entry]:
    """List an index, by path and stage. Stage 0 is a path with no conflict."""
    entries = {}
    for record in await git.records("ls-files", "-z", "--stage", *options):
        about, _, path = record.partition("\t")
        mode, blob, stage = about.split()
        entries[path, int(stage)] = Entry(mode, blob)
    return entries


async def _left_behind(store: Store, base: str, ours: str, theirs: str) -> list[str]:
    """Name the files of a conflict for which git marks no path.

    One side added them to a folder that the other moved, and git cannot tell where they belong.
    """
    in_base, in_ours, in_theirs = [await store.files(tree) for tree in (base, ours, theirs)]
    paths = []
    for adder, mover in ((in_ours, in_theirs), (in_theirs, in_ours)):
        moved = _folders(*in_base) - _folders(*mover)
        paths += [path for path in adder if path not in in_base and _folders(path) & moved]
    return paths or [change.path for change in await store.changes(base, theirs)]


def _folders(*paths: str) -> set[PurePosixPath]:
    return {folder for path in paths for folder in PurePosixPath(path).parents[:-1]}


async def renames(store: Store, old: str, new: str, changes: Sequence[Change]) -> dict[str, str]:
    """Return the new name of each file that git takes as renamed, by its old name."""
    if all(change.new for change in changes):
        return {}
    found = await store.git.records(
        "diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", old, new
    )
    return dict(zip(found[1::3], found[2::3], strict=True))


async def merge_file(store: Store, change: Change, ours: Entry) -> Entry | None:
    """Apply one file's change to `ours`. Return None if they conflict."""
    base, theirs = change.old, change.new
    if not (theirs and ours.is_file and theirs.is_file):
        return None
    with store.scratch() as scratch:
        versions = {scratch / "ours": ours, scratch / "base": base, scratch / "theirs": theirs}
        for path, entry in versions.items():
            path.write_bytes(await store.read(entry) or b"")
        code, content, _ = await store.git.attempt("merge-file", "-p", *versions)
    if code != 0:
        return None
    mode_is_unchanged = base is not None and base.mode == theirs.mode
    return await store.write(content, ours.mode if mode_is_unchanged else theirs.mode)
