"""The page as one file. A run reaches it only as JSON, which its script draws as text nodes."""

import base64
import functools
import hashlib
import html
import json
from pathlib import Path

from engine.reports.history import History
from engine.reports.pages.diffs import SavedDiffs
from engine.reports.pages.gates import PageJson
from engine.reports.pages.highlights import Highlighter
from engine.reports.pages.model import page_model, tidied
from engine.text import one_line

ASSETS = Path(__file__).parent / "assets"
_STYLES = ("page", "files")
_SCRIPTS = (
    *("dom", "words", "parts", "remarks", "diff", "files", "waivers", "attempt", "steer"),
    *("tasks", "plan", "graph", "timeline", "spend", "concerns", "summary", "main"),
)


def report_html(history: History) -> str:
    saved, highlighter = dict(SavedDiffs(history.folder).read_new()), Highlighter()
    # The latest are the most likely to be read, so they get the highlighter's room first.
    diffs = {key: highlighter.highlighted(saved[key]) for key in reversed(saved)}
    return document(tidied(page_model(history)), diffs)


def document(model: PageJson, diffs: PageJson | None) -> str:
    """Without `diffs` it is the live page, which asks its server for them."""
    style, script = _assets()
    data = json.dumps({"model": model, "diffs": diffs}, separators=(",", ":"))
    data = data.replace("<", "\\u003c")  # so that nothing in it can end its element
    title = html.escape(f"{model['title']} · {one_line(model['heading'], 80)}")
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy(live=diffs is None)}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{style}</style>
<body>
<noscript><main><h1>{title}</h1><p>{html.escape(model["reason"])}</p>
<p>The rest of this page needs JavaScript. The gist is in summary.md.</p></main></noscript>
<script type="application/json" id="data">{data}</script>
<script>{script}</script>
</body>
</html>
"""


def policy(*, live: bool) -> str:
    style, script = map(source_hash, _assets())
    return (
        f"default-src 'none'; style-src {style}; script-src {script}; "
        "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    ) + ("; connect-src 'self'" if live else "")


def source_hash(text: str) -> str:
    """How a policy names an inline style or script."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


@functools.cache
def _assets() -> tuple[str, str]:
    scripts = ((ASSETS / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    styles = ((ASSETS / f"{name}.css").read_text("utf-8") for name in _STYLES)
    return "\n".join(styles), "\n".join(['"use strict";', *scripts])
