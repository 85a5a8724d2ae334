"""Reads the command line, and gives help."""

import argparse
import sys
from collections.abc import Iterable, Sequence
from typing import NoReturn

from engine.cli.commands import COMMANDS, GROUPS, MISSION_FILE, Subcommand
from engine.cli.output import show
from engine.reports.styled import Line, Styled, bold

COMPLETE = "__complete"  # what the shells' scripts call
_FIRST_STEPS = ('init "Fix the date parser"', "run", "diff")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        _refuse(self.prog, message)


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    """Return the arguments, with the `handler` that takes them. Help or a fault exits."""
    match argv:
        case [] | ["-h" | "--help", *_] | ["help"]:
            show(_overview(), sys.stdout if argv else sys.stderr)
            sys.exit(0 if argv else 2)
        case ["-V" | "--version", *_]:
            return argparse.Namespace(handler="version:version")
        case ["help", name, *_]:
            argv = [name, "--help"]
    name, *rest = argv
    if name == COMPLETE:
        return argparse.Namespace(handler="handlers.completion:complete", words=rest)
    if name not in COMMANDS:
        is_file = name.endswith((".yaml", ".yml", ".json"))
        hint = f" Did you mean `engine run {name}`?" if is_file else _suggestion(name, COMMANDS)
        _refuse("engine", f"there is no command `{name}`.{hint}")
    parser = parser_for(COMMANDS[name])
    # Only this way may a flag stand between optional arguments, but it mistakes what follows `--`.
    parse = parser.parse_known_args if "--" in rest else parser.parse_known_intermixed_args
    arguments, extra = parse(rest)
    if extra:
        hint = _suggestion(extra[0].partition("=")[0], flags_of(parser))
        parser.error(f"it does not take `{extra[0]}`.{hint}")
    # A review reads its mission from a commit, so the file need not be here.
    needs_default_file = name != "review" and vars(arguments).get("file") == MISSION_FILE
    if needs_default_file and not MISSION_FILE.exists():
        parser.error(f"there is no {MISSION_FILE} here. Name a file, or write one: engine init")
    return arguments


def parser_for(command: Subcommand) -> argparse.ArgumentParser:
    parser = _Parser(
        prog=f"engine {command.name}",
        description=f"{command.summary}.",
        epilog="examples:\n" + "\n".join(f"  engine {line}" for line in command.examples),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    for add in command.flags:
        add(parser)
    parser.set_defaults(handler=command.handler)
    return parser


def flags_of(parser: argparse.ArgumentParser) -> dict[str, argparse.Action]:
    return {flag: action for action in parser._actions for flag in action.option_strings}


def _overview() -> list[Line | str]:
    lines: list[Line | str] = [
        "Runs coding agents, and exits 0 only for work that was checked and confirmed.",
        "",
        [bold("Usage:"), " engine COMMAND [ARGUMENTS]"],
    ]
    for title, commands in GROUPS.items():
        lines += ["", [bold(title)]]
        lines += [["  ", Styled(f"{each.name:<12}", "cyan"), each.summary] for each in commands]
    lines += ["", [bold("Examples")], *(f"  engine {step}" for step in _FIRST_STEPS), ""]
    return [*lines, "`engine COMMAND --help` says more, and `engine --version` names the release."]


def _suggestion(word: str, known: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word, list(known))
    close.sort(key=lambda each: sorted(each) != sorted(word))  # Swapped letters are the likeliest.
    return f" Did you mean `{close[0]}`?" if close else ""


def _refuse(program: str, message: str) -> NoReturn:
    show([[Styled(f"{program}: ", "red"), message], f"See `{program} --help`."], sys.stderr)
    sys.exit(2)
