"""`engine diff`: shows a run's change."""

import os
import stat
import sys
from argparse import Namespace

import trio

from engine.cli.output import emit_bytes, is_terminal, page, show
from engine.cli.selection import find_selection
from engine.reports.changes import open_changes
from engine.reports.selection import Selection
from engine.reports.styled import Line, Style, Styled
from engine.reports.work import work_of
from engine.text import inert

_STYLES: dict[tuple[str, ...], Style] = {
    ("diff ", "--- a/", "+++ b/", "--- /dev/null", "+++ /dev/null"): "bold",
    ("+",): "green",
    ("-",): "red",
    ("@@",): "cyan",
    ("#",): "yellow",
}


def diff(arguments: Namespace) -> int:
    folder, state, selection = find_selection(arguments)
    works = work_of(state, selection)
    # Git skips the titles, which are left out only where they would say nothing new.
    run_passed = state.ended is not None and state.ended.status == "passed"
    is_whole_run = len(works) <= 1 and selection == Selection()
    titled = not (run_passed and is_whole_run)
    options = [] if is_terminal(sys.stdout) and not arguments.raw else ["--binary"]

    async def read() -> bytes:
        parts = []
        async with open_changes(folder, state, arguments.repo) as changes:
            for work in works:
                patch = await changes.exact_patch(work.old, work.new, *options)
                if arguments.stat and patch:
                    patch = await changes.store.git.run("apply", "--stat", stdin=patch)
                parts.append(f"# {work.title}\n".encode() + patch if titled else patch)
        return b"".join(parts)

    patch = trio.run(read) if works else b""
    if not patch:
        show(["There is no change to show."], sys.stderr)
    elif arguments.raw or stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
        emit_bytes(patch, sys.stdout)
    elif is_terminal(sys.stdout):
        page(map(_coloured, patch.decode(errors="replace").removesuffix("\n").split("\n")))
    else:
        _pipe(patch)
    return 0


def _coloured(line: str) -> Line:
    text = line.removesuffix("\r")
    styled = (Styled(text, style) for starts, style in _STYLES.items() if text.startswith(starts))
    return [next(styled, text)]


def _pipe(patch: bytes) -> None:
    """A pipe may lead to `git apply` or to a CI log. The bytes are exact unless that is unsafe."""
    text = patch.decode(errors="replace")
    if inert(text) == text.replace("\r\n", "\n"):
        emit_bytes(patch, sys.stdout)
        return
    show([text.removesuffix("\n")])
    note = "Control codes or CI commands in this diff were defused. For the exact patch, add --raw."
    show([note], sys.stderr)
