"""`engine check`: a dry run, which calls no model."""

from argparse import Namespace
from functools import partial

import trio

from engine.app.dry_run import dry_run
from engine.cli.dry_run_report import describe_dry_run
from engine.cli.output import show
from engine.preflight.prepare import Options
from engine.reports.styled import Styled


def check(arguments: Namespace) -> int:
    options = Options(
        inputs=dict(arguments.input),
        base=arguments.base,
        dirty=arguments.dirty,
        sandbox=arguments.sandbox,
        models=arguments.model,
    )
    file = arguments.file
    found = trio.run(partial(dry_run, file, options, with_setup=arguments.setup))
    roles = found.prepared.roles
    use = "to run" if roles.worker or any(task.worker for task in found.tasks) else "for a review"
    show([*describe_dry_run(found), [Styled(f"{file} is ready {use}.", "green")]])
    return 0
