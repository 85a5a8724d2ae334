"""Commands that read a run, live or ended."""

import json
import sys
from argparse import Namespace

from engine.cli.output import emit
from engine.reports.closing import describe_run
from engine.reports.result import result_of
from engine.run.codec import replay
from engine.run.folder import RunFolder


def status(arguments: Namespace) -> int:
    folder = RunFolder.find(arguments.folder)
    live, state = folder.is_live(), replay(folder.events)
    if arguments.json:
        died = {} if live or state.ended else {"status": "interrupted"}
        emit(json.dumps(result_of(state) | died, indent=2), sys.stdout)
    else:
        emit(describe_run(state, folder, live=live), sys.stdout)
    return 0
