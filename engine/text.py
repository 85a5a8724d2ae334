"""Shaping text that came from users, repositories and models."""

import re
from collections.abc import Sequence

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """The text with nothing left that a terminal would obey or an XML parser refuse."""
    return _UNPRINTABLE.sub("\ufffd", _ESCAPES.sub("", text).replace("\r\n", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(printable(text[: limit * 8]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def tail(text: str, limit: int) -> str:
    """The last whole lines that fit, so that no secret is cut past recognition."""
    if len(text) <= limit:
        return text
    kept = text[-limit:]
    return "[…]\n" + (kept.partition("\n")[2] or kept.partition(" ")[2] or kept)


def listing(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f}s".replace(".0s", "s")
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}m{rest:02}s" if rest else f"{minutes}m"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}h{minutes:02}m" if minutes else f"{hours}h"
