"""Writes the files that a run leaves for people and programs."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import trio

from engine.files import write_whole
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
from engine.workspace.store import Store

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
    patch = await store.diff(state.started.base, state.head, "--binary")
    write_whole(folder.path / "change.patch", _without_secrets(patch, mask))
    result = masked(result_of(state, live=False), mask)
    write_whole(folder.result, json.dumps(result, indent=2).encode() + b"\n")
    with _at_worst_a_warning("the diffs for report.html", mask):
        await DiffKeeper(folder, state, store, mask).catch_up()
    with _at_worst_a_warning("the reports", mask):
        await trio.to_thread.run_sync(_write_the_rest, folder, mask)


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


def _without_secrets(patch: bytes, mask: Mask) -> bytes:
    """Mask a patch if a line of the base holds a secret. The gate vouches for the added lines."""
    text = without_hunk_titles(patch.decode(errors="surrogateescape"))
    of_base = "\n".join(line[1:] for line in text.split("\n") if line.startswith((" ", "-")))
    if mask(of_base) != of_base:
        text = _NOT_EXACT + mask(text)
    return text.encode(errors="surrogateescape")


@contextmanager
def _at_worst_a_warning(what: str, mask: Mask) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        why = inert(one_line(mask(str(error) or repr(error)), 400))
        with suppress(OSError, ValueError):
            print(f"engine: warning: could not write {what}: {why}", file=sys.stderr)
