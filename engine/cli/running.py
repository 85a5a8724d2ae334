"""`run`, `review` and `resume`."""

import sys
from argparse import Namespace
from functools import partial

import attrs

from engine.app.driver import Launch, drive
from engine.app.launch import resume_run, start_run
from engine.cli.displays import choose_display
from engine.cli.output import at_worst_a_warning, show
from engine.journal.codec import replay
from engine.journal.folder import RunFolder
from engine.preflight.prepare import Options
from engine.reports.final_summary import describe_run
from engine.run.stop import Stop


def run(arguments: Namespace) -> int:
    options = attrs.evolve(
        _options(arguments),
        branch=arguments.branch,
        dirty=arguments.dirty,
        on=arguments.on,
        store=arguments.store,
    )
    return _see_through(partial(start_run, arguments.file, options), arguments)


def review(arguments: Namespace) -> int:
    return _see_through(
        partial(start_run, arguments.file, _options(arguments, review=True)), arguments
    )


def resume(arguments: Namespace) -> int:
    launch = partial(
        resume_run,
        RunFolder.find(arguments.folder),
        repo=arguments.repo,
        limits=dict(arguments.limit),
        retry_failed=arguments.retry_failed,
        on=arguments.on,
        store=arguments.store,
        sandbox=arguments.sandbox,
        show_provider_errors=arguments.show_provider_errors,
    )
    return _see_through(launch, arguments)


def _options(arguments: Namespace, *, review: bool = False) -> Options:
    return Options(
        out=arguments.out,
        inputs=dict(arguments.input),
        base=arguments.base,
        sandbox=arguments.sandbox,
        models=arguments.model,
        show_provider_errors=arguments.show_provider_errors,
        review=review,
    )


def _see_through(launch: Launch, arguments: Namespace) -> int:
    stop = Stop()
    folder = drive(launch, choose_display(as_json=arguments.json, plain=arguments.plain), stop)
    if folder is None:
        return stop.exit_code or 130
    state = replay(folder.events)  # as it was written down, with its secrets masked
    with at_worst_a_warning():
        show([[], *describe_run(state, folder)], sys.stderr if arguments.json else sys.stdout)
    assert state.ended is not None
    return state.ended.exit_code
