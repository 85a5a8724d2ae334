"""Ways to leave out a part of a change: one hunk, or one file."""

import hashlib
import io
import os
import re
from collections.abc import AsyncGenerator, Sequence

import attrs

from engine import runners
from engine.workspace.store import Change, Entry, Store

_HEADER = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


@attrs.frozen
class Hunk:
    """The lines that it replaces, and those that it puts there."""

    old: slice
    new: slice


@attrs.frozen
class _Part:
    change: Change
    hunk: Hunk | None = None  # None for the whole file

    @property
    def name(self) -> str:
        path = self.change.path
        return f"{path}:{self.hunk.new.start + 1}" if self.hunk else path


async def partial_trees(
    store: Store, parent: str, tree: str
) -> AsyncGenerator[tuple[str, str], None]:
    """Yield trees that lack one part of the change and keep the rest, each with that part's name.

    Code is left out first, and beyond that the order is arbitrary and always the same. Some code
    always stays, since a line in a changelog alone would be too easy for a judge to refuse.
    """
    changes = await store.changes(parent, tree)
    parts = [_Part(change) for change in changes] if len(changes) > 1 else []
    for change in changes:
        hunks = await _hunks_of(store, change)
        parts += [_Part(change, hunk) for hunk in hunks] if len(hunks) > 1 else []

    def rank(part: _Part) -> tuple[bool, bool, bytes]:
        shuffled = hashlib.sha256(os.fsencode(f"{tree} {part.name}")).digest()
        return not runners.is_code(part.change.path), part.hunk is None, shuffled

    for part in sorted(parts, key=rank):
        partial = await store.edit(tree, {part.change.path: await _without(store, part)})
        kept = await store.changes(parent, partial)
        if kept and _has_code(kept) == _has_code(changes):
            yield partial, part.name


def hunks_in(patch: bytes) -> list[Hunk]:
    """Read a patch of one file that has no lines of context."""
    return [Hunk(_span(a, b), _span(c, d)) for a, b, c, d in _HEADER.findall(patch)]


def undone(hunk: Hunk, old: bytes, new: bytes) -> bytes:
    lines = io.BytesIO(new).readlines()  # as for git, only a line feed ends a line
    lines[hunk.new] = io.BytesIO(old).readlines()[hunk.old]
    return b"".join(lines)


def _has_code(changes: Sequence[Change]) -> bool:
    return any(runners.is_code(change.path) for change in changes)


def _span(line: bytes, length: bytes) -> slice:
    """An empty span is given by the line before it."""
    count = int(length or 1)
    start = int(line) - 1 if count else int(line)
    return slice(start, start + count)


async def _hunks_of(store: Store, change: Change) -> list[Hunk]:
    old, new = change.old, change.new
    if not (old and new and old.is_file and new.is_file):
        return []
    return hunks_in(await store.git.run("diff", "--unified=0", old.blob, new.blob))


async def _without(store: Store, part: _Part) -> Entry | None:
    old, new = part.change.old, part.change.new
    if not (part.hunk and old and new):
        return old
    return await store.write(undone(part.hunk, *await store.read_all([old, new])), new.mode)
