"""Runs a mission in this terminal, for `run`, `review`, `resume` and `revise`."""

import sys
from argparse import Namespace
from functools import partial

from engine.app.opening import reopen_run
from engine.app.supervise import RunOpener, run_blocking
from engine.cli.answering import collect_answers
from engine.cli.displays import choose_display
from engine.cli.output import at_worst_a_warning, show
from engine.journal.codec import replay
from engine.preflight.prepare import Options
from engine.reports.final_summary import describe_run
from engine.run.stop import Stop

# The journal may not keep these, so a run that goes on after an answer is given them again.
_FLAGS_OF_ONE_ENGINE = ("sandbox", "on", "store", "show_provider_errors", "no_cache")


def options_from(arguments: Namespace, *, review: bool = False) -> Options:
    return Options(
        out=arguments.out,
        inputs=dict(arguments.input),
        base=arguments.base,
        sandbox=arguments.sandbox,
        models=arguments.model,
        show_provider_errors=arguments.show_provider_errors,
        no_cache=arguments.no_cache,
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
    if not arguments.json and collect_answers(state, folder):
        same = {key: value for key, value in vars(arguments).items() if key in _FLAGS_OF_ONE_ENGINE}
        return run_and_report(partial(reopen_run, folder, limits={}, **same), arguments)
    assert state.ended is not None
    return state.ended.exit_code
