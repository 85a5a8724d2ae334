"""`check`."""

import sys
from argparse import Namespace

import trio

from engine.cli.output import emit
from engine.preflight.dry_run import dry_run
from engine.preflight.prepare import Options
from engine.text import listing, one_line


def check(arguments: Namespace) -> int:
    options = Options(
        inputs=dict(arguments.input),
        base=arguments.base,
        dirty=arguments.dirty,
        sandbox=arguments.sandbox,
        models=arguments.model,
    )
    found = trio.run(dry_run, arguments.file, options)
    prepared = found.prepared
    rows = [
        ("base", f"{prepared.base.commit[:8]} of {prepared.source.origin.top}"),
        ("sandbox", prepared.workspace.confinement.sandbox.kind),
        *((part.name, f"{part.agent.backend} {part.model or ''}") for part in prepared.cast.parts),
        *(("check", check.name) for check in prepared.mission.checks),
        ("tasks", listing([task.id for task in found.tasks], 20) or "the planner writes them"),
        *(("warning", text) for text in found.warnings),
    ]
    emit(f"{one_line(str(arguments.file))} is ready to run.", sys.stdout)
    for name, value in rows:
        emit(f"  {one_line(name):<10} {one_line(value, 1000)}", sys.stdout)
    return 0
