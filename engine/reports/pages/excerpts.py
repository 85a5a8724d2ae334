"""As much of a patch as the page can show: masked, and cut to a size."""

import itertools
from collections.abc import Iterable

import attrs

from engine.text import Mask, printable
from engine.workspace.patches import FilePatch, Hunk, parse_patch

_MOST_FILES = 300
_JSON_PER_LINE = 4  # characters around each line, once it is saved


@attrs.frozen
class PatchExcerpt:
    files: list[FilePatch]
    more: int  # files that are not listed


def excerpt_of(lines: Iterable[bytes], mask: Mask, room: int) -> PatchExcerpt:
    """Return about `room` characters of a patch.

    Small files get their room first, so that no lock file crowds them out.
    """
    parsed = parse_patch(lines, room)
    files = list(itertools.islice(parsed, _MOST_FILES))
    more = sum(1 for _ in parsed)
    for file in sorted(files, key=_size):
        room = _mask_and_cut(file, mask, room)
    return PatchExcerpt(files, more)


def _mask_and_cut(file: FilePatch, mask: Mask, room: int) -> int:
    """Change a file's patch in place, and return the room that is left."""
    file.path = printable(mask(file.path))
    file.notes = [printable(mask(note)) for note in file.notes]
    kept_hunks = []
    for hunk in file.hunks:
        masked = _masked(hunk.lines, mask) if room > 0 else []
        kept = []
        for line in masked:
            room -= len(line) + _JSON_PER_LINE
            if room < 0:
                break
            kept.append(line)
        if len(kept) < len(hunk.lines):
            file.cut = True
        if kept:
            kept_hunks.append(Hunk(hunk.old, hunk.new, kept))
    file.hunks = kept_hunks
    return room


def _size(file: FilePatch) -> int:
    return sum(len(line) for hunk in file.hunks for line in hunk.lines)


def _masked(lines: list[str], mask: Mask) -> list[str]:
    """Mask a hunk's lines as the file's own text. Return no lines if a secret spans several."""
    masked = mask("\n".join(line[1:] for line in lines)).split("\n")
    if len(masked) != len(lines):
        return []
    # A reader must see an escape sequence that a change adds, so it is marked and not dropped.
    shown = (printable(text.replace("\x1b", "␛").replace("\r", "␍")) for text in masked)
    return [line[:1] + text for line, text in zip(lines, shown, strict=True)]
