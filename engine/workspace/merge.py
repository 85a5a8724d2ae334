"""A three-way merge of trees, for any git from 2.34 on."""

from collections.abc import Sequence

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
    their_changes = {change.path: change for change in await store.changes(base, theirs)}
    shared = their_changes.keys() & our_changes.keys()
    if any(bool(our_changes[path].new) != bool(their_changes[path].new) for path in shared):
        by_us = await renames(store, base, ours, list(our_changes.values()))
        by_them = await renames(store, base, theirs, list(their_changes.values()))
        _follow(by_us, our_changes, their_changes)
        our_files -= set(_follow(by_them, their_changes, our_changes))
    for change in their_changes.values():
        path, clean = change.path, True
        if path not in our_changes or our_changes[path].new == change.new:
            edits[path] = change.new
        else:
            edits[path], clean = await merge_file(store, change, our_changes[path].new)
        clash = change.new and (path in our_folders or not our_files.isdisjoint(_folders(path)))
        if clash or not clean:
            conflicts.append(path)
    return Merged(await store.edit(ours, edits), tuple(conflicts))


async def renames(store: Store, old: str, new: str, changes: Sequence[Change]) -> dict[str, str]:
    if all(change.new for change in changes):
        return {}
    found = await store.git.records(
        "diff-tree", "-r", "-z", "-M", "--diff-filter=R", "--name-status", old, new
    )
    return dict(zip(found[1::3], found[2::3], strict=True))


def _follow(
    renamed: dict[str, str], mover: dict[str, Change], other: dict[str, Change]
) -> list[str]:
    """Restate, under its new name, each file that one side moved and the other edited.

    Returns their old names.
    """
    moved = [
        old for old, new in renamed.items() if old in other and other[old].new and new not in other
    ]
    for old in moved:
        new, edit = renamed[old], other.pop(old)
        mover[new] = Change(new, edit.old, mover[new].new)
        other[new] = Change(new, edit.old, edit.new)
    return moved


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
    names = path.split("/")
    return ["/".join(names[:depth]) for depth in range(1, len(names))]
