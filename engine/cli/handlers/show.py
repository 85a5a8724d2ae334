"""`engine show`: prints a run's transcript."""

from argparse import Namespace

from engine.cli import output
from engine.cli.selection import find_selection
from engine.errors import Refusal
from engine.journal.codec import read_records


def show(arguments: Namespace) -> int:
    from engine.reports.transcript import transcript

    folder, _, selection = find_selection(arguments)
    lines = transcript(read_records(folder.events), selection, arguments.role)
    if not lines:
        raise Refusal("Nothing in the run matches that. `engine show` alone prints all of it.")
    output.page(lines)
    return 0
