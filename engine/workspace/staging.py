"""Bringing an index up to date with a folder's files."""

import filecmp
import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

import trio

from engine.errors import Trouble
from engine.workspace.git import Git, terminated
from engine.workspace.store import REGULAR

_PLACEHOLDER = ".engine-placeholder"


def excluding(ignored: Sequence[str]) -> list[str]:
    return ["--exclude-standard", *(f"--exclude={pattern}" for pattern in ignored)]


async def list_changes(
    git: Git, ignored: Sequence[str], within: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """Return the index's paths that differ in the folder, and the paths that are new."""
    listing = ("ls-files", "-z", "-t", "-omd", *excluding(ignored), "--", *within)
    while True:
        code, listed, warnings = await git.attempt(*listing)
        if code or b"could not open directory" in warnings:
            raise Trouble(f"cannot read every file: {warnings.decode(errors='replace').strip()}")
        records = os.fsdecode(listed).split("\0")[:-1]
        new = [record[2:] for record in records if record[0] == "?"]
        nested = [path for path in new if path.endswith("/")]
        if not nested:
            return list(dict.fromkeys(record[2:] for record in records if record[0] != "?")), new
        # Git skips a nested repository unless the index has a file in it. The made-up file is
        # then listed as deleted, and leaves again.
        blob = await git.line("hash-object", "--stdin")
        entries = (f"{REGULAR} {blob}\t{folder}{_PLACEHOLDER}" for folder in nested)
        await git.run("update-index", "-z", "--index-info", stdin=terminated(entries))


async def stage(git: Git, paths: Sequence[str]) -> None:
    update = ("update-index", "-z", "--add", "--remove", "--replace", "--stdin")
    refused, _, _ = await git.attempt(*update, stdin=terminated(dict.fromkeys(paths)))
    if not refused:
        return
    # Paths that are gone must leave first: git refuses one that now lies beyond a symbolic link.
    deleted = ("diff-files", "-z", "--name-only", "--diff-filter=D", "--ignore-submodules=dirty")
    gone = set(await git.records(*deleted)).intersection(paths)
    gone |= {path for path in paths if path.endswith(f"/{_PLACEHOLDER}")}
    if gone:
        await git.run("update-index", "-z", "--force-remove", "--stdin", stdin=terminated(gone))
    present = terminated(path for path in dict.fromkeys(paths) if path not in gone)
    await git.run(*update, stdin=present)


async def without_untouched(
    git: Git, folder: Path, paths: Sequence[str], scratch: Path, scratch_for_git: Path
) -> list[str]:
    """Leave out the files that are just as git would check them out.

    Git calls such a file modified if it was committed before an attribute that converts it.
    """
    files = [path for path in paths if file_status(folder, path)]
    if not files:
        return list(paths)
    write = ("checkout-index", "-q", "-f", f"--prefix={scratch_for_git}/", "-z", "--stdin")
    await git.attempt(*write, stdin=terminated(files))
    untouched = await trio.to_thread.run_sync(_alike, folder, scratch, files)
    return [path for path in paths if path not in untouched]


def file_status(folder: Path, path: str) -> os.stat_result | None:
    """Return the status of a regular file, if no link is on the way to it."""
    file = os.path.join(os.path.realpath(folder), path)  # noqa: PTH118
    try:
        status = os.lstat(file)
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) and os.path.realpath(file) == file else None


def _alike(one: Path, other: Path, paths: Iterable[str]) -> set[str]:
    found = set()
    for path in paths:
        ours, theirs = file_status(one, path), file_status(other, path)
        has_same_mode = ours and theirs and not (ours.st_mode ^ theirs.st_mode) & stat.S_IXUSR
        if has_same_mode and filecmp.cmp(one / path, other / path, shallow=False):
            found.add(path)
    return found
