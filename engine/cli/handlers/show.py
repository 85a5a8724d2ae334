"""`engine show`: prints a run's transcript, or its waivers."""

from argparse import Namespace

from engine.cli import output
from engine.cli.selection import find_selection
from engine.errors import Refusal
from engine.journal.codec import read_records


def show(arguments: Namespace) -> int:
    from engine.reports.transcript import transcript
    from engine.reports.waiver_lines import in_full

    folder, state, selection = find_selection(arguments)
    if arguments.waivers:
        output.page(in_full(state, selection))
        return 0
    lines = transcript(read_records(folder.events), selection, arguments.role)
    if not lines:
        raise Refusal("Nothing in the run matches that. `engine show` alone prints all of it.")
    output.page(lines)
    return 0
