"""Git's patches as data: masked, and cut to a size."""

import codecs
import os
import re
from collections.abc import Iterable

import attrs

from engine.text import Mask, printable

_MOST_FILES = 300
# What follows a hunk's numbers is a line that git has cut short, perhaps within a secret.
_HUNK = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_NOTES = {
    b"new file mode 120000": "new link",
    b"new file": "new",
    b"deleted file": "deleted",
    b"new mode": "mode changed",
    b"Binary files": "binary, or too large to compare",
}


@attrs.define
class Hunk:
    old: int
    new: int
    lines: list[str] = attrs.Factory(list)  # each begins with a space, + or -


@attrs.define
class FileDiff:
    path: str
    notes: list[str] = attrs.Factory(list)
    added: int = 0
    removed: int = 0
    hunks: list[Hunk] = attrs.Factory(list)
    cut: bool = False  # some of its lines are not here


@attrs.define
class Diff:
    files: list[FileDiff] = attrs.Factory(list)
    more: int = 0  # files that are not listed


def read_patch(lines: Iterable[bytes], mask: Mask, room: int) -> Diff:
    """About `room` characters of it. Small files come first, so that no lock file crowds them."""
    diff = _parse(lines, room)
    for file in sorted(diff.files, key=_size):
        file.path = printable(mask(file.path))
        file.notes = [printable(mask(note)) for note in file.notes]
        hunks, file.hunks = file.hunks, []
        for hunk in hunks:
            kept = []
            for line in _masked(hunk.lines, mask) if room > 0 else ():
                if (room := room - len(line) - 4) < 0:
                    break
                kept.append(line)
            file.cut |= len(kept) < len(hunk.lines)
            file.hunks += [Hunk(hunk.old, hunk.new, kept)] if kept else []
    return diff


def _parse(lines: Iterable[bytes], room: int) -> Diff:
    diff, file, hunk, size = Diff(), FileDiff(""), None, 0
    for line in (each.removesuffix(b"\n") for each in lines):
        if line.startswith(b"diff --git "):
            names = line.removeprefix(b"diff --git ")  # one path twice, unless it is renamed
            file, hunk, size = FileDiff(_path(names[len(names) // 2 + 1 :])[2:]), None, 0
            if len(diff.files) < _MOST_FILES:
                diff.files.append(file)
            else:
                diff.more, size = diff.more + 1, room
        elif numbers := _HUNK.match(line):
            hunk = Hunk(int(numbers[1]), int(numbers[2]))
            file.hunks += [hunk] if size < room else []
        elif hunk is None:
            _read_header(file, line)
        elif not line.startswith(b"\\"):
            file.added += line.startswith(b"+")
            file.removed += line.startswith(b"-")
            if size < room:
                hunk.lines.append(line.removesuffix(b"\r").decode(errors="replace"))
                size += len(line)
            else:
                file.cut = True
    return diff


def _read_header(file: FileDiff, line: bytes) -> None:
    if line.startswith(b"rename from "):
        file.notes.append(f"was {_path(line.removeprefix(b'rename from '))}")
    elif line.startswith(b"rename to "):
        file.path = _path(line.removeprefix(b"rename to "))
    else:
        file.notes += [note for start, note in _NOTES.items() if line.startswith(start)][:1]


def _path(name: bytes) -> str:
    if name.startswith(b'"') and name.endswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(name)


def _size(file: FileDiff) -> int:
    return sum(len(line) for hunk in file.hunks for line in hunk.lines)


def _masked(lines: list[str], mask: Mask) -> list[str]:
    """Masked as the file's own text, without the margin. None, if a secret spans several lines."""
    masked = mask("\n".join(line[1:] for line in lines)).split("\n")
    if len(masked) != len(lines):
        return []
    # A reader must see an escape sequence that a change adds, so it is marked and not dropped.
    shown = (printable(text.replace("\x1b", "␛")) for text in masked)
    return [line[:1] + text for line, text in zip(lines, shown, strict=True)]
