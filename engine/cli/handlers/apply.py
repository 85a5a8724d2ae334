"""`engine apply`: brings a run's change into the working tree."""

import shlex
import sys
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

import trio

from engine.cli.output import at_worst_a_warning, show
from engine.errors import Refusal
from engine.journal.codec import replay
from engine.journal.folder import RunFolder
from engine.journal.state import RunState
from engine.preflight.source import clone_here
from engine.reports.changes import Changes, open_changes
from engine.reports.final_summary import name_of, shown
from engine.reports.selection import Selection
from engine.reports.styled import Styled
from engine.reports.work import Work, work_of
from engine.text import counted, listing, one_line
from engine.upkeep.apply import applied_mark, apply_change, is_applied
from engine.upkeep.transaction import Transaction

_MOST_FILES = 20


def apply(arguments: Namespace) -> int:
    folder = RunFolder.find(arguments.folder)
    live, state = folder.is_live(), replay(folder.events)
    status, _ = state.standing(live=live)
    work = _to_apply(state, name_of(folder), status, arguments.failed)

    async def bring() -> tuple[Path, list[str]]:
        async with open_changes(folder, state, arguments.repo or await clone_here(state)) as found:
            if found.is_withheld(work.new):
                raise Refusal("That work holds a secret, so only its masked diff was kept.")
            await found.fetch(work.old, work.new)
            old = await _start_of(work, state, found)
            made = await apply_change(found.store, found.origin, old, work.new)
            return found.origin.top, [f"{_letter(c.old, c.new)} {c.path}" for c in made]

    top, marks = trio.run(bring)
    if leftovers := Transaction(top).leftovers():
        _warn(f"old files could not be removed: {listing([shown(path) for path in leftovers])}")
    with at_worst_a_warning():
        _list_changes(top, marks)
    if arguments.failed:
        _warn(f"this work did not pass: {work.title}")
        return 0
    if status != "passed":
        _warn(f"the run did not pass (status: {status}). This is only the work that {work.title}")
    with suppress(OSError):  # the folder may be a read-only copy
        applied_mark(folder).write_text(work.new)
    return 0


async def _start_of(work: Work, state: RunState, found: Changes) -> str:
    """A revision goes on from its parent's files, if the user has applied those."""
    parent = state.started.parent
    is_delivery = (work.old, work.new) == (state.started.base, state.head)
    if parent is None or parent.merged_ref or not is_delivery:
        return work.old
    has_parents = await is_applied(found.store, found.origin, work.old, parent.commit)
    return parent.commit if has_parents else work.old


def _letter(old: object, new: object) -> str:
    """Return git's letter for a file that was added, deleted or modified."""
    if not old:
        return "A"
    return "M" if new else "D"


def _list_changes(top: Path, marks: list[str]) -> None:
    if marks:
        show([f"Changed {counted(len(marks), 'file')} in {_place(top)}:"])
        show(f"  {one_line(mark)}" for mark in marks[:_MOST_FILES])
        if len(marks) > _MOST_FILES:
            show([f"  and {len(marks) - _MOST_FILES} more"])
    else:
        show([f"The change is in {_place(top)} already."])


def _to_apply(state: RunState, run: str, status: str, failed: str | None) -> Work:
    if state.started.launch.review:
        raise Refusal("A review judges a change and makes none, so there is nothing to apply.")
    if failed is None and state.delivered:
        return work_of(state, Selection())[0]
    saved = [task.id for task in state.tasks.values() if task.commit and not task.merged]
    if failed is not None:
        if failed not in saved:
            names = listing(saved) or "there is none"
            raise Refusal(f"--failed takes a task with work that did not pass: {names}.")
        return work_of(state, Selection(frozenset([failed])))[0]
    advice = (
        f" To take work all the same: engine apply {run} --failed {shlex.quote(saved[0])}"
        if saved
        else ""
    )
    raise Refusal(f"The run did not pass (status: {status}), and nor did any task.{advice}")


def _place(top: Path) -> str:
    return "this folder" if top == Path.cwd() else shown(top)


def _warn(text: str) -> None:
    show([[Styled("warning", "yellow"), f": {text}"]], sys.stderr)
