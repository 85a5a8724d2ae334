"""Puts back the tests that Vitest finds in a source file: its `if (import.meta.vitest)` blocks."""

import re
from collections.abc import Iterator

from engine.runners.runner import InlineTests

_MARKER = "import.meta.vitest"
_START = re.compile(rf"(?m)^if *\([^\n{{]{{0,99}}{re.escape(_MARKER)}[^\n{{]{{0,99}}\)\s*\{{")
_TOKEN = re.compile(
    r"""//[^\n]* | /\*.*?(?:\*/|\Z) | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | `(?:\\.|[^`\\])*`
      | (?<=[(,=])[ ]?/(?:\\.|[^/\\\n])+/ | [{}]""",
    re.VERBOSE | re.DOTALL,
)


def _restore(base: str, new: str) -> str:
    old = [base[block] for block in _blocks(base)]
    if not old:
        return new
    found = list(_blocks(new))
    if [new[block].split() for block in found] == [text.split() for text in old]:
        return new
    text = "\n\n".join(old)
    if not found:
        return f"{new}\n{text}\n"
    for block in reversed(found):
        new = new[: block.start] + (text if block == found[0] else "") + new[block.stop :]
    return new


def _blocks(source: str) -> Iterator[slice]:
    position = 0
    while start := _START.search(source, position):
        position = _end_of_block(source, start.end())
        yield slice(start.start(), position)


def _end_of_block(source: str, inside: int) -> int:
    depth = 1
    for token in _TOKEN.finditer(source, inside):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if depth == 0:
            return token.end()
    return len(source.rstrip())  # Such tests come last, and the runner will tell if it is broken.


INLINE_TESTS = InlineTests(
    suffix=(".js", ".jsx", ".mjs", ".ts", ".tsx", ".mts"),
    marker=_MARKER.encode(),
    hint=_MARKER.encode(),
    restore=_restore,
)
