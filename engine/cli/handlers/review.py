"""`engine review`: runs the gate alone, on a change that exists."""

from argparse import Namespace
from functools import partial

from engine.app.launch import start_run
from engine.cli.foreground import options_from, run_and_report


def review(arguments: Namespace) -> int:
    return run_and_report(
        partial(start_run, arguments.file, options_from(arguments, review=True)), arguments
    )
