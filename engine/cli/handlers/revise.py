"""`engine revise`: a new run that goes on from another."""

import os
import sys
from argparse import Namespace
from functools import partial

import trio

from engine.app.revising import open_revision
from engine.cli.foreground import run_and_report
from engine.cli.output import show
from engine.errors import Refusal
from engine.forges.feedback import add_feedback
from engine.journal.folder import RunFolder
from engine.preflight.prepare import Options
from engine.revision.request import Request
from engine.text import one_line


def revise(arguments: Namespace) -> int:
    try:
        folder = RunFolder.find(arguments.folder)
    except (Refusal, OSError):  # TEXT may be too long for a file's name
        if arguments.folder is None or arguments.text or os.path.lexists(arguments.folder):
            raise
        raise Refusal(
            f"Found no run `{one_line(str(arguments.folder))}`. If that is TEXT, name a run "
            "before it: see `engine runs`."
        ) from None
    request = Request(
        text=arguments.text, merge=arguments.merge, mission=arguments.mission, repo=arguments.repo
    )
    if arguments.pr:
        request, account = trio.run(add_feedback, folder, request)
        show(account, sys.stderr)
        nothing = Request(repo=request.repo, pull_request=request.pull_request)
        if request == nothing and not arguments.model:
            raise Refusal("The pull request asks for nothing. To ask for a change, give TEXT.")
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
