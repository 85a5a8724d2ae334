"""Files that the user's git passes through a filter, such as git-crypt or Git LFS.

A filter's command may name a file that a worker wrote, so the engine runs none. It must then
commit no content that the filter has not seen.
"""

from collections.abc import Sequence

from engine.workspace.attributes import attributes_of, is_attributes
from engine.workspace.blobs import open_blobs
from engine.workspace.store import Change, Store

# These count even in a clone that has yet to set them up. A key's name may follow.
_WELL_KNOWN = ("lfs", "git-crypt", "crypt")
_LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\n"
_LARGEST_POINTER = 1024


async def filters_on(store: Store, commit: str, paths: Sequence[str]) -> dict[str, str]:
    """Return the filter of each path that has one, under the commit's attributes."""
    found = await attributes_of(store, commit, paths, ["filter"])
    return {path: name for path, _, name in found if _is_in_use(store, name)}


async def may_have_filters(store: Store, commit: str) -> bool:
    settings = store.settings
    rules = (settings.user_attributes, settings.clone_attributes, await store.attributes_in(commit))
    return any(b"filter=" in text for text in rules)


async def unfiltered(
    store: Store, base: str, new: str, changes: Sequence[Change]
) -> dict[str, str]:
    """Return the changed files whose content has not been through their filter, with its name.

    The base's attributes count too, or removing a line would let a secret through.
    """
    has_new_rules = any(is_attributes(change.path) for change in changes)
    if not has_new_rules and not await may_have_filters(store, base):
        return {}
    paths = [change.path for change in changes]
    before = await filters_on(store, base, paths)
    filters = before | await filters_on(store, new, paths)
    # Content that was committed under a filter may move, or get another mode.
    seen = {(c.old.blob, before[c.path]) for c in changes if c.old and c.path in before}
    written = {
        change.path: change.new
        for change in changes
        if change.new and change.new.is_file and change.path in filters
        if (change.new.blob, filters[change.path]) not in seen
    }
    async with open_blobs(store, written.values()) as blobs:
        starts = {path: blobs.head(entry, _LARGEST_POINTER) for path, entry in written.items()}
    return {path: filters[path] for path in written if _needs(filters[path], starts[path])}


def described(filters: dict[str, str]) -> list[str]:
    return [f"{path} ({name})" for path, name in filters.items()]


def _is_in_use(store: Store, name: str) -> bool:
    return name in store.settings.filters or any(
        name == known or name.startswith(f"{known}-") for known in _WELL_KNOWN
    )


def _needs(name: str, start: bytes) -> bool:
    """An empty file has nothing to hide or to store, and Git LFS leaves a pointer as it is."""
    is_pointer = start.startswith(_LFS_POINTER) and len(start) < _LARGEST_POINTER
    return bool(start) and not (name == "lfs" and is_pointer)
