"""Runs a mission in this terminal, for `run`, `review` and `resume`."""

import sys
from argparse import Namespace

from engine.app.supervise import RunOpener, run_blocking
from engine.cli.displays import choose_display
from engine.cli.output import at_worst_a_warning, show
from engine.journal.codec import replay
from engine.preflight.prepare import Options
from engine.reports.final_summary import describe_run
from engine.run.stop import Stop


def options_from(arguments: Namespace, *, review: bool = False) -> Options:
    return Options(
        out=arguments.out,
        inputs=dict(arguments.input),
        base=arguments.base,
        sandbox=arguments.sandbox,
        models=arguments.model,
        show_provider_errors=arguments.show_provider_errors,
        review=review,
    )


def run_and_report(opener: RunOpener, arguments: Namespace) -> int:
    stop = Stop()
    folder = run_blocking(
        opener, choose_display(as_json=arguments.json, plain=arguments.plain), stop
    )
    if folder is None:
        return stop.exit_code or 130
    state = replay(folder.events)  # as it was written down, with its secrets masked
    with at_worst_a_warning():
        show([[], *describe_run(state, folder)], sys.stderr if arguments.json else sys.stdout)
    assert state.ended is not None
    return state.ended.exit_code
