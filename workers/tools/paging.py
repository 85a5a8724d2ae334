"""The part of a text file that one call of `read_file` shows."""

from __future__ import annotations

import io
import itertools

import attrs

from workers.gateway.secrets.cutting import Cutter
from workers.tools.results import ToolError


@attrs.frozen(kw_only=True)
class Page:
    text: str  # of the whole file
    start: int
    end: int
    first_line: int
    last_line: int
    total_lines: int
    ends_in_a_line: bool  # its one line is too long
    numbered: bool

    @classmethod
    def of(cls, data: bytes, first: int, limit: int, most: int, numbered: bool) -> Page:
        """At most `limit` lines and `most` bytes, from the line `first`."""
        total = data.count(b"\n")
        if not data.endswith(b"\n"):
            total += 1
        if first > total:
            raise ToolError(f"the file has only {total} lines")
        lines = io.BytesIO(data)
        start = end = sum(map(len, itertools.islice(lines, first - 1)))
        last, size = first - 1, 0
        for line in itertools.islice(lines, min(limit, total)):
            size += len(line)
            if numbered:
                size += len(numbered_line(last + 1, ""))
            if size > most and end > start:
                break
            end += len(line)
            last += 1
        return cls(
            text=data.decode(errors="replace"),
            start=len(data[:start].decode(errors="replace")),
            end=len(data[: min(end, start + most)].decode(errors="replace")),
            first_line=first,
            last_line=last,
            total_lines=total,
            ends_in_a_line=end - start > most,
            numbered=numbered,
        )

    def shown(self, cutter: Cutter) -> str:
        """Its lines, and how to get those that follow."""
        first, last, total = self.first_line, self.last_line, self.total_lines
        text = self._lines(cutter)
        if self.ends_in_a_line:
            text += f"\n[Line {last} is cut here. Read the rest of it with run.]"
        if last < total:
            text += f"\n[Lines {first} to {last} of {total}. Go on with offset={last + 1}.]"
        return text

    def _lines(self, cutter: Cutter) -> str:
        if self.numbered:
            lines = cutter.lines(self.text, self.start, self.end)
            if not lines[-1]:
                lines.pop()
            return "\n".join(map(numbered_line, itertools.count(self.first_line), lines))
        if self.end - self.start == len(self.text):
            return self.text
        return cutter.part(self.text, self.start, self.end)


def numbered_line(number: int, line: str) -> str:
    return f"{number}\t{line}"
