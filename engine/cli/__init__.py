"""The `engine` command."""

import importlib
import sys
from collections.abc import Sequence

from engine.cli.output import emit
from engine.cli.parser import build_parser

REFUSED, UNVERIFIED, BUG, INTERRUPTED = 2, 3, 70, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    try:
        # Each command's module is imported only when it runs, which keeps the quick ones quick.
        module, _, function = arguments.handler.partition(":")
        code: int = getattr(importlib.import_module(f"engine.cli.{module}"), function)(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        return _explain(error)
    return code


def _explain(error: Exception) -> int:
    import traceback

    from engine.errors import MACHINE_FAULTS, Refusal, Trouble
    from engine.text import printable
    from missions import MissionError

    if isinstance(error, (MissionError, Refusal, *MACHINE_FAULTS)):
        prefix = "" if isinstance(error, MissionError) else "engine: "
        emit(printable(f"{prefix}{error}"), sys.stderr)
        return UNVERIFIED if isinstance(error, Trouble) else REFUSED
    emit(printable("".join(traceback.format_exception(error))), sys.stderr)
    emit("engine: this is a bug in the engine. A run can go on with `engine resume`.", sys.stderr)
    return BUG
