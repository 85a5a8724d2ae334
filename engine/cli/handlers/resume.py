"""`engine resume`: goes on with an unfinished run."""

from argparse import Namespace
from functools import partial

from engine.app.opening import reopen_run
from engine.cli.foreground import run_and_report
from engine.journal.folder import RunFolder


def resume(arguments: Namespace) -> int:
    opener = partial(
        reopen_run,
        RunFolder.find(arguments.folder),
        repo=arguments.repo,
        limits=dict(arguments.limit),
        retry_failed=arguments.retry_failed,
        on=arguments.on,
        store=arguments.store,
        sandbox=arguments.sandbox,
        show_provider_errors=arguments.show_provider_errors,
        no_cache=arguments.no_cache,
    )
    return run_and_report(opener, arguments)
