"""The prompts. Each is a Jinja template in this folder."""

import functools
import re
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import jinja2


def render(name: str, **values: object) -> str:
    text = _templates().get_template(f"{name}.md").render(values)
    return text.encode(errors="replace").decode()


def _fenced(text: str) -> str:
    """Sets text apart, in a fence longer than any in it."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text.rstrip(chr(10))}\n{fence}"


@functools.cache
def _templates() -> "jinja2.Environment":
    import jinja2

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        auto_reload=False,
    )
    templates.filters["fenced"] = _fenced
    return templates
