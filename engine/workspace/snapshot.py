"""Turning a folder of files into a git tree, with no trust in any repository inside it."""

from collections.abc import Sequence
from pathlib import Path

import attrs

from engine.workspace.boxed_git import boxed_git
from engine.workspace.git import Git
from engine.workspace.staging import excluding, file_status, list_changes, stage, without_untouched
from engine.workspace.store import Store
from sandbox import Box

# What running a project leaves behind, even where nobody wrote a .gitignore.
ALWAYS_IGNORED = ("__pycache__/", ".pytest_cache/", ".venv", "node_modules", ".engine/")
MOST_MEGABYTES_IN_A_FILE = 100
MOST_MEGABYTES_IN_A_CHANGE = 500


@attrs.frozen
class Snapshot:
    tree: str
    too_large: Sequence[str] = ()  # new and changed files that were not taken in


async def snapshot_checkout(
    store: Store,
    box: Box,
    tree: str,
    index: Path,
    ignored: Sequence[str],
    forced: Sequence[str] = (),
) -> Snapshot:
    """Read a box's workspace, which untrusted code wrote. `forced` count even if ignored.

    It began as `tree`, which `index` lists.
    """
    async with boxed_git(store, box, index) as git:
        changed, new = await list_changes(git, ignored)
        return await snapshot_paths(store, box, git, tree, changed, [*new, *forced])


async def snapshot_paths(
    store: Store,
    box: Box,
    git: Git,
    tree: str,
    changed: Sequence[str],
    new: Sequence[str],
    most_megabytes: int = MOST_MEGABYTES_IN_A_CHANGE,
) -> Snapshot:
    """Return the tree with these paths as they are in the box. Only a pack leaves it."""
    folder = box.policy.workspace
    changed = await without_untouched(git, folder, changed, box.host_home / "was", box.home / "was")
    too_large = _past_the_limits(folder, [*changed, *new], most_megabytes)
    paths = [path for path in (*new, *changed) if path not in too_large]
    if not paths:
        return Snapshot(tree, tuple(too_large))
    await stage(git, paths)
    found = await git.line("write-tree")
    with store.scratch_file() as pack:
        await git.run(
            *("pack-objects", "-q", "--window=0", "--revs", "--local", "--stdout"),
            stdin=f"{found}\n^{tree}\n".encode(),
            stdout=pack,
        )
        await store.receive(pack)
    return Snapshot(store.note_tree(found), tuple(too_large))


def _past_the_limits(folder: Path, paths: Sequence[str], most_megabytes: int) -> dict[str, int]:
    """Return the fewest files that must go, with their sizes, from the largest down."""
    sizes = {path: status.st_size for path in paths if (status := file_status(folder, path))}
    total, found = sum(sizes.values()), {}
    for path in sorted(sizes, key=sizes.__getitem__, reverse=True):
        fits = sizes[path] <= MOST_MEGABYTES_IN_A_FILE * 2**20
        if fits and total <= most_megabytes * 2**20:
            break
        found[path] = sizes[path]
        total -= sizes[path]
    return found


async def import_folder(store: Store, folder: Path, ignored: Sequence[str]) -> str:
    """The tree of a user's plain folder."""
    with store.scratch() as scratch:
        git = store.git.in_work_tree(folder, scratch / "index")
        placeholders, new = await list_changes(git, ignored)
        await stage(git, [*new, *placeholders])
        return await git.line("write-tree")


async def import_paths(store: Store, folder: Path, commit: str, paths: Sequence[str]) -> str:
    """The commit's tree, with some paths as they are in the user's folder."""
    with store.scratch() as scratch:
        git, was = store.git.in_work_tree(folder, scratch / "index"), scratch / "was"
        await git.run("read-tree", commit)
        await stage(git, await without_untouched(git, folder, paths, was, was))
        return await git.line("write-tree")


async def untracked(store: Store, folder: Path, commit: str, ignored: Sequence[str]) -> list[str]:
    """What git ignores in a user's plain folder. A folder's name ends with a slash."""
    with store.scratch() as scratch:
        git = store.git.in_work_tree(folder, scratch / "index")
        await git.run("read-tree", commit)
        return await list_ignored(git, ignored)


async def list_ignored(git: Git, ignored: Sequence[str], within: Sequence[str] = ()) -> list[str]:
    listing = ("ls-files", "-z", "-oi", "--directory", *excluding(ignored))
    return await git.records(*listing, "--", *within)
