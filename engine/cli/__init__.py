"""The `engine` command."""

import gc
import importlib
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence

from engine.cli.output import emit_bytes, open_closed_streams, show
from engine.cli.parser import parse_arguments
from engine.reports.styled import Styled

REFUSED, UNVERIFIED, BUG, INTERRUPTED = 2, 3, 70, 130


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None and sys.getfilesystemencoding() != "utf-8":
        # Missions and models write any character into commands and paths, which a locale such as
        # Latin-1 cannot encode. Python's UTF-8 mode can be turned on only as it starts.
        os.execv(
            sys.executable, [sys.executable, "-X", "utf8", "-P", "-m", "engine", *sys.argv[1:]]
        )
    open_closed_streams()
    try:
        arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
        code = _import_handler(arguments.handler)(arguments)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        return _explain(error)
    finally:
        emit_bytes(b"", sys.stderr)  # what the live view left unwritten, if its terminal hung up
    return code


def _import_handler(name: str) -> Callable[[Namespace], int]:
    """Each command's module is imported only when it runs, which keeps the quick ones quick."""
    module, _, function = name.partition(":")
    gc.disable()  # Imports make many objects and no garbage.
    try:
        handler: Callable[[Namespace], int] = getattr(
            importlib.import_module(f"engine.cli.{module}"), function
        )
    finally:
        gc.freeze()
        gc.enable()
    return handler


def _explain(error: Exception) -> int:
    import traceback

    import attrs

    from engine.errors import MACHINE_FAULTS, Refusal, Trouble, notes_of
    from missions import MissionError

    if isinstance(error, MissionError):
        for fault in error.faults:
            first, *quoted = fault.message.rstrip().split("\n")  # such as a command's output
            show([str(attrs.evolve(fault, message=first)), *(f"  {q}" for q in quoted)], sys.stderr)
        show(notes_of(error), sys.stderr)
        return REFUSED
    if isinstance(error, (Refusal, *MACHINE_FAULTS)):
        show([[Styled("engine: ", "red"), str(error)], *notes_of(error)], sys.stderr)
        return UNVERIFIED if isinstance(error, Trouble) else REFUSED
    advice = "engine: this is a bug in the engine. A run can go on with `engine resume`."
    show(["".join(traceback.format_exception(error)), advice], sys.stderr)
    return BUG
