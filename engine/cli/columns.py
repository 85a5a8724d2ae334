"""A table with a heading for each column."""

from collections.abc import Iterable, Sequence

from engine.reports.styled import Line, Styled, dim, pieces


def columns(headings: Sequence[str], rows: Iterable[Line]) -> list[Line]:
    """Each part of a row is one cell."""
    table = [list(map(dim, headings)), *map(pieces, rows)]
    widths = [max(len(cell.text) for cell in column) + 2 for column in zip(*table, strict=True)]
    widths[-1] = 0
    return [
        [Styled(text.ljust(width), style) for (text, style), width in zip(row, widths, strict=True)]
        for row in table
    ]
