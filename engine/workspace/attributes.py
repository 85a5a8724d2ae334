"""A `.gitattributes` can change what a file holds in a checkout, while no diff shows that file."""

import os
from collections.abc import Sequence

from engine.workspace.git import terminated
from engine.workspace.store import Change, Store

_CONVERSIONS = ("working-tree-encoding", "ident", "eol")
_NO_CONVERSION = ("unspecified", "unset", "lf")


def is_attributes(path: str) -> bool:
    return path.rpartition("/")[2] == ".gitattributes"


async def converted_anew(store: Store, old: str, new: str, changes: Sequence[Change]) -> list[str]:
    """The files of `new` that git would write out in another way under `old`'s attributes."""
    if not any(is_attributes(change.path) for change in changes):
        return []
    paths = list(await store.files(new))
    differences = await _conversions(store, old, paths) ^ await _conversions(store, new, paths)
    return sorted({path for path, _, _ in differences})


async def _conversions(store: Store, commit: str, paths: list[str]) -> set[tuple[str, str, str]]:
    found = await attributes_of(store, commit, paths, _CONVERSIONS)
    return {(path, name, value) for path, name, value in found if value not in _NO_CONVERSION}


async def attributes_of(
    store: Store, commit: str, paths: Sequence[str], names: Sequence[str]
) -> list[tuple[str, str, str]]:
    """Return each path with each name and its value, under the commit's and the user's rules."""
    with store.scratch() as scratch:
        git = store.git.with_env(GIT_INDEX_FILE=scratch / "index", GIT_WORK_TREE=scratch)
        await git.run("read-tree", commit)
        listed = await git.run(
            "check-attr", "--cached", "-z", "--stdin", *names, stdin=terminated(paths)
        )
    fields = os.fsdecode(listed).split("\0")[:-1]
    return list(zip(fields[::3], fields[1::3], fields[2::3], strict=True))
