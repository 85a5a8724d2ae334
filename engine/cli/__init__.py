"""The `engine` command."""

import importlib
import sys
from collections.abc import Sequence

from engine.cli.output import show
from engine.cli.parser import parse_arguments
from engine.reports.styled import Styled

REFUSED, UNVERIFIED, BUG, INTERRUPTED = 2, 3, 70, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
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
    from missions import MissionError

    if isinstance(error, (MissionError, Refusal, *MACHINE_FAULTS)):
        prefix = "" if isinstance(error, MissionError) else "engine: "
        show([[Styled(prefix, "red"), str(error)]], sys.stderr)
        return UNVERIFIED if isinstance(error, Trouble) else REFUSED
    advice = "engine: this is a bug in the engine. A run can go on with `engine resume`."
    show(["".join(traceback.format_exception(error)), advice], sys.stderr)
    return BUG
