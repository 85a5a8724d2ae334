"""Puts a model's text into a file's own conventions: its line ends, its BOM and its encoding."""

from __future__ import annotations

import codecs
import difflib
import re

import attrs

from workers.tools.results import ToolError

_LINE_END = re.compile(rb"\r?\n")
_WHOLE_LINE_END = rb"(?:\r\n|(?<!\r)\n)"
_MAX_MIXED_LINES = 5000  # pairing old lines with new ones can take quadratic time
_SNIFFED_BYTES = 8192

Span = tuple[int, int]


def is_binary(data: bytes) -> bool:
    """Whether it is anything but text in which ASCII stands for itself."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return is_wide or b"\0" in data[:_SNIFFED_BYTES]


@attrs.frozen
class TextFile:
    """A file's bytes. They are never decoded, so what is not changed stays exactly as it was."""

    path: str
    bom: bytes
    body: bytes
    line_ends: frozenset[bytes]  # the kinds that it has
    is_utf8: bool

    @classmethod
    def of(cls, path: str, data: bytes) -> TextFile:
        """Raises ToolError for a file that text cannot be put into."""
        if is_binary(data):
            raise ToolError(f"{path} is binary or UTF-16; change or remove it with run")
        bom = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        is_utf8 = data.decode(errors="ignore").encode() == data
        return cls(path, bom, data.removeprefix(bom), _kinds_of_line_end(data), is_utf8)

    def rewritten(self, content: str) -> bytes:
        """The bytes of the file with `content` in the place of all its text."""
        return self.bom + self._restyled(self._encoded(content), (0, len(self.body)))

    def pattern_for(self, passage: str, *, any_line_ends: bool) -> re.Pattern[bytes]:
        """What finds `passage`: its very bytes if they are there, or its lines however they end."""
        wanted = self._without_bom(passage.encode())
        if not wanted:
            raise ToolError("`old` is empty; use write_file to create a file")
        if wanted in self.body and not any_line_ends:
            return re.compile(re.escape(wanted))
        lines = _LINE_END.split(wanted)
        line_end = rb"\r" if self.line_ends == {b"\r"} else _WHOLE_LINE_END
        return re.compile(line_end.join(map(re.escape, lines)))

    def replaced(self, pattern: re.Pattern[bytes], new: str) -> tuple[bytes, int]:
        """The bytes of the file with `new` in the place of each match, and how many there were."""
        encoded = self._encoded(new)
        edited, position, count = bytearray(self.bom), 0, 0
        for match in pattern.finditer(self.body):
            start, end, text = match.start(), match.end(), encoded
            if self._splits_crlf(start):
                start -= 1
            if self._splits_crlf(end):
                end -= 1
                text = text.removesuffix(b"\r")
            edited += self.body[position:start] + self._restyled(text, (start, end))
            position = end
            count += 1
        return bytes(edited + self.body[position:]), count

    def _splits_crlf(self, position: int) -> bool:
        return position > 0 and self.body.startswith(b"\r\n", position - 1)

    def _without_bom(self, text: bytes) -> bytes:
        return text.removeprefix(self.bom)

    def _encoded(self, text: str) -> bytes:
        if not self.is_utf8 and not text.isascii():
            raise ToolError(
                f"{self.path} is not UTF-8, so only ASCII can be written into it. Use edit_file "
                "on its ASCII parts, or change it with run, in its own encoding"
            )
        return self._without_bom(text.encode())

    def _restyled(self, text: bytes, span: Span) -> bytes:
        """`text`, with the line ends that suit it in the place of `span`."""
        if b"\n" not in text or not self.line_ends:
            return text
        if len(self.line_ends) == 1:
            [line_end] = self.line_ends
            return _LINE_END.sub(line_end, text)
        start, end = span
        old_text = self.body[start:end]
        if max(old_text.count(b"\n"), text.count(b"\n")) > _MAX_MIXED_LINES:
            raise ToolError(f"{self.path} has mixed line ends; change it in smaller edits")
        return _with_line_ends_of(old_text, text, self._line_end_near(end))

    def _line_end_near(self, position: int) -> bytes:
        """The end of the line that holds `position`, or else the last one in the file."""
        found = self.body.find(b"\n", position)
        if found < 0:
            found = self.body.rfind(b"\n")
        return b"\r\n" if self._splits_crlf(found) else b"\n"


def _kinds_of_line_end(data: bytes) -> frozenset[bytes]:
    """A lone CR ends a line only in a file with no LF."""
    if b"\n" not in data:
        return frozenset({b"\r"} if b"\r" in data else ())
    crlf = data.count(b"\r\n")
    counts = {b"\r\n": crlf, b"\n": data.count(b"\n") - crlf}
    return frozenset(kind for kind, count in counts.items() if count)


def _with_line_ends_of(old: bytes, new: bytes, last_end: bytes) -> bytes:
    """Each line of `new` ends as the line of `old` that it keeps, replaces or follows."""
    old_lines, new_lines = _LINE_END.split(old), _LINE_END.split(new)
    old_ends = [*_LINE_END.findall(old), last_end]
    new_ends = []
    pairing = difflib.SequenceMatcher(None, old_lines, new_lines)
    for _, old_start, old_stop, new_start, new_stop in pairing.get_opcodes():
        for offset in range(new_stop - new_start):
            counterpart = min(old_start + offset, old_stop - 1)
            new_ends.append(old_ends[max(counterpart, 0)])
    new_ends[-1] = b""
    return b"".join(line + end for line, end in zip(new_lines, new_ends, strict=True))
