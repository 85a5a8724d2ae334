"""A change as its readers get it."""

import re
from collections.abc import Iterator, Sequence

from engine.workspace.blobs import open_blobs
from engine.workspace.patches import parse_patch
from engine.workspace.store import PATCH, Change, Store

LARGEST_DIFF = 32 * 2**20
_GIT_LOOKS_AT = 8000  # bytes, to call a file binary
_SOURCE = re.compile(r"\.(?:py|[cm]?[jt]sx?|sh|rb|pl|php|lua|go|rs|java|c|cc|cpp|h)$")


async def readable_diff(store: Store, old: str, new: str, changes: Sequence[Change]) -> str | None:
    """The whole diff, or None if it is larger than LARGEST_DIFF.

    One NUL byte makes git call a source file binary. Such a file is shown all the same.
    """
    diff = await _diff_within(store, LARGEST_DIFF, old, new, "--")
    if diff and b"\nBinary files " in diff:
        async with open_blobs(store, (e for c in changes for e in (c.old, c.new))) as blobs:
            hidden = [
                change.path
                for change in changes
                if any(b"\0" in blobs.head(e, _GIT_LOOKS_AT) for e in (change.old, change.new))
                if _is_text(change.path, blobs.head(change.new, 2**16))
            ]
        if hidden:
            room = LARGEST_DIFF - len(diff)
            more = await _diff_within(store, room, "--text", old, new, "--", *hidden)
            diff = None if more is None else diff + more
    return None if diff is None else diff.decode(errors="replace").replace("\0", "\u2400")


def added_text(diff: str) -> Iterator[tuple[str, str]]:
    """Yield each file's name, with the lines that were added to it."""
    for file in parse_patch(diff.encode().split(b"\n")):
        if file.added:
            yield file.path, "\n".join(file.added_lines)


async def _diff_within(store: Store, most: int, *arguments: str) -> bytes | None:
    """Return a diff, or None if it has more than `most` bytes, which are then never read."""
    with store.scratch_file() as file:
        await store.git.run(*PATCH, *arguments, stdout=file)
        return file.read_bytes() if file.stat().st_size <= most else None


def _is_text(path: str, start: bytes) -> bool:
    text = start.decode(errors="replace")
    odd = text.count("\0") + text.count("\ufffd")
    return odd < len(text) / 5 or bool(text and _SOURCE.search(path)) or text.startswith("#!")
