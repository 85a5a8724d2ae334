"""Shaping text that came from users, repositories and models."""

import re
from collections.abc import Callable, Sequence

Mask = Callable[[str], str]  # puts a placeholder in the place of each secret

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
# CI runners obey `::name ...::` at the start of a line, and `##[name]` or `##vso[...]` anywhere.
_LINE_COMMAND = re.compile(r"^([^\S\n]*:)(?=:[\w-]+(?:::|[^\S\n].*::))", re.MULTILINE)
_HASH_COMMAND = re.compile(r"##(?=\w*\[)")
_HEADING_OR_BULLET = re.compile(r"\A(?:#+|[-*]|\d+\.) +")
# A line that begins with a small letter goes on with the sentence of the line before.
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<! vs\.)\s|(?<=。)|\n(?![ \t]*[a-z])"
)
_LONGEST_TITLE = 72


def printable(text: str) -> str:
    """The text with nothing left that a terminal would obey or an XML parser refuse."""
    return _UNPRINTABLE.sub("\ufffd", _ESCAPES.sub("", text).replace("\r\n", "\n"))


def as_last_drawn(output: str) -> str:
    """A program's output, without what it wrote over after a carriage return."""
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in output.split("\n"))


def inert(text: str) -> str:
    """Printable, and with a space put into whatever a CI runner would take for a command."""
    return _HASH_COMMAND.sub("## ", _LINE_COMMAND.sub(r"\1 ", printable(text)))


def inert_json(text: str) -> str:
    """The same value, from ASCII JSON. Only a string can hold `#`, so it may be escaped."""
    return _HASH_COMMAND.sub(r"#\\u0023", text)


def one_line(text: str, limit: int = 200) -> str:
    """The text on one line, cut to fit. Mask it first."""
    line = " ".join(printable(text[: limit * 8]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def title_of_prompt(prompt: str) -> str:
    """The first sentence, cut at a word to fit a commit's subject. Mask the prompt first."""
    text = _HEADING_OR_BULLET.sub("", printable(prompt).strip())
    sentence = one_line(_SENTENCE_END.split(text, maxsplit=1)[0])
    if len(sentence) <= _LONGEST_TITLE:
        return sentence
    whole_words = sentence[:_LONGEST_TITLE].rpartition(" ")[0].rstrip(",;:")
    return f"{whole_words or sentence[: _LONGEST_TITLE - 1]}…"


def tail(text: str, limit: int) -> str:
    """The last whole lines that fit. Mask the text first."""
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


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return (
        f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"
    )


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def rounded(number: int) -> str:
    """A count in a few characters: 950, 12.3k, 2M."""
    for unit, size in (("M", 10**6), ("k", 10**3)):
        if number >= size:
            return f"{number / size:.1f}".removesuffix(".0") + unit
    return str(number)
