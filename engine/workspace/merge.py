"""A three-way merge of trees, for any git from 2.34 on. It follows no renames."""

from pathlib import PurePosixPath

import attrs

from engine.workspace.store import Change, Entry, Store

OUR_LABEL, THEIR_LABEL = "already merged", "this task"
CONFLICT_MARKS = (f"<<<<<<< {OUR_LABEL}".encode(), f">>>>>>> {THEIR_LABEL}".encode())


@attrs.frozen
class Merged:
    """A text conflict holds markers. Any other holds `theirs`, or whichever side has a file."""

    tree: str
    conflicts: tuple[str, ...] = ()


async def merge(store: Store, base: str, ours: str, theirs: str) -> Merged:
    """Apply to the tree `ours` the change from `base` to `theirs`."""
    our_changes = {change.path: change for change in await store.changes(base, ours)}
    our_files = {path for path, change in our_changes.items() if change.new}
    our_folders = {folder for path in our_files for folder in _folders(path)}
    edits: dict[str, Entry | None] = {}
    conflicts = []
    for change in await store.changes(base, theirs):
        path, clean = change.path, True
        if path not in our_changes:
            edits[path] = change.new
        elif our_changes[path].new != change.new:
            edits[path], clean = await merge_file(store, change, our_changes[path].new)
        clash = change.new and (path in our_folders or not our_files.isdisjoint(_folders(path)))
        if clash or not clean:
            conflicts.append(path)
    return Merged(await store.edit(ours, edits), tuple(conflicts))


async def merge_file(store: Store, change: Change, ours: Entry | None) -> tuple[Entry | None, bool]:
    """Apply one file's change to `ours`. Returns the entry, and whether it is free of conflict."""
    base, theirs = change.old, change.new
    if not (ours and theirs and ours.is_file and theirs.is_file):
        return theirs or ours, False
    with store.scratch() as scratch:
        for name, entry in (("ours", ours), ("base", base), ("theirs", theirs)):
            (scratch / name).write_bytes(await store.read(entry) or b"")
        code, content, _ = await store.git.attempt(
            *("merge-file", "-p", "-L", OUR_LABEL, "-L", "base", "-L", THEIR_LABEL),
            *(scratch / name for name in ("ours", "base", "theirs")),
        )
    if not 0 <= code <= 127:  # binary
        return theirs, False
    mode = ours.mode if base and base.mode == theirs.mode else theirs.mode
    return await store.write(content, mode), code == 0


def _folders(path: str) -> list[str]:
    return [str(parent) for parent in PurePosixPath(path).parents[:-1]]
