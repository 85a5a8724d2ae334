"""`engine init`: writes a first mission file."""

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import trio

from engine.app.dry_run import dry_run
from engine.checks.run import CheckRun
from engine.cli.commands import MISSION_FILE
from engine.cli.output import emit, show
from engine.errors import Refusal
from engine.onboarding.agents import Offer, find_offers
from engine.onboarding.draft import DEFAULT_GOAL, choose_roles, draft_mission
from engine.onboarding.project import Findings, examine_project
from engine.preflight.prepare import Options
from engine.reports.final_summary import next_steps
from engine.reports.styled import Line, Styled, bold, dim, table
from engine.text import one_line, tail
from engine.workspace.repository import Repository
from engine.workspace.snapshot import list_ignored
from missions import parse_mission

_OUTPUT_SHOWN = 1000
_UNTRIED = "No check was tried. `engine init --try` leaves out a lint check that already fails."


def init(arguments: Namespace) -> int:
    file: Path = arguments.out
    if os.path.lexists(file) and not arguments.force:
        raise Refusal(f"{file} is there already. Name another with --out, or add --force.")
    goal = arguments.goal or _ask("What do you want done? (Enter for: make the checks pass)")
    goal = goal.strip() or DEFAULT_GOAL
    found, place = _look_around(file)
    roles = choose_roles(find_offers(os.environ))
    draft = draft_mission(goal, found, roles, place)
    _write(file, draft)
    named = "" if file == MISSION_FILE else f" {shlex.quote(str(file))}"
    steps = [
        (f"engine check{named}", "see what it would do and spend"),
        (f"engine run{named}{'' if roles else ' --model PROVIDER/MODEL'}", "run it"),
    ]
    show([["Wrote ", bold(str(file))], *table(list(_rows(goal, found, roles))), *next_steps(steps)])

    offer = "\nTry the checks now? They run in the sandbox, and no model is called. [y/N]"
    if found.suites and (vars(arguments)["try"] or _ask(offer).strip().lower() in ("y", "yes")):
        runs = trio.run(partial(dry_run, file, Options(), with_setup=True, with_checks=True)).runs
        failing = [name for name, run in runs.items() if run.exit_code != 0]
        set_aside = [lint for lint in found.lints if lint in failing]
        if file.read_bytes() == draft.encode():
            _write(file, draft_mission(goal, found, roles, place, set_aside))
        else:  # The user has edited it since.
            set_aside = []
        show(line for name, run in runs.items() for line in _tried(name, run, name in set_aside))
    elif found.lints:
        show([[], [dim(_UNTRIED)]])
    return 0


def _look_around(file: Path) -> tuple[Findings, dict[str, str]]:
    """Examine this folder, or else the repository's top. Also return `repo` and `workdir`."""
    repository = trio.run(Repository.holding, Path.cwd())
    top, folder = repository.top if repository else Path.cwd(), Path.cwd()
    ignored = trio.run(list_ignored, repository.git, ()) if repository else []
    listing = ("ls-files", "-z", "--others", "--directory")
    untracked = trio.run(repository.git.records, *listing) if repository else []
    found = examine_project(top, folder, ignored, untracked)
    if not found.suites and folder != top:
        found, folder = examine_project(top, top, ignored, untracked), top
    home, place = file.parent.resolve(), {}
    if not (home.is_relative_to(top) if repository else home == top):
        place["repo"] = os.path.relpath(top, home)
    if folder != top:
        place["workdir"] = folder.relative_to(top).as_posix()
    return found, place


def _write(file: Path, mission: str) -> None:
    text = mission.encode()
    parse_mission(text, file, inputs={})
    file.parent.mkdir(parents=True, exist_ok=True)
    file.unlink(missing_ok=True)  # a link there is replaced, not written through
    file.write_bytes(text)


def _rows(goal: str, found: Findings, roles: Mapping[str, Offer]) -> Iterator[tuple[str, Line]]:
    yield "goal", [one_line(goal)]
    for glob in found.carry:
        yield "carry", [one_line(glob)]
    if found.install and found.install.command:
        yield "install", [found.install.command]
    if found.setup:
        yield "setup", [found.setup]
    for check in (*(suite.test for suite in found.suites), *found.lints):
        yield "check", [check]
    if not found.suites:
        yield "check", _missing("test command")
    if found.image:
        yield "image", [found.image, dim("  your devcontainer's: see the file")]
    for name, offer in roles.items():
        yield name, [str(next(iter(offer.role.values()))), dim(f"  {offer.why}")]
    if not roles:
        yield "worker", _missing("agent CLI, key or local server")


def _tried(name: str, run: CheckRun, is_set_aside: bool) -> Iterator[Line]:
    if run.exit_code == 0:
        yield [Styled("passes", "green"), f"  {name}"]
        return
    how = run.failure.reason if run.failure else f"exited with {run.exit_code}"
    then = ", so it is now a comment in the file" if is_set_aside else ""
    yield [Styled("fails ", "red"), f"  {name}", dim(f"  {how}{then}")]
    for line in tail(run.output, _OUTPUT_SHOWN).splitlines():
        yield [dim(f"    {line}")]


def _ask(question: str) -> str:
    """With no terminal, the answer is empty."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return ""
    emit(f"{question}\n> ", sys.stdout, end="")
    return sys.stdin.readline()


def _missing(what: str) -> Line:
    return [Styled(f"found no {what}", "yellow"), ": see the file"]
