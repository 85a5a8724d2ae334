"""`engine run`: runs a mission."""

from argparse import Namespace
from functools import partial

import attrs

from engine.app.opening import open_new_run
from engine.cli.foreground import options_from, run_and_report


def run(arguments: Namespace) -> int:
    options = attrs.evolve(
        options_from(arguments),
        branch=arguments.branch,
        dirty=arguments.dirty,
        on=arguments.on,
        store=arguments.store,
    )
    return run_and_report(partial(open_new_run, arguments.file, options), arguments)
