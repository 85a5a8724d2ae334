"""`engine schema`: prints a JSON Schema."""

from argparse import Namespace

from engine.cli.output import show_json


def schema(arguments: Namespace) -> int:
    if arguments.of == "mission":
        from missions import mission_schema
        from workers import backend_names

        show_json(mission_schema(backends=backend_names()), indent=2)
    else:
        from engine.reports import schemas

        show_json(getattr(schemas, f"{arguments.of}_schema")(), indent=2)
    return 0
