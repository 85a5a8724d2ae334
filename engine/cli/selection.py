"""Finds the run, and the part of it, that `[DIR] [TASK]` names."""

from argparse import Namespace

from engine.errors import Refusal
from engine.journal.codec import replay
from engine.journal.folder import RunFolder
from engine.journal.state import RunState
from engine.reports.selection import Selection


def find_selection(arguments: Namespace) -> tuple[RunFolder, RunState, Selection]:
    """Return the named run and tasks. A lone word that is no run may be a task of the latest."""
    try:
        folder = RunFolder.find(arguments.folder)
    except Refusal as no_run:
        if arguments.folder is None or arguments.task is not None:
            raise
        try:
            folder = RunFolder.find(None)
            state = replay(folder.events)
            return folder, state, Selection.of(state, str(arguments.folder), arguments.attempt)
        except Refusal as no_task:
            raise Refusal(f"{no_run} {no_task}") from None
    state = replay(folder.events)
    return folder, state, Selection.of(state, arguments.task, arguments.attempt)
