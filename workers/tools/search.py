"""The `search` tool. A pattern can take for ever, so `git grep` matches it in the sandbox."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

import attrs
import trio

from sandbox import open_helpers
from workers.gateway.cutting import Cutter
from workers.tools.base import Place, tool
from workers.tools.errors import ToolError
from workers.tools.shell import as_argument
from workers.tools.temporary import FOLDER, name_in_temporary

_SECONDS = 30
_MAX_CONTEXT = 100
_WIDTH = 400  # characters shown of one line
_BEFORE_MATCH = 100  # of those
_MAX_LINE_BYTES = 32 * 2**20
_MAX_ERROR = 2000
_GREP = (
    *("git", "--literal-pathspecs", "grep", "--no-index", "--no-color"),
    *("--line-number", "--column", "--null", "-I", "--perl-regexp"),
)
# Given a name and a command. Git would take a missing file for one without matches.
_IN_TEMPORARY = 'cd "$TMPDIR" && ls -d -- "$1" >/dev/null || exit 2; shift; exec "$@"'
# Only a matching line has a column.
_RECORD = re.compile(rb"(?P<path>[^\0]+)\0(?P<number>\d+)\0(?:(?P<column>\d+)\0)?")


@tool(
    "Find the lines that match a regular expression, as path:line:text. Long lines are clipped "
    "around the match.",
    required=("pattern",),
    pattern=("string", "A Perl-style regular expression. Start it with (?i) to ignore case."),
    path=("string", "A file or folder. Default: all files that git does not ignore."),
    context=("integer", "Lines to show before and after each match. Default: 0."),
)
async def search(place: Place, pattern: str, path: str = ".", context: int = 0) -> str:
    if not 0 <= context <= _MAX_CONTEXT:
        raise ToolError(f"`context` must be from 0 to {_MAX_CONTEXT}")
    argv = [*_GREP, f"--context={context}", "-e", as_argument("pattern", pattern)]
    name = name_in_temporary(path)
    if name is None:
        argv += _scope_in_checkout(place, path)
    else:
        # A command's output may well hold a NUL.
        argv = ["sh", "-c", _IN_TEMPORARY, "sh", name, *argv, "--text", "--", name]
    found = _Found(place, prefix="" if name is None else f"{FOLDER}/")
    with trio.move_on_after(_SECONDS):
        await _grep(place, argv, found)
        return found.report(separated=context > 0)
    raise ToolError("the search took too long; use a simpler pattern or a narrower path")


def _scope_in_checkout(place: Place, path: str) -> list[str]:
    with place.checkout.locate(path) as entry:
        os.stat(entry.name, dir_fd=entry.folder, follow_symlinks=False)
    return ["--exclude-standard", "--", "."] if entry.path == "." else ["--", entry.path]


async def _grep(place: Place, argv: list[str], found: _Found) -> None:
    """Hand git's lines to `found` as they come, until it is full."""
    errors = bytearray()
    errors_ended = trio.Event()

    async def keep_errors(stream: trio.abc.ReceiveStream) -> None:
        async for chunk in stream:
            errors.extend(chunk)
            del errors[_MAX_ERROR + place.cutter.margin :]
        errors_ended.set()

    async with place.box.spawn(argv) as process, open_helpers() as helpers:
        helpers.start_soon(keep_errors, process.stderr)
        unended = bytearray()
        async for chunk in process.stdout:
            del unended[_MAX_LINE_BYTES:]
            unended += chunk
            if b"\n" not in chunk:
                continue
            *records, unended = unended.split(b"\n")
            for record in records:
                found.add(record)
                if found.is_full:
                    return
        status = await process.wait()
        await errors_ended.wait()
    if status not in (0, 1):
        said = place.cutter.head(errors.decode(errors="replace"), _MAX_ERROR)
        raise ToolError(f"the search failed: {said.strip()}")


@attrs.frozen
class _Line:
    path: str
    number: int
    matches: bool
    text: str  # of a long line, only what is shown and the cutter's margin around that
    start: int = 0  # of what is shown

    @property
    def end(self) -> int:
        return min(self.start + _WIDTH, len(self.text))

    def follows(self, other: _Line) -> bool:
        return self.path == other.path and self.number == other.number + 1

    def labelled(self, shown: str) -> str:
        mark = ":" if self.matches else "-"
        before = "[...]" if self.start else ""
        after = "[...]" if self.end < len(self.text) else ""
        return f"{self.path}{mark}{self.number}{mark}{before}{shown}{after}\n"


class _Found:
    """The lines of one search. Long ones get half the room at most, so they drown no others."""

    def __init__(self, place: Place, prefix: str) -> None:
        self._cutter = place.cutter
        self._room = place.max_output
        self._prefix = prefix
        self._groups: list[list[_Line]] = []  # of lines that follow each other in a file
        self._size = 0
        self._size_of_long = 0
        self._long_left_out = 0

    @property
    def is_full(self) -> bool:
        """Whether it holds all that can be shown, and what the cutter must see beyond that."""
        return self._size > self._room + self._cutter.margin

    def add(self, record: bytearray) -> None:
        line = self._parsed(record)
        if line is None:
            return
        size = len(line.labelled(line.text[line.start : line.end]).encode())
        if len(line.text) > _WIDTH:
            if self._size_of_long + size > self._room // 2:
                self._long_left_out += 1
                return
            self._size_of_long += size
        self._size += size
        if self._groups and line.follows(self._groups[-1][-1]):
            self._groups[-1].append(line)
        else:
            self._groups.append([line])

    def report(self, *, separated: bool) -> str:
        shown, size = [], 0
        for line in self._shown_lines(separated):
            size += len(line.encode())
            if size > self._room:
                shown.append("[There are more. Narrow the pattern or the path.]\n")
                break
            shown.append(line)
        if self._long_left_out:
            shown.append(f"[{self._long_left_out} very long lines were left out.]\n")
        return "".join(shown) or "No lines match."

    def _shown_lines(self, separated: bool) -> Iterator[str]:
        for index, group in enumerate(self._groups):
            if separated and index:
                yield "--\n"
            yield from _cut_together(self._cutter, group)

    def _parsed(self, record: bytearray) -> _Line | None:
        fields = _RECORD.match(record)
        if fields is None:
            return None
        content = record[fields.end() :]
        text = content.decode(errors="replace")
        start = 0
        if len(text) > _WIDTH and fields["column"]:
            match_at = len(content[: int(fields["column"]) - 1].decode(errors="replace"))
            start = max(0, min(match_at - _BEFORE_MATCH, len(text) - _WIDTH))
        margin = self._cutter.margin
        dropped = max(0, start - margin)
        return _Line(
            path=self._prefix + fields["path"].decode(errors="replace"),
            number=int(fields["number"]),
            matches=fields["column"] is not None,
            text=text[dropped : start + _WIDTH + margin],
            start=start - dropped,
        )


def _cut_together(cutter: Cutter, group: list[_Line]) -> Iterator[str]:
    """The lines as they are shown. They are cut as one text, since a secret may span several."""
    bounds, position = [], 0
    for line in group:
        bounds.append((position + line.start, position + line.end))
        position += len(line.text) + 1
    parts = cutter.parts("\n".join(line.text for line in group), bounds)
    return map(_Line.labelled, group, parts)
