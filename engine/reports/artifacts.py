"""Writes the files that a run leaves for people and programs."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import trio

from engine.files import write_parts, write_whole
from engine.journal.codec import masked
from engine.journal.folder import RunFolder
from engine.journal.state import RunState
from engine.reports.ci.github import annotate, append_step_summary
from engine.reports.ci.junit import junit_xml
from engine.reports.ci.sarif import sarif_json
from engine.reports.ci.summary import summary_markdown
from engine.reports.ci.traces import send_trace
from engine.reports.history import History
from engine.reports.pages.diffs import DiffKeeper
from engine.reports.pages.document import report_html
from engine.reports.result import result_of
from engine.text import Mask, inert, one_line
from engine.workspace.archive import without_hunk_titles
from engine.workspace.store import PATCH, Store

PAGE = "report.html"
REPORTS: dict[str, Callable[[History], str]] = {
    "junit.xml": junit_xml,
    "summary.md": summary_markdown,
    "findings.sarif": sarif_json,
    PAGE: report_html,
}

_NOT_EXACT = "Secrets are masked in this patch, so it will not apply. Use `engine apply`.\n\n"


async def write_reports(folder: RunFolder, state: RunState, store: Store, mask: Mask) -> None:
    """Write every report of a run that has ended.

    Only the patch and the result may fail the command. The rest can be made again.
    """
    await write_patch(folder.path / "change.patch", store, state.started.base, state.head, mask)
    result = masked(result_of(state, live=False), mask)
    write_whole(folder.result, json.dumps(result, indent=2).encode() + b"\n")
    with _at_worst_a_warning("the diffs for report.html", mask):
        await DiffKeeper(folder, state, store, mask).catch_up()
    with _at_worst_a_warning("the reports", mask):
        await trio.to_thread.run_sync(_write_the_rest, folder, mask)


async def write_patch(path: Path, store: Store, old: str, new: str, mask: Mask) -> None:
    """Mask it if a line of the base holds a secret. The gate vouches for the added lines."""
    with store.scratch_file() as patch:
        await store.git.run(*PATCH, "--binary", old, new, "--", stdout=patch)
        of_base = "".join(line[1:] for line in _lines_of(patch) if line.startswith((" ", "-")))
        parts: Iterable[str] = _lines_of(patch)
        if mask(of_base) != of_base:
            parts = [_NOT_EXACT, mask("".join(parts))]
        write_parts(path, (part.encode(errors="surrogateescape") for part in parts))


def write_report(name: str, history: History) -> None:
    write_whole(history.folder.path / name, REPORTS[name](history).encode())


def _write_the_rest(folder: RunFolder, mask: Mask) -> None:
    for name in REPORTS:
        with suppress(OSError):  # better none than that of an earlier ending
            (folder.path / name).unlink()
    history = History(folder)
    for name in REPORTS:
        with _at_worst_a_warning(name, mask):
            write_report(name, history)
    if history.state.started.launch.form:
        return  # A calibration's reviews, many of wrong code, are no news for the CI job around it.
    for what, send in (
        ("the step summary", append_step_summary),
        ("the annotations", annotate),
        ("the trace", send_trace),
    ):
        with _at_worst_a_warning(what, mask):
            send(history)


def _lines_of(patch: Path) -> Iterator[str]:
    """One at a time, since a patch may have hundreds of megabytes."""
    with patch.open(encoding="utf-8", errors="surrogateescape", newline="\n") as lines:
        yield from (without_hunk_titles(line) if line[0] == "@" else line for line in lines)


@contextmanager
def _at_worst_a_warning(what: str, mask: Mask) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        why = inert(one_line(mask(str(error) or repr(error)), 400))
        with suppress(OSError, ValueError):
            print(f"engine: warning: could not write {what}: {why}", file=sys.stderr)
