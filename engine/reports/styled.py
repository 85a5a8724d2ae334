"""Lines for a terminal. Style is kept apart from text, so no text can bring a style of its own."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

from engine.text import inert

Style = Literal["", "bold", "dim", "red", "green", "yellow", "cyan"]
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_STATUS_STYLES: dict[str, Style] = {
    **dict.fromkeys(("passed", "pass", "completed", "granted", "met"), "green"),
    **dict.fromkeys(("failed", "fail", "blocker", "refused", "not met"), "red"),
    **dict.fromkeys(("pending", "skipped", "minor"), "dim"),
    "running": "cyan",
}


class Styled(NamedTuple):
    text: str
    style: Style


LinePart = str | Styled
Line = list[LinePart]
Row = tuple[str, Line]  # of a table: a label and its value

HANG = Styled("", "bold")  # in a line, it lets what follows wrap under this column


def dim(text: str) -> Styled:
    return Styled(text, "dim")


def bold(text: str) -> Styled:
    return Styled(text, "bold")


def by_status(status: str, text: str | None = None) -> Styled:
    """A status, verdict or severity in its colour, or other text in that colour."""
    return Styled(status if text is None else text, _STATUS_STYLES.get(status, "yellow"))


def pieces(line: Line) -> list[Styled]:
    return [Styled(piece, "") if isinstance(piece, str) else piece for piece in line]


def render(line: Line, *, colour: bool = False) -> str:
    """Text that neither a terminal nor a CI runner will obey."""
    parts = pieces(line)
    whole = "".join(part.text for part in parts)
    if (safe := inert(whole)) != whole or not colour:
        return safe
    return "".join(
        f"\x1b[{_CODES[style]}m{text}\x1b[0m" if style and text else text for text, style in parts
    )


def wrapped(line: Line, width: int) -> Iterator[Line]:
    """Break it between words, if it has a HANG."""
    at = next((index for index, piece in enumerate(line) if piece is HANG), len(line))
    row, margin = line[:at], sum(len(piece.text) for piece in pieces(line[:at]))
    used = margin
    for text, style in pieces(line[at:]):
        for word in re.findall(r" *[^ ]+| +", inert(text)):
            if used + len(word) > width and used > margin:
                yield row
                row, used, word = [" " * margin], margin, word.lstrip(" ")
            row.append(Styled(word, style))
            used += len(word)
    yield row


def table(rows: Iterable[tuple[LinePart, Line]], indent: str = "  ") -> list[Line]:
    """Each row is a label and its value. The values line up."""
    labelled = [(dim(name) if isinstance(name, str) else name, value) for name, value in rows]
    width = max((len(name.text) for name, _ in labelled), default=0) + 2
    return [
        [indent, name, " " * (width - len(name.text)), HANG, *value] for name, value in labelled
    ]


def indented(text: str, indent: str, style: Style = "") -> list[Line]:
    return [[indent, Styled(line.removesuffix("\r"), style)] for line in text.rstrip().split("\n")]


def joined(parts: Sequence[LinePart], separator: LinePart) -> Line:
    return [piece for part in parts for piece in (separator, part)][1:]
