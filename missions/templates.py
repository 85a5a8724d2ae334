"""The `${{ ... }}` marks in text.

Inputs are filled in at load. In a fan-out, text stays a template until its items are known, so
whatever looks like a mark in a value is quoted there, and no value is ever expanded twice.
"""

import re
from collections.abc import Iterable, Iterator, Mapping

import attrs

from missions.faults import shorten, suggest

OPEN = "${{"
NAME = r"[^\W\d][\w-]*"
_MARK = re.compile(rf"\$\{{\{{\s*(?:'([^']*)'|(inputs\.{NAME}|item(?:\.{NAME})?))\s*\}}\}}")
_QUOTED_OPEN = "${{ '${{' }}"


@attrs.frozen
class Mark:
    """`inputs.NAME`, `item` or `item.KEY`. Its value is None while the item is unknown."""

    name: str
    value: str | None = None


Piece = str | Mark


def split(text: str) -> Iterator[Piece]:
    """The text between the marks, and the marks. Raises ValueError for a malformed one."""
    position = 0
    while (start := text.find(OPEN, position)) >= 0:
        match = _MARK.match(text, start)
        if match is None:
            head, close, _ = text[start : start + 100].partition("}}")
            raise ValueError(
                f"unknown mark {shorten(head + close)}; there are ${{{{ inputs.NAME }}}}, "
                f"${{{{ item }}}} and ${{{{ item.KEY }}}}, and {_QUOTED_OPEN} writes {OPEN} itself"
            )
        yield text[position:start]
        yield Mark(match[2]) if match[2] else match[1]
        position = match.end()
    yield text[position:]


def resolve(text: str, inputs: Mapping[str, str], *, has_item: bool) -> list[Piece]:
    """The pieces of `text`, with the value of each input. Raises ValueError."""
    pieces = list(split(text))
    for index, piece in enumerate(pieces):
        if isinstance(piece, str):
            continue
        kind, _, name = piece.name.partition(".")
        if kind == "inputs" and name in inputs:
            pieces[index] = Mark(piece.name, inputs[name])
        elif kind == "inputs":
            hint = suggest(name, inputs, otherwise="declare it under `inputs`")
            raise ValueError(f"unknown input {shorten(name)}{hint}")
        elif not has_item:
            raise ValueError(
                f"${{{{ {piece.name} }}}} has no value here; it belongs in the prompt, criteria, "
                "paths, lock, checks, setup, tests or worker of a task with `for_each`"
            )
    return pieces


def join(pieces: Iterable[Piece], *, has_item: bool) -> str:
    """The finished text or, where an item is still to come, a template for it."""
    done, known = [], []
    for piece in pieces:
        if isinstance(piece, str):
            known.append(piece)
        elif piece.value is not None:
            known.append(piece.value)
        else:
            done += [quote("".join(known)), f"{OPEN} {piece.name} }}}}"]
            known = []
    rest = "".join(known)
    return "".join(done) + (quote(rest) if has_item else rest)


def quote(text: str) -> str:
    """A template that stands for exactly `text`."""
    return text.replace(OPEN, _QUOTED_OPEN)
