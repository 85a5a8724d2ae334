"""`engine review`: runs the gate alone, on a change that exists."""

from argparse import Namespace
from functools import partial

from engine.app.opening import open_new_run
from engine.cli.foreground import options_from, run_and_report


def review(arguments: Namespace) -> int:
    return run_and_report(
        partial(open_new_run, arguments.file, options_from(arguments, review=True)), arguments
    )
