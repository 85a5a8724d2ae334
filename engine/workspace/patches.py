"""Reads the patches that git prints."""

import codecs
import math
import os
import re
from collections.abc import Iterable, Iterator

import attrs

# What follows a hunk's numbers is a line that git has cut short, perhaps within a secret.
_HUNK = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
_FILE = b"diff --git "
_NOTES = {
    b"new file mode 120000": "new link",
    b"new file": "new",
    b"deleted file": "deleted",
    b"new mode": "mode changed",
    b"Binary files": "binary, or too large to compare",
}


@attrs.define
class Hunk:
    old: int  # the number of its first line, on each side
    new: int
    lines: list[str] = attrs.Factory(list)  # each begins with a space, + or -


@attrs.define
class FilePatch:
    path: str
    notes: list[str] = attrs.Factory(list)
    added: int = 0
    removed: int = 0
    hunks: list[Hunk] = attrs.Factory(list)
    cut: bool = False  # some of its lines are not here

    @property
    def added_lines(self) -> list[str]:
        return [line[1:] for hunk in self.hunks for line in hunk.lines if line.startswith("+")]


def parse_patch(lines: Iterable[bytes], room: float = math.inf) -> Iterator[FilePatch]:
    """Yield each file of a patch. Past about `room` bytes of a file, its lines are only counted."""
    reader = None
    for ended_line in lines:
        line = ended_line.removesuffix(b"\n")
        if line.startswith(_FILE):
            if reader:
                yield reader.file
            reader = _FileReader(line.removeprefix(_FILE), room)
        elif reader and line:
            reader.take(line)
    if reader:
        yield reader.file


class _FileReader:
    def __init__(self, names: bytes, room: float) -> None:
        # The names are one path twice, unless it is renamed. Then a later header gives the path.
        second_name = names[len(names) // 2 + 1 :]
        self.file = FilePatch(_unquoted(second_name).removeprefix("b/"))
        self._room = room
        self._in_hunks = False

    def take(self, line: bytes) -> None:
        if numbers := _HUNK.match(line):
            self._in_hunks = True
            if self._room > 0:
                self.file.hunks.append(Hunk(int(numbers[1]), int(numbers[2])))
        elif not self._in_hunks:
            self._take_header(line)
        elif not line.startswith(b"\\"):  # "\ No newline at end of file"
            self._take_text(line)

    def _take_header(self, line: bytes) -> None:
        if line.startswith(b"rename from "):
            old_path = _unquoted(line.removeprefix(b"rename from "))
            self.file.notes.append(f"was {old_path}")
        elif line.startswith(b"rename to "):
            self.file.path = _unquoted(line.removeprefix(b"rename to "))
        else:
            for start, note in _NOTES.items():
                if line.startswith(start):
                    self.file.notes.append(note)
                    break

    def _take_text(self, line: bytes) -> None:
        if line.startswith(b"+"):
            self.file.added += 1
        elif line.startswith(b"-"):
            self.file.removed += 1
        if self._room > 0:
            self.file.hunks[-1].lines.append(line.removesuffix(b"\r").decode(errors="replace"))
            self._room -= len(line)
        else:
            self.file.cut = True


def _unquoted(name: bytes) -> str:
    if name.startswith(b'"') and name.endswith(b'"'):
        name = codecs.decode(name[1:-1], "unicode_escape").encode("latin-1")
    return os.fsdecode(name)
