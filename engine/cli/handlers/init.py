"""`engine init`: writes a first mission file."""

import os
import shlex
import sys
from argparse import Namespace
from pathlib import Path

import trio

from engine.cli.commands import MISSION_FILE
from engine.cli.output import emit, show
from engine.errors import Refusal
from engine.onboarding.agents import find_offers
from engine.onboarding.draft import DEFAULT_GOAL, choose_roles, draft_mission
from engine.onboarding.project import find_suites
from engine.reports.final_summary import next_steps
from engine.reports.styled import Line, Styled, bold, dim, table
from engine.text import one_line
from engine.workspace.repository import Repository
from missions import parse_mission


def init(arguments: Namespace) -> int:
    file: Path = arguments.out
    if os.path.lexists(file) and not arguments.force:
        raise Refusal(f"{file} is there already. Name another with --out, or add --force.")
    goal = (arguments.goal or _ask_for_goal()).strip()
    repository = trio.run(Repository.holding, Path.cwd())
    top = repository.top if repository else Path.cwd()
    folder, suites = next(
        ((each, found) for each in (Path.cwd(), top) if (found := find_suites(each))), (top, [])
    )
    home, place = file.parent.resolve(), {}
    if not (home.is_relative_to(top) if repository else home == top):
        place["repo"] = os.path.relpath(top, home)
    if folder != top:
        place["workdir"] = folder.relative_to(top).as_posix()
    roles = choose_roles(find_offers(os.environ))
    text = draft_mission(goal or DEFAULT_GOAL, suites, roles, place).encode()
    parse_mission(text, file, inputs={})
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)  # a link there is replaced, not written through
    file.write_bytes(text)

    rows: list[tuple[str, Line]] = [("goal", [one_line(goal or DEFAULT_GOAL)])]
    rows += [("setup", [suite.setup]) for suite in suites if suite.setup]
    rows += [("check", [suite.test]) for suite in suites] or [("check", _missing("test command"))]
    for name, offer in roles.items():
        rows.append((name, [str(next(iter(offer.role.values()))), dim(f"  {offer.why}")]))
    if not roles:
        rows.append(("worker", _missing("agent CLI, key or local server")))
    named = "" if file == MISSION_FILE else f" {shlex.quote(str(file))}"
    steps = [
        (f"engine check{named}", "see what it would do and spend"),
        (f"engine run{named}{'' if roles else ' --model PROVIDER/MODEL'}", "run it"),
    ]
    show([["Wrote ", bold(str(file))], *table(rows), *next_steps(steps)])
    return 0


def _ask_for_goal() -> str:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return ""
    emit("What do you want done? (Enter for: make the checks pass)\n> ", sys.stdout, end="")
    return sys.stdin.readline()


def _missing(what: str) -> Line:
    return [Styled(f"found no {what}", "yellow"), ": see the file"]
