"""Moves a returned task's commit onto the new head, for its worker to go on from."""

import attrs

from engine.text import listing
from engine.workspace.merge import OUR_STAGE, THEIR_STAGE, Merged, merge
from engine.workspace.store import Edits, Store

_MOST_LISTED = 50


@attrs.frozen
class Rebased:
    commit: str
    conflicts: tuple[str, ...] = ()  # files of the commit
    feedback: str = ""  # for the worker


async def rebase(store: Store, commit: str, onto: str, head: str, message: str) -> Rebased:
    """Merge the change from `onto` to `commit` into `head`, and commit it with its conflicts."""
    merged = await merge(store, onto, head, commit)
    if not merged.conflicts:
        return Rebased(await store.commit(merged.tree, head, message))
    files = await store.files(merged.tree)
    tree = await store.edit(merged.tree, _own_versions(merged, files))
    # Git also names the old path of a renamed file, where there is nothing left to decide.
    conflicts = tuple(path for path in merged.conflicts if path in files)
    lines = [
        f"Resolve the conflicts in: {listing(conflicts, _MOST_LISTED)}",
        "In git's report, HEAD is the merged work and this-task is your change:",
        *merged.messages[:_MOST_LISTED],
    ]
    return Rebased(await store.commit(tree, head, message), conflicts, "\n".join(lines))


def _own_versions(merged: Merged, files: Edits) -> Edits:
    """Return the task's version of each file in which git kept only the head's, as in a binary.

    The head's is in the commit's parent, so the worker then has both, on any machine.
    """
    edits = {}
    for path in merged.conflicts:
        ours = merged.stages.get((path, OUR_STAGE))
        theirs = merged.stages.get((path, THEIR_STAGE))
        if ours and theirs and files.get(path) == ours:
            edits[path] = theirs
    return edits
