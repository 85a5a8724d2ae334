"""The lines that a search found, and how they are shown."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

import attrs
import trio

from workers.gateway.secrets.cutting import Cutter
from workers.tools.base import ToolContext
from workers.tools.files import read_bytes
from workers.tools.results import ToolError

_WIDTH = 400  # characters shown of one line
_BEFORE_MATCH = 100  # of those
# As `git grep --null --column` writes a line. Only one that matches has a column.
_RECORD = re.compile(rb"(?P<path>[^\0]+)\0(?P<number>\d+)\0(?:(?P<column>\d+)\0)?")

Bounds = tuple[int, int]


@attrs.frozen(kw_only=True)
class _FoundLine:
    path: str
    number: int
    matches: bool
    text: str  # of a long line, only what is shown and the cutter's margin around that
    dropped: int  # the characters of the line before `text`
    start: int  # of what is shown, in `text`

    @property
    def end(self) -> int:
        return min(self.start + _WIDTH, len(self.text))

    def follows(self, other: _FoundLine) -> bool:
        return self.path == other.path and self.number == other.number + 1

    def labelled(self, shown: str, *, with_path: bool) -> str:
        mark = ":" if self.matches else "-"
        before = "[...]" if self.start else ""
        after = "[...]" if self.end < len(self.text) else ""
        path = f"{self.path}{mark}" if with_path else ""
        return f"{path}{self.number}{mark}{before}{shown}{after}\n"


class Hits:
    """As many lines as fit in a result. Long ones get half the room, so they drown no others."""

    def __init__(self, ctx: ToolContext, prefix: str, *, grouped: bool) -> None:
        self.is_full = False
        self._ctx = ctx
        self._prefix = prefix  # of each path
        self._grouped = grouped  # a path stands once, above its lines
        self._lines: list[_FoundLine] = []
        self._size = 0
        self._size_of_long = 0
        self._long_left_out = 0

    def add(self, record: bytearray) -> None:
        line = self._parsed(record)
        if line is None:
            return
        room = self._ctx.max_output
        previous = self._lines[-1] if self._lines else None
        size = len(self._formatted(line, line.text[line.start : line.end], previous).encode())
        if len(line.text) > _WIDTH:
            if self._lines and self._size_of_long + size > room // 2:
                self._long_left_out += 1
                return
            self._size_of_long += size
        self._size += size
        if self._lines and self._size > room:
            self.is_full = True
        else:
            self._lines.append(line)

    async def report(self) -> str:
        """Return the text that the model is shown."""
        parts = []
        for _, lines in itertools.groupby(self._lines, key=lambda line: line.path):
            parts += await _cut_from_file(self._ctx, list(lines))
        shown = []
        previous = None
        for line, part in zip(self._lines, parts, strict=True):
            shown.append(self._formatted(line, part, previous))
            previous = line
        if self.is_full:
            shown.append("[There are more. Narrow the pattern or the path.]\n")
        if self._long_left_out:
            shown.append(f"[{self._long_left_out} very long lines were left out.]\n")
        return "".join(shown) or "No lines match."

    def _formatted(self, line: _FoundLine, part: str, previous: _FoundLine | None) -> str:
        """Return a line as it is shown, after its file's heading or a `--` if one is due."""
        text = line.labelled(part, with_path=not self._grouped)
        if not self._grouped:
            return text
        if previous is None:
            return f"{line.path}\n{text}"
        if previous.path != line.path:
            return f"\n{line.path}\n{text}"
        return text if line.follows(previous) else f"--\n{text}"

    def _parsed(self, record: bytearray) -> _FoundLine | None:
        fields = _RECORD.match(record)
        if fields is None:
            return None
        content = record[fields.end() :]
        text = content.decode(errors="replace")
        start = 0
        if len(text) > _WIDTH and fields["column"]:
            match_at = len(content[: int(fields["column"]) - 1].decode(errors="replace"))
            start = max(0, min(match_at - _BEFORE_MATCH, len(text) - _WIDTH))
        margin = self._ctx.cutter.margin
        dropped = max(0, start - margin)
        return _FoundLine(
            path=self._prefix + fields["path"].decode(errors="replace"),
            number=int(fields["number"]),
            matches=fields["column"] is not None,
            text=text[dropped : start + _WIDTH + margin],
            dropped=dropped,
            start=start - dropped,
        )


async def _cut_from_file(ctx: ToolContext, lines: Sequence[_FoundLine]) -> list[str]:
    """What is shown of one file's lines. Only the file can tell that a line is in a secret."""
    try:
        data = await read_bytes(ctx, lines[0].path)
    except ToolError:
        data = b""
    text, starts = await trio.to_thread.run_sync(_located, data, lines)
    bounds = [(at + line.start, at + line.end) for at, line in zip(starts, lines, strict=True)]
    parts = []
    for cluster in _clusters(bounds, ctx.cutter):
        parts += ctx.cutter.parts(text, cluster)
        await trio.lowlevel.checkpoint()
    return parts


def _located(data: bytes, lines: Sequence[_FoundLine]) -> tuple[str, list[int]]:
    """A file's text, and where the text of each line starts in it.

    If the file could not be read, or has changed, the lines themselves stand for it.
    """
    text = data.decode(errors="replace")
    starts, position, number = [], 0, 1
    for line in lines:
        for _ in range(line.number - number):
            position = text.find("\n", position) + 1
        number = line.number
        starts.append(position + line.dropped)
    if all(text.startswith(line.text, at) for at, line in zip(starts, lines, strict=True)):
        return text, starts
    lengths = [len(line.text) + 1 for line in lines[:-1]]
    return "\n".join(line.text for line in lines), list(itertools.accumulate(lengths, initial=0))


def _clusters(bounds: Sequence[Bounds], cutter: Cutter) -> Iterator[list[Bounds]]:
    """Runs of bounds that lie near each other, so that the text between runs is not searched."""
    cluster: list[Bounds] = []
    for start, end in bounds:
        if cluster and start - cluster[-1][1] > 2 * cutter.margin:
            yield cluster
            cluster = []
        cluster.append((start, end))
    yield cluster
