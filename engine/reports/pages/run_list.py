"""The page that lists a project's runs. It has no script, and every text in it is escaped."""

import functools
import time
from collections.abc import Callable, Sequence
from html import escape

from engine.reports.kept_runs import DAMAGED, KeptRun
from engine.reports.pages.document import ASSETS, source_hash
from engine.reports.totals import cost_text, describe_totals, totals_of
from engine.text import duration, one_line

_TONES = {"passed": "good", "failed": "bad", "running": "busy", "paused": "wait", DAMAGED: "idle"}


def run_list(runs: Sequence[KeptRun], address_of: Callable[[KeptRun], str]) -> str:
    rows = "\n".join(_row(run, address_of(run)) for run in runs)
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<link rel="icon" href="data:,">
<title>All runs</title>
<style>{_style()}</style>
<body>
<main class="stack">
<header><h1>All runs</h1><p class="quiet">{escape(describe_totals(totals_of(runs)))}</p></header>
<ol class="card runs">
{rows}
</ol>
</main>
</body>
</html>
"""


def list_policy() -> str:
    return (
        f"default-src 'none'; style-src {source_hash(_style())}; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    )


def _row(run: KeptRun, address: str) -> str:
    subject = f"<bdi>{_text(run.subject)}</bdi>"
    began = time.strftime("%Y-%m-%d %H:%M", time.localtime(run.began))
    facts = " · ".join(map(_text, filter(None, (began, run.run, run.branch))))
    heading = subject if run.status == DAMAGED else f'<a href="{escape(address)}">{subject}</a>'
    why = "" if run.status == DAMAGED else run.reason
    spent = "" if run.status == DAMAGED else cost_text(run.cost_usd)
    return f"""<li>
<span class="pill {_TONES.get(run.status, "warn")}">{_text(run.status)}</span>
<div class="about"><b>{heading}</b>
<p class="clip">{_text(why)}</p><p class="quiet">{facts}</p></div>
<div class="used">{spent}<p class="quiet">{duration(run.seconds) if run.seconds else ""}</p></div>
</li>"""


def _text(text: str) -> str:
    return escape(one_line(text, 300))


@functools.cache
def _style() -> str:
    return "\n".join((ASSETS / f"{name}.css").read_text("utf-8") for name in ("page", "runs"))
