"""`engine verdicts`: prints one JSON verdict a line."""

from argparse import Namespace

from engine.cli import output
from engine.cli.selection import find_selection
from engine.journal.codec import read_records
from engine.reports.result import verdicts_of


def verdicts(arguments: Namespace) -> int:
    folder, _, selection = find_selection(arguments)
    for verdict in verdicts_of(read_records(folder.events)):
        if selection.holds(verdict["task"], verdict["attempt"]):
            output.show_json(verdict)
    return 0
