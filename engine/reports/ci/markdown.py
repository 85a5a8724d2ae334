"""Other people's text in Markdown that GitHub or GitLab will render, and act on."""

import html
import re

from engine.text import inert, one_line

_LONGEST_QUOTE = 3000
_JOINER = "\u2060"  # invisible, and yet it breaks a form that would be acted on
_MARKUP = re.compile(r"[\\`*_\[\]|~$]")
# Mentions, references and addresses are found after the escapes are gone.
_LINKED = re.compile(r"@(?=\S)|[#!](?=\d)|:(?=//)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)
# "Closes #1" in a pull request closes an issue. GitLab obeys it even inside code.
_CLOSING = re.compile(
    r"\b(?:clos|fix|resolv|implement)[a-z]*(?=:? +(?:issues? +)?(?:\S*#\d|\w+://|\w+-\d|\[))",
    re.IGNORECASE,
)


def unlinked(value: str) -> str:
    """For plain text in which a forge looks for mentions and references, such as a title."""
    return _LINKED.sub(rf"\g<0>{_JOINER}", _without_closing(value))


def text(value: str, limit: int = 600) -> str:
    """For the middle of a line, or a table's cell."""
    return _escaped(one_line(value, limit))


def _escaped(line: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", html.escape(unlinked(line), quote=False))


def code(value: str, limit: int = 120) -> str:
    line = _without_closing(one_line(value, limit))
    return f"`{line}`" if line and not re.search(r"[`|\\<#]", line) else text(value, limit)


def prose(value: str) -> str:
    """A sentence, with what is between backticks kept as code."""
    parts = enumerate(re.split(r"`([^`]+)`", one_line(value, 1000)))
    return "".join(code(part) if at % 2 else _escaped(part) for at, part in parts)


def block(value: str) -> str:
    """Each line has a margin, so none can end the fence or begin a command."""
    lines = _without_closing(inert(value)).split("\n")
    return "\n".join(["```text", *(f"│ {line}" for line in lines), "```"])


def quote(value: str) -> str:
    """For paragraphs. They keep their lines, and none can begin a heading, list or command."""
    whole = inert(value).strip()
    kept = whole if len(whole) <= _LONGEST_QUOTE else whole[: _LONGEST_QUOTE - 1] + "…"
    lines = (text(line, _LONGEST_QUOTE) for line in kept.split("\n"))
    return "\n".join(f"> {_as_paragraph(line)}  " if line else ">" for line in lines)


def _as_paragraph(line: str) -> str:
    return line if line[0].isalpha() else _JOINER + line


def _without_closing(value: str) -> str:
    return _CLOSING.sub(rf"\g<0>{_JOINER}", value)
