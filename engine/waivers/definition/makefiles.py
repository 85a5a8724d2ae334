"""Reads a Makefile, or a justfile, for the shell text that some targets run."""

import fnmatch
import re
from collections.abc import Iterator, Sequence

import attrs

_LONGEST_TEXT = 20_000
_DEEPEST_NESTING = 8
_INCLUDE = re.compile(r"(?:[-s]?include|import\??) +(.*)")
_VARIABLE = re.compile(r"(?:(?:export|override) +)?([\w.-]+) *([:?+!]*)= *(.*)")
_RULE = re.compile(r"@?([^\s:#][^:#]*)::?(?!=)([^;#]*)(?:;(.*))?")
_REFERENCE = re.compile(r"\$\(([^()]*)\)|\$\{([^{}]*)\}|\{\{ *(\w+) *\}\}")
_DEFINE = re.compile(r"(?ms)^define +([\w.-]+)[^\n]*\n(.*?)(?:^endef|\Z)")
_CONDITIONAL = re.compile(r"ifn?(?:eq|def)\b|else\b|endif\b")
_DOLLAR = "\1"  # one that is meant for the shell


@attrs.frozen
class _Rule:
    targets: list[str]
    needs: list[str]
    recipe: list[str]


@attrs.define
class Makefile:
    _variables: dict[str, str] = attrs.Factory(lambda: {"MAKE": "make", "CURDIR": "."})
    _rules: list[_Rule] = attrs.Factory(list)
    made: list[str] = attrs.Factory(list)  # the targets whose recipes were asked for

    def read(self, text: str) -> list[str]:
        """Take in one file, and return the names of those that it includes."""
        included = []
        recipe: list[str] | None = None
        text = re.sub(r"\\\r?\n", " ", text).replace("$$", _DOLLAR)
        for line in _DEFINE.sub(_as_assignment, text).splitlines():
            bare = line.strip()
            if not bare or bare.startswith("#") or _CONDITIONAL.match(bare):
                continue
            if recipe is not None and line[0] in " \t":
                recipe.append(bare)
                continue
            recipe = None
            if found := _INCLUDE.fullmatch(bare):
                included += [name.strip("'\"") for name in self._expanded(found[1]).split()]
            elif found := _VARIABLE.fullmatch(bare):
                earlier = self._variables.get(found[1], "") if found[2] == "+" else ""
                value = re.sub(r"""^(["'])([^"']*)\1$""", r"\2", found[3].partition(" #")[0])
                self._variables[found[1]] = f"{earlier} {value}".strip()
            elif found := _RULE.match(self._expanded(bare)):
                recipe = [found[3]] if found[3] else []
                self._rules.append(_Rule(found[1].split(), found[2].split(), recipe))
        return included

    def recipes(self, goals: Sequence[str]) -> Iterator[str]:
        """Yield the lines that the goals and their prerequisites run."""
        waiting = list(goals) or self._default_goal()
        seen = set(waiting)
        for goal in waiting:  # It grows as we go.
            for rule in self._rules:
                if not any(fnmatch.fnmatchcase(goal, t.replace("%", "*")) for t in rule.targets):
                    continue
                waiting += [need for need in rule.needs if need not in seen]
                seen.update(rule.needs)
                self.made += [goal] if rule.recipe else []
                yield from (self._for_the_shell(line, goal, rule) for line in rule.recipe)

    def has_pattern_for(self, name: str) -> bool:
        """Return whether a rule such as `results/%.ok` would make the file."""
        targets = (target for rule in self._rules if rule.recipe for target in rule.targets)
        patterns = (target for target in targets if "%" in target and target != "%")
        return any(fnmatch.fnmatchcase(name, each.replace("%", "*")) for each in patterns)

    def _default_goal(self) -> list[str]:
        if named := self._variables.get(".DEFAULT_GOAL"):
            return [named]
        targets = (target for rule in self._rules for target in rule.targets)
        return [target for target in targets if target[0] != "." and "%" not in target][:1]

    def _for_the_shell(self, line: str, goal: str, rule: _Rule) -> str:
        line = self._expanded(line).lstrip("@-+ ")
        automatic = {"$@": goal, "$<": "".join(rule.needs[:1]), "$^": " ".join(rule.needs)}
        for name, value in automatic.items():
            line = line.replace(name, value.replace("%", "*"))
        return line.replace(_DOLLAR, "$")

    def _expanded(self, text: str) -> str:
        for _ in range(_DEEPEST_NESTING):
            text = _REFERENCE.sub(self._value, text[:_LONGEST_TEXT])
        return text

    def _value(self, reference: re.Match[str]) -> str:
        name, _, arguments = (reference[1] or reference[2] or reference[3] or "").partition(" ")
        if name == "shell":
            return f"`{arguments}`"
        if name == "foreach" and arguments.count(",") >= 2:
            return "for {} in {}; {}".format(*arguments.split(",", 2))
        if name == "call":
            return self._variables.get(arguments.partition(",")[0], "")[:_LONGEST_TEXT]
        if arguments:  # a function, whose last argument is what it works on
            return arguments.rpartition(",")[2]
        return self._variables.get(name, f"{_DOLLAR}{name}")[:_LONGEST_TEXT]


def _as_assignment(define: re.Match[str]) -> str:
    lines = (line.strip().lstrip("@-") for line in define[2].splitlines())
    return f"{define[1]} = {'; '.join(lines)}"
