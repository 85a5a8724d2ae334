"""The project's Markdown pages, read as GitHub reads them."""

import re
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "missions/examples/README.md",
    *sorted(DOCS.glob("*.md")),
]


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def code_blocks(page, language):
    fences = (token for token in _tokens(page) if token.type == "fence")
    return [fence.content for fence in fences if fence.info == language]


def links(page):
    """Those that lead to a file of the project, pictures included."""
    inline = (child for token in _tokens(page) for child in token.children or ())
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    tokens, seen, found = _tokens(page), Counter(), set()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            name = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            found.add(f"{name}-{seen[name]}" if seen[name] else name)
            seen[name] += 1
    return found
