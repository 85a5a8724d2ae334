"""A merge's conflicts in a worker's checkout: showing them, and finding those that are left.

A conflict with markers is resolved once they are gone. One with none is unmerged in the
checkout's index, and is resolved once its path is changed, removed or staged.
"""

from collections.abc import Sequence

from engine.gate.rules import files_adding
from engine.text import listing
from engine.workspace.checkout import Checkout
from engine.workspace.git import terminated
from engine.workspace.merge import OPENING_MARKS, OUR_STAGE, THEIR_STAGE
from engine.workspace.store import Store
from engine.workspace.workspace import Workspace

_HOW_TO_RESOLVE = """\
These conflicts have no markers. `git status` shows them as unmerged, and your work is refused \
while one is left. Resolve each: change or remove the file, or keep it as it is with \
`git add PATH`. `git log -p HEAD~` shows what the merged work did, and \
`git checkout HEAD~ -- PATH` takes its version."""


async def show_conflicts(store: Store, checkout: Checkout, onto: str) -> str:
    """Put the conflicts that have no markers in the index, and return what to tell the worker.

    Call it only before the worker starts, while the checkout's `.git` is the engine's own.
    """
    if not checkout.conflicts:
        return ""
    merged_work, files = await store.files(onto), await store.files(checkout.tree)
    paths = await _unmarked(store, checkout, onto)
    if not paths:
        return ""
    records = []
    only_yours, only_merged, both = [], [], []
    for path in paths:
        ours, theirs = merged_work.get(path), files[path]
        records.append(f"0 {theirs.blob}\t{path}")  # mode 0 removes the merged entry
        if ours:
            records.append(f"{ours.mode} {ours.blob} {OUR_STAGE}\t{path}")
        if theirs != ours:
            records.append(f"{theirs.mode} {theirs.blob} {THEIR_STAGE}\t{path}")
        if ours is None:
            only_yours.append(path)
        elif ours == theirs:
            only_merged.append(path)
        else:
            both.append(path)
    git = store.git.with_env(GIT_INDEX_FILE=checkout.folder / ".git/index")
    await git.run("update-index", "-z", "--index-info", stdin=terminated(records))
    kinds = {
        "The merged work deleted or moved the file, or what was at its path": only_yours,
        "The merged work wrote or renamed the file, and you removed or moved it": only_merged,
        "The merged work has another version of the file than your checkout": both,
    }
    lines = [f"- {what}: {listing(names, 50)}" for what, names in kinds.items() if names]
    return "\n".join([_HOW_TO_RESOLVE, *lines])


async def unresolved_conflicts(
    workspace: Workspace, checkout: Checkout, onto: str, tree: str
) -> tuple[str, ...]:
    """Return the checkout's conflicts that are left in `tree`, which its worker made of it."""
    if not checkout.conflicts:
        return ()
    store = workspace.store
    changed = {change.path for change in await store.changes(checkout.tree, tree)}
    untouched = set(await _unmarked(store, checkout, onto)) - changed
    if untouched:
        untouched = await workspace.unmerged_paths(checkout, untouched)
    marked = await _marked(store, onto, tree, checkout.conflicts)
    return tuple(sorted(untouched.union(marked)))


async def _unmarked(store: Store, checkout: Checkout, onto: str) -> list[str]:
    """Return the conflicted files that had no markers when the checkout was made."""
    files = await store.files(checkout.tree)
    marked = set(await _marked(store, onto, checkout.tree, checkout.conflicts))
    return [path for path in checkout.conflicts if path in files and path not in marked]


async def _marked(store: Store, onto: str, tree: str, paths: Sequence[str]) -> list[str]:
    conflicted = set(paths)
    changes = [change for change in await store.changes(onto, tree) if change.path in conflicted]
    return await files_adding(store, changes, (b"\n" + mark for mark in OPENING_MARKS))
