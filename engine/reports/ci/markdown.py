"""Other people's text in Markdown that GitHub or GitLab will render, and act on."""

import html
import re

from engine.text import inert, one_line

_MARKUP = re.compile(r"[\\`*_\[\]|~$]")
# Mentions, references and addresses are found after the escapes are gone, and "Closes #1" in a
# pull request closes an issue. An invisible word joiner inside each keeps it text.
_LINKED = re.compile(r"@(?=\S)|[#!](?=\d)|:(?=//)|\bwww(?=\.)|\bGH(?=-\d)", re.IGNORECASE)


def text(value: str, limit: int = 600) -> str:
    """For the middle of a line, or a table's cell."""
    return _escaped(one_line(value, limit))


def _escaped(line: str) -> str:
    unlinked = _LINKED.sub("\\g<0>\u2060", line)
    return _MARKUP.sub(r"\\\g<0>", html.escape(unlinked, quote=False))


def code(value: str, limit: int = 120) -> str:
    line = one_line(value, limit)
    return f"`{line}`" if line and not re.search(r"[`|\\<#]", line) else text(value, limit)


def prose(value: str) -> str:
    """A sentence, with what is between backticks kept as code."""
    parts = enumerate(re.split(r"`([^`]+)`", one_line(value, 1000)))
    return "".join(code(part) if at % 2 else _escaped(part) for at, part in parts)


def block(value: str) -> str:
    """Each line has a margin, so none can end the fence or begin a command."""
    return "\n".join(["```text", *(f"│ {line}" for line in inert(value).split("\n")), "```"])
