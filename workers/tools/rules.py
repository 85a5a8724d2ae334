"""A role's `tools.allow` and `tools.deny`: names, or patterns such as `run(git push*)`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import attrs

from workers.errors import SetupError
from workers.tools.results import ToolError

_RULE = re.compile(r"([\w*?-]+)(?:\((.+)\))?", re.DOTALL)
_HARMLESS_REDIRECTION = re.compile(r"\s\d?>\s?(&\d|/dev/null)(?=$|[\s;&|])")
_HIDES_A_COMMAND = re.compile(r"[`<>()]")
# What may stand before a command's own name.
_PREAMBLE = re.compile(
    r"(\w+=\S*|-\S*|\d\S*|!|if|then|elif|else|while|until|do|env|sudo|exec|eval|command|time"
    r"|timeout|nohup|nice|xargs|(ba|da|z)?sh) |\S*/"
)


@attrs.frozen
class Rule:
    text: str
    tool: str
    pattern: str | None

    @classmethod
    def parse(cls, text: str) -> Rule:
        if not (parts := _RULE.fullmatch(text.strip())):
            raise SetupError(
                f"`{text}` is neither a tool's name nor a pattern such as run(git push*)",
                key="tools",
            )
        return cls(text, parts[1], parts[2])

    def names(self, tool: str) -> bool:
        return fnmatchcase(tool, self.tool)

    def matches(self, value: str) -> bool:
        pattern = self.pattern
        return pattern is None or value == pattern or fnmatchcase(value, pattern)


class Rules:
    """A denial wins. With an `allow` list, whatever it does not cover is refused too."""

    def __init__(self, allow: Iterable[str] | None, deny: Iterable[str]) -> None:
        self._allow = None if allow is None else list(map(Rule.parse, allow))
        self._deny = list(map(Rule.parse, deny))

    def check_names(self, tools: Sequence[str], servers: Iterable[str]) -> None:
        """A misspelt denial would deny nothing, so every rule must name some tool."""
        prefixes = tuple(f"{server}__" for server in servers)
        allowed = [rule for rule in self._allow or () if rule.tool not in ("verdict", "plan")]
        for rule in (*allowed, *self._deny):
            if not rule.tool.startswith(prefixes) and not any(map(rule.names, [*tools, *prefixes])):
                known = ", ".join([*tools, *(f"{prefix}TOOL" for prefix in prefixes)])
                raise SetupError(f"`{rule.text}` names no tool; the tools are {known}", key="tools")

    def offers(self, tool: str) -> bool:
        barred = any(rule.names(tool) and rule.pattern is None for rule in self._deny)
        return not barred and (self._allow is None or any(r.names(tool) for r in self._allow))

    def has_patterns(self, tool: str) -> bool:
        return any(r.pattern and r.names(tool) for r in (*(self._allow or ()), *self._deny))

    def check(self, tool: str, values: Sequence[str]) -> None:
        """`values` are what the call acts on: its command, or its path in each spelling."""
        suspects = _spellings(values[0]) if tool == "run" else values
        for rule in self._deny:
            if rule.names(tool) and any(map(rule.matches, suspects)):
                raise ToolError(f"this call is denied by the rule {rule.text}; do without it")
        rules = [rule for rule in self._allow or () if rule.names(tool)]
        if self._allow is None or any(rule.pattern in (None, "*") for rule in rules):
            return
        if tool == "run" and not any(rule.pattern == values[0] for rule in rules):
            values = _plain_commands(values[0])
        if not values or not all(any(r.matches(value) for r in rules) for value in values):
            allowed = ", ".join(rule.text for rule in rules)
            raise ToolError(f"this call is not allowed; only these are: {allowed}")


def _spellings(line: str) -> list[str]:
    """Every command that a shell line visibly holds, with and without what precedes its name."""
    found = [line.strip()]
    for part in re.split(r"[;&|\n(){}`]", re.sub(r"\\\n|[\"'\\]", "", line)):
        found.append(command := " ".join(part.split()))
        while preamble := _PREAMBLE.match(command):
            found.append(command := command[preamble.end() :])
    return found


def _plain_commands(line: str) -> list[str]:
    """Its commands, or none if it has a substitution or a redirection. Quotes excuse nothing."""
    line = _HARMLESS_REDIRECTION.sub("", line)
    if _HIDES_A_COMMAND.search(line):
        return []
    return [part.strip() for part in re.split(r"[;&|\n]", line) if part.strip()]
