"""Brings a change into the user's files: all of it, merged with their edits, or none of it."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from engine.errors import MACHINE_FAULTS, Refusal
from engine.journal.folder import RunFolder
from engine.text import listing
from engine.upkeep.transaction import Transaction, fingerprint, is_folder
from engine.workspace.filters import described, filters_on, unfiltered
from engine.workspace.git import terminated
from engine.workspace.merge import merge
from engine.workspace.origin import Origin
from engine.workspace.snapshot import import_paths
from engine.workspace.store import SUBMODULE, Change, Entry, Store


async def is_applied(store: Store, origin: Origin, old: str, new: str) -> bool:
    """Return whether the user's files hold all of the change already."""
    if not origin.top.is_dir():
        return False
    await _read_modes_as_the_user_does(store, origin)
    try:
        _, needed = await _merge_with_edits(store, origin, old, new)
    except Refusal:
        return False
    return not needed


async def apply_change(store: Store, origin: Origin, old: str, new: str) -> list[Change]:
    """Merge the change into the user's files, and return what that changed.

    The index and HEAD are left alone. Where it cannot be done whole, it raises Refusal.
    """
    top, changes = origin.top, await store.changes(old, new)
    if not top.is_dir():
        raise Refusal(f"{top} is gone. Name the folder to change with --repo.")
    if modules := [
        c.path for c in changes if any(e and e.mode == SUBMODULE for e in (c.old, c.new))
    ]:
        raise Refusal(f"The change moves the submodule {modules[0]}, so take it with `git merge`.")
    await _ensure_no_filter_is_needed(store, old, new, changes)
    transaction = Transaction(top)
    try:
        with transaction.locked():
            transaction.recover()
            await _read_modes_as_the_user_does(store, origin)
            seen = {change.path: fingerprint(top / change.path) for change in changes}
            tree, needed = await _merge_with_edits(store, origin, old, new)
            if needed:
                with store.scratch() as scratch:
                    staged = await _stage(store, top, tree, needed, scratch)
                    transaction.replace(staged, {c.path: seen[c.path] for c in needed})
    except MACHINE_FAULTS as error:
        raise Refusal(f"Nothing was changed: {error}. Mend that, and apply again.") from error
    return needed


async def _ensure_no_filter_is_needed(
    store: Store, old: str, new: str, changes: Sequence[Change]
) -> None:
    """Only a new file in plain form is the same in a commit as among the user's files."""
    paths = [change.path for change in changes]
    filtered = await filters_on(store, old, paths) | await filters_on(store, new, paths)
    for path in await unfiltered(store, old, new, [c for c in changes if c.old is None]):
        filtered.pop(path, None)
    if filtered:
        raise Refusal(
            "Nothing was changed, since these files need a git filter: "
            f"{listing(described(filtered))}. Take the change with `git merge`."
        )


async def _merge_with_edits(
    store: Store, origin: Origin, old: str, new: str
) -> tuple[str, list[Change]]:
    """The tree that has both the change and the user's edits, and how their files differ."""
    top, changes = origin.top, await store.changes(old, new)
    # A path under a link, or one that is a folder, holds no file of the user's.
    absent = {c.path: None for c in changes if not _could_be_a_file(top, c.path)}
    unread = absent | await _outside_sparse_checkout(store, origin, changes)
    present = [change.path for change in changes if change.path not in unread]
    theirs = await import_paths(store, top, await store.edit(old, unread), present)
    merged = await merge(store, old, theirs, new)
    needed = await store.changes(theirs, merged.tree)
    clashes = list(dict.fromkeys([*merged.conflicts, *_obstructed(top, needed)]))
    if clashes:
        raise Refusal(
            f"Nothing was changed, since the change clashes with yours in {listing(clashes)}. "
            "Set those edits aside and apply again, or merge by hand from `engine diff`."
        )
    return merged.tree, needed


async def _stage(
    store: Store, top: Path, tree: str, changes: Sequence[Change], scratch: Path
) -> Path:
    """A new folder with the changed files, as git would write them under the user's attributes."""
    staged = scratch / "files"
    git = store.git.in_work_tree(top, scratch / "index")
    await git.run("read-tree", tree)
    paths = terminated(change.path for change in changes if change.new)
    await git.run("checkout-index", f"--prefix={staged}/", "-z", "--stdin", stdin=paths)
    return staged


def applied_mark(folder: RunFolder) -> Path:
    """Holds the delivered commit once it is in the user's files, and so not only in the folder."""
    return folder.path / "applied"


async def _read_modes_as_the_user_does(store: Store, origin: Origin) -> None:
    if origin.repository is None:
        return
    if value := await origin.repository.git.run("config", "core.fileMode", ok=(0, 1)):
        await store.git.run("config", "core.fileMode", value.decode().strip())


async def _outside_sparse_checkout(
    store: Store, origin: Origin, changes: Sequence[Change]
) -> dict[str, Entry]:
    """Return the changed files that the user has only in the index. They are not deleted."""
    missing = [change for change in changes if not os.path.lexists(origin.top / change.path)]
    if origin.repository is None or not missing:
        return {}
    skipped = await origin.repository.skipped_files()
    if deleted := [c.path for c in missing if c.path in skipped and c.new is None]:
        raise Refusal(
            f"The change removes files outside your sparse checkout: {listing(deleted)}. "
            "Take it with `git merge`, or bring them in with `git sparse-checkout add`."
        )
    found = {change.path: skipped[change.path] for change in missing if change.path in skipped}
    if found and (head := await origin.repository.resolve("HEAD")):
        await origin.fetch_files(store, head)
    return found


def _could_be_a_file(top: Path, path: str) -> bool:
    return not is_folder(top / path) and all(is_folder(top / up) for up in _folders(path))


def _obstructed(top: Path, changes: Sequence[Change]) -> Iterator[str]:
    """Files of the user's that stand where a folder must go, or in a folder that must go."""
    removed = {change.path for change in changes if change.new is None}
    for path in (change.path for change in changes if change.old is None):
        inside = (top / path).rglob("*") if is_folder(top / path) else ()
        for other in (*(top / folder for folder in _folders(path)), *inside):
            name = other.relative_to(top).as_posix()
            if os.path.lexists(other) and not is_folder(other):
                if name not in removed:
                    yield name
                if other in (top / path).parents:
                    break


def _folders(path: str) -> list[PurePosixPath]:
    return list(reversed(PurePosixPath(path).parents[:-1]))
