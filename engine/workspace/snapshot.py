"""Turning a folder of files into a git tree, with no trust in any repository inside it."""

from collections.abc import Sequence
from pathlib import Path

from engine.errors import Trouble
from engine.workspace.boxed_git import boxed_git
from engine.workspace.git import Git, terminated
from engine.workspace.store import REGULAR, Store
from sandbox import Box

# What running a project leaves behind, even where nobody wrote a .gitignore.
ALWAYS_IGNORED = ("__pycache__/", "*.pyc", ".pytest_cache/", ".venv", "node_modules", ".engine/")


async def snapshot_checkout(
    store: Store, box: Box, tree: str, index: Path, ignored: Sequence[str]
) -> str:
    """The tree of a box's workspace, which untrusted code wrote.

    It began as `tree`, which `index` lists. Only a pack leaves the sandbox.
    """
    with store.scratch_file() as pack:
        async with boxed_git(store, box, index) as git:
            if not await _stage_changes(git, ignored):
                return tree
            found = await git.line("write-tree")
            await git.run(
                *("pack-objects", "-q", "--window=0", "--revs", "--local", "--stdout"),
                stdin=f"{found}\n^{tree}\n".encode(),
                stdout=pack,
            )
        await store.receive(pack)
        return found


async def import_folder(store: Store, folder: Path, ignored: Sequence[str]) -> str:
    """The tree of a user's plain folder."""
    with store.scratch() as scratch:
        git = store.git.in_work_tree(folder, scratch / "index")
        await _stage_changes(git, ignored)
        return await git.line("write-tree")


async def import_paths(store: Store, folder: Path, commit: str, paths: Sequence[str]) -> str:
    """The commit's tree, with some paths as they are in the user's folder."""
    with store.scratch() as scratch:
        git = store.git.in_work_tree(folder, scratch / "index")
        await git.run("read-tree", commit)
        await _stage(git, paths)
        return await git.line("write-tree")


async def untracked(store: Store, folder: Path, commit: str, ignored: Sequence[str]) -> list[str]:
    """What git ignores in a user's plain folder. A folder's name ends with a slash."""
    with store.scratch() as scratch:
        git = store.git.in_work_tree(folder, scratch / "index")
        await git.run("read-tree", commit)
        return await list_ignored(git, ignored)


async def list_ignored(git: Git, ignored: Sequence[str]) -> list[str]:
    return await git.records("ls-files", "-z", "-oi", "--directory", *_excluding(ignored))


def _excluding(ignored: Sequence[str]) -> list[str]:
    return ["--exclude-standard", *(f"--exclude={pattern}" for pattern in ignored)]


async def _stage_changes(git: Git, ignored: Sequence[str]) -> bool:
    """Bring the index up to date with the files, and say whether any differed."""
    while True:
        code, listed, warnings = await git.attempt("ls-files", "-z", "-omd", *_excluding(ignored))
        if code or b"could not open directory" in warnings:
            raise Trouble(f"cannot read every file: {warnings.decode(errors='replace').strip()}")
        paths = listed.decode(errors="surrogateescape").split("\0")[:-1]
        nested = [path for path in paths if path.endswith("/")]
        if not nested:
            break
        # Git skips a nested repository unless the index has a file in it. The made-up file is
        # then listed as deleted, and leaves again.
        blob = await git.line("hash-object", "--stdin")
        entries = (f"{REGULAR} {blob}\t{folder}.engine-placeholder" for folder in nested)
        await git.run("update-index", "-z", "--index-info", stdin=terminated(entries))
    if paths:
        await _stage(git, paths)
    return bool(paths)


async def _stage(git: Git, paths: Sequence[str]) -> None:
    update = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
    refused, _, _ = await git.attempt(*update, stdin=terminated(dict.fromkeys(paths)))
    if not refused:
        return
    # Paths that are gone must leave first: git refuses one that now lies beyond a symbolic link.
    gone = set(await git.records("diff-files", "-z", "--name-only", "--diff-filter=D"))
    if gone := gone.intersection(paths) | {p for p in paths if p.endswith("/.engine-placeholder")}:
        await git.run("update-index", "-z", "--force-remove", "--stdin", stdin=terminated(gone))
    present = terminated(path for path in dict.fromkeys(paths) if path not in gone)
    await git.run(*update, stdin=present)
