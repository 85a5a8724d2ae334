"""`engine status`: says how a run stands, live or ended."""

from argparse import Namespace

from engine.cli import output
from engine.journal.codec import read_records, replay
from engine.journal.folder import RunFolder
from engine.reports.final_summary import describe_run
from engine.reports.result import result_of
from engine.reports.waits import describe_waits


def status(arguments: Namespace) -> int:
    folder = RunFolder.find(arguments.folder)
    if arguments.watch and folder.is_live():
        from engine.cli.displays import choose_display
        from engine.reports.follow import watch

        watch(folder, choose_display())
    live, state = folder.is_live(), replay(folder.events)
    if arguments.json:
        output.show_json(result_of(state, live=live), indent=2)
    else:
        headline, *rest = describe_run(state, folder, live=live)
        waits = describe_waits(read_records(folder.events)) if live else []
        output.show([headline, *waits, *rest])
    return 0
