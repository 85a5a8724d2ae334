"""`schema` and `--version`."""

from argparse import Namespace

import engine
from engine.cli.output import show, show_json


def schema(arguments: Namespace) -> int:
    if arguments.of == "mission":
        from missions import mission_schema
        from workers import backend_names

        show_json(mission_schema(backends=backend_names()), indent=2)
    else:
        from engine.reports import schemas

        show_json(getattr(schemas, f"{arguments.of}_schema")(), indent=2)
    return 0


def version(arguments: Namespace) -> int:
    show([f"engine {engine.__version__}"])
    return 0
