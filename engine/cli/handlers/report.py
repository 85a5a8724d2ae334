"""`engine report`: writes a run's reports again."""

import sys
from argparse import Namespace

from engine.cli.output import emit
from engine.journal.folder import RunFolder
from engine.reports.artifacts import PAGE, REPORTS, write_report
from engine.reports.history import History
from engine.text import printable


def report(arguments: Namespace) -> int:
    history = History(RunFolder.find(arguments.folder))
    # What programs read is left to the engine, for as long as there is one.
    for name in [PAGE] if history.live else REPORTS:
        write_report(name, history)
    emit(printable(str(history.folder.path / PAGE)), sys.stdout)
    return 0
