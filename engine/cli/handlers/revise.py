"""`engine revise`: a new run that goes on from another."""

from argparse import Namespace
from functools import partial

from engine.app.revising import open_revision
from engine.cli.foreground import run_and_report
from engine.journal.folder import RunFolder
from engine.preflight.prepare import Options
from engine.revision.request import Request


def revise(arguments: Namespace) -> int:
    folder = RunFolder.find(arguments.folder)
    request = Request(
        text=arguments.text, merge=arguments.merge, mission=arguments.mission, repo=arguments.repo
    )
    options = Options(
        out=arguments.out,
        models=arguments.model,
        sandbox=arguments.sandbox,
        no_cache=arguments.no_cache,
        on=arguments.on,
        store=arguments.store,
        show_provider_errors=arguments.show_provider_errors,
    )
    return run_and_report(partial(open_revision, folder, request, options), arguments)
