"""What a run tells GitHub Actions unasked: annotations, and the step summary."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from engine.reports.ci.summary import summary_markdown
from engine.reports.findings import standing_findings
from engine.reports.history import History
from engine.reports.waivers import heading_of, standing_waivers
from engine.text import inert

_LEVELS = {"blocker": "error", "major": "warning", "minor": "notice"}
_MOST_OF_A_LEVEL = 10  # GitHub drops the rest of a step's
_IN_MESSAGES = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTIES = _IN_MESSAGES | str.maketrans({":": "%3A", ",": "%2C"})


def append_step_summary(history: History) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(f"\n{summary_markdown(history)}\n")


def annotate(history: History) -> None:
    """The runner reads both streams, and standard output may be kept for `--json`."""
    if os.environ.get("GITHUB_ACTIONS") == "true":
        sys.stderr.write("".join(f"{line}\n" for line in annotations(history)))
        sys.stderr.flush()


def annotations(history: History) -> Iterator[str]:
    (status, reason), shown = history.standing, Counter[str]()
    if status != "passed":
        shown["error"] += 1
        yield _command("error", reason or status, title=f"engine: {status}")
    elif reason:
        shown["warning"] += 1
        yield _command("warning", reason, title=f"engine: {status}")
    if waivers := standing_waivers(history.state):
        shown["notice"] += 1
        accounts = "\n".join(each.account for each in waivers[:_MOST_OF_A_LEVEL])
        yield _command("notice", accounts, title=heading_of(waivers))
    for judged in standing_findings(history.state):
        finding, level = judged.finding, _LEVELS[judged.finding.severity]
        shown[level] += 1
        if shown[level] <= _MOST_OF_A_LEVEL:
            title = f"{judged.verdict.judge}: {finding.severity}"
            message = f"{finding.message}\n{judged.repro_account}".removesuffix("\n")
            yield _command(level, message, file=finding.file, line=finding.line, title=title)


def _command(level: str, message: str, **properties: str | int | None) -> str:
    pairs = ",".join(
        f"{name}={inert(str(value)).translate(_IN_PROPERTIES)}"
        for name, value in properties.items()
        if value
    )
    return f"::{level} {pairs}::{inert(message[:4000]).translate(_IN_MESSAGES)}"
