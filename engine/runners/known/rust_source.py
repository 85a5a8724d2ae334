"""Puts a Rust file's inline tests back: its `#[test]` fns, and `#[cfg(test)]` modules and data."""

import re
from collections.abc import Iterator

import attrs

_TOKEN = re.compile(
    r"""//[^\n]* | /\*
      | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes) | [bc]?"(?:\\.|[^"\\])*"
      | b?'(?:\\.[^'\n]*|[^'\\])' | (?:r\#)?\w+ | \S""",
    re.VERBOSE | re.DOTALL,
)
_COMMENT_EDGE = re.compile(r"/\*|\*/")
_TEST_ATTRIBUTE = re.compile(r"#\[(?:cfg\((?:all\()?test[,)]|(?:\w+::)*test[\](])")
_DECLARATION = re.compile(
    r"(?:pub (?:\( [^)]* \) )?)?(?:(?:async|const|unsafe) )*"
    r"((?:mod|fn|(?P<data>const|static(?: mut)?)) \S+)"
)


@attrs.frozen
class _Item:
    name: str  # Such as "mod tests".
    is_test: bool
    start: int
    end: int
    tokens: list[str]


def restore(base: str, new: str) -> str:
    """Raises ValueError for source whose brackets do not match."""
    if "test" not in base:
        return new
    old_items = list(_items(base))
    # A twin under `#[cfg(not(test))]` shows a stand-in, which is part of the program.
    twinned = {item.name for item in old_items if not item.is_test}
    wanted = [item for item in old_items if item.is_test and item.name not in twinned]
    if not wanted:
        return new
    new_items = list(_items(new))
    edits = []
    for name in dict.fromkeys(item.name for item in wanted):
        old = [item for item in wanted if item.name == name]
        found = [item for item in new_items if item.name == name]
        if [item.tokens for item in old] == [item.tokens for item in found]:
            continue
        text = "\n\n".join(base[item.start : item.end] for item in old)
        if found:
            edits += [(found[0].start, found[0].end, text)]
            edits += [(item.start, item.end, "") for item in found[1:]]
        else:
            edits += [(len(new), len(new), f"\n{text}\n")]
    for start, end, text in sorted(edits, reverse=True):
        new = new[:start] + text + new[end:]
    return new


def _items(source: str) -> Iterator[_Item]:
    """The top-level modules, functions and constants, each with the attributes before it."""
    tokens: list[str] = []
    depth = start = declared_at = 0
    for match in _tokens(source):
        token = match[0]
        if not tokens:
            start, declared_at = match.start(), 0
        tokens.append(token)
        if token in ("(", "[", "{"):
            depth += 1
        elif token in (")", "]", "}"):
            depth -= 1
        if depth < 0:
            break
        if depth == 0 and token == "]" and tokens[declared_at] == "#":
            declared_at = len(tokens)
            if tokens[:2] == ["#", "!"]:  # It belongs to the file.
                tokens = []
        elif depth == 0 and token in (";", "}"):
            declaration = _DECLARATION.match(" ".join(tokens[declared_at : declared_at + 12]))
            if declaration and declaration["data"] and token == "}":
                continue  # Its value has braces, and it ends at a semicolon.
            if declaration:
                is_test = _TEST_ATTRIBUTE.search("".join(tokens[:declared_at])) is not None
                yield _Item(declaration[1], is_test, start, match.end(), tokens)
            tokens = []
    if depth:
        raise ValueError("unbalanced brackets")


def _tokens(source: str) -> Iterator[re.Match[str]]:
    position = 0
    while match := _TOKEN.search(source, position):
        position = match.end()
        if match[0] == "/*":
            depth = 1  # Block comments nest.
            while depth and (edge := _COMMENT_EDGE.search(source, position)):
                depth += 1 if edge[0] == "/*" else -1
                position = edge.end()
        elif not match[0].startswith("//"):
            yield match
