"""What is wrong with a file, and where."""

from collections.abc import Iterable

import attrs

KeyPath = tuple[str | int, ...]


@attrs.frozen
class Fault:
    """One finding. Lines and columns count from 1, and are 0 for data that no file held."""

    file: str
    line: int
    column: int
    message: str

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}" if self.line else self.file
        # A message quotes the file, whose control codes must not reach a terminal.
        return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in f"{place}: {self.message}")


class MissionError(Exception):
    """Every fault that was found, in file order."""

    def __init__(self, faults: Iterable[Fault]) -> None:
        self.faults = tuple(sorted(dict.fromkeys(faults), key=lambda f: (f.file, f.line, f.column)))
        super().__init__(self.faults)

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults))


def shorten(text: str) -> str:
    """`text`, quoted for a message."""
    return f"`{text}`" if len(text) <= 60 else f"`{text[:57]}...`"


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The known word that `word` is most likely a slip for."""
    import difflib

    return next(iter(difflib.get_close_matches(word[:100].lower(), list(known), n=1)), None)


def suggest(word: str, known: Iterable[str], *, otherwise: str = "") -> str:
    """The end of a message about an unknown word: the nearest known one, or else all of them."""
    choices = list(known)
    if close := nearest(word, choices):
        return f"; did you mean `{close}`?"
    if otherwise:
        return f"; {otherwise}"
    return f"; expected one of {', '.join(choices)}" if 0 < len(choices) <= 20 else ""
