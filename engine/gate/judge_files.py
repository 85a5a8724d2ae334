"""A judge's checkout: the commit, but with whatever could steer the judge as on the base."""

import os
import posixpath
import re
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import PurePosixPath

import attrs

from engine.agents.roles import ResolvedRole
from engine.agents.settings_files import SettingsFiles
from engine.checks.result import variant
from engine.gate.input import GateInput
from engine.gate.judge_programs import program_files
from engine.journal.recorder import Recorder
from engine.text import listing
from engine.workspace.attributes import converted_anew, is_attributes
from engine.workspace.carry import is_in_dependencies
from engine.workspace.checkout import Checkout
from engine.workspace.python import ask_python
from engine.workspace.store import LINK
from engine.workspace.workspace import Setup, Workspace
from workers import Agent, backend_for

# By its name, or through a program outside the repository.
_MAY_START_PYTHON = re.compile(r"python|pytest|\buvx?\b|(?<![\w>])/(?!dev/)")
_PYTHON_STARTS_WITH = ("sitecustomize", "usercustomize")


@attrs.frozen
class OwnFiles:
    """Tells a judge's own paths from the code under judgement. A folder's ends with a slash."""

    settings: SettingsFiles
    is_a_process: bool
    linked: Collection[str] = ()  # where the base's agent settings lead
    packages: Collection[str] = ()  # the carried folders of dependencies
    programs: Collection[str] = ()
    searched: Collection[str] = ()  # the folders where its Python looks for modules first
    installed: Collection[str] = ()  # the modules that it is meant to find elsewhere

    def __call__(self, path: str) -> bool:
        if path in self.settings or _is_under(path, self.linked):
            return True
        is_a_package = is_in_dependencies(path) or _is_under(path, self.packages)
        return self.is_a_process and (self._runs(path) or is_a_package or self._is_imported(path))

    def _runs(self, path: str) -> bool:
        """A program, a file in a folder that is one, or a link on the way to one."""
        is_on_the_way = any(program.startswith(f"{path}/") for program in self.programs)
        return is_on_the_way or _is_under(path, self.programs)

    def _is_imported(self, path: str) -> bool:
        folder, name = _module_at(path)
        if name in _PYTHON_STARTS_WITH:
            return True
        if folder in self.searched and name in self.installed:
            return True
        # Bytecode, an extension or a package is taken before the source file of that name.
        return f"{folder}/{name}.py".removeprefix("./") in self.programs


def _is_under(path: str, places: Collection[str]) -> bool:
    return any(f"{path}/".startswith(f"{place}/") for place in places)


def starts_programs(agent: Agent) -> bool:
    """Whether any of it runs in the sandbox, where installed packages and HOME could steer it."""
    return backend_for(agent.backend).capabilities.starts_programs or bool(_commands(agent))


def _commands(agent: Agent) -> list[str]:
    helpers = (*agent.before_tool, *agent.after_tool, *agent.mcp.values())
    return list(filter(None, [agent.command, *(helper.script for helper in helpers)]))


def _module_at(path: str) -> tuple[str, str]:
    """The folder from which Python would import this file, and under what name."""
    file = PurePosixPath(path)
    if file.suffix not in (".py", ".pyc", ".so", ""):
        return "", ""
    name = file.name.partition(".")[0]
    folder = file.parent.parent if file.parent.name == "__pycache__" else file.parent
    if name == "__init__":
        return str(folder.parent), folder.name
    return ("", "") if path.endswith("/") else (str(folder), name)


@asynccontextmanager
async def judges_checkout(
    workspace: Workspace, recorder: Recorder, role: ResolvedRole, gate: GateInput, trusted: str
) -> AsyncIterator[Checkout]:
    """Lend a checkout of the gate's commit, with the judge's own files as they are on `trusted`."""
    store, commit = workspace.store, gate.commit
    changes = await store.changes(trusted, commit)
    added = [change.path for change in changes if change.old is None]
    own = await _own_files(workspace, role, trusted, gate.setup, added)
    undone = {change.path: change.old for change in changes if own(change.path)}
    if any(map(own, await converted_anew(store, trusted, commit, changes))):
        undone |= {change.path: change.old for change in changes if is_attributes(change.path)}
    commit = await variant(store, commit, undone)
    if hidden := [path for path in undone if path not in own.settings]:
        recorder.warn(f"The {role.name} gets the base's version of {listing(hidden)}.")
    async with workspace.checkout(commit, gate.setup) as checkout:
        if gate.setup:  # it ran the commit's code, which could have left anything anywhere
            checkout = await workspace.with_parts_of(
                checkout, trusted, gate.setup, own, home=own.is_a_process
            )
        yield checkout


async def _own_files(
    workspace: Workspace, role: ResolvedRole, commit: str, setup: Setup, added: list[str]
) -> OwnFiles:
    """Find the files of the trusted commit that the judge runs or obeys."""
    store, workdir = workspace.store, workspace.policies.mission.workdir
    trusted = await store.files(commit)
    settings = SettingsFiles.of_all_backends()
    links = {p: entry for p, entry in trusted.items() if entry.mode == LINK and p in settings}
    linked = {
        posixpath.normpath(posixpath.join(posixpath.dirname(path), os.fsdecode(target)))
        for path, target in zip(links, await store.read_all(list(links.values())), strict=True)
    }
    packages = [item.path for item in workspace.policies.carried if item.is_dependencies]
    own = OwnFiles(settings, starts_programs(role.agent), linked, packages)
    if not (commands := _commands(role.agent)):
        return own
    programs = {p for c in commands for p in await program_files(store, c, workdir, trusted)}
    if programs.isdisjoint(trusted) and not any(map(_MAY_START_PYTHON.search, commands)):
        return attrs.evolve(own, programs=programs)
    searched = {posixpath.dirname(path) or "." for path in programs if path in trusted}
    searched |= {workdir, *workspace.policies.python_path}
    installed: set[str] = set()
    names = {name for folder, name in map(_module_at, added) if folder in searched}
    if names or setup:
        async with workspace.checkout(commit, setup) as checkout:
            for python in await ask_python(workspace.policies, checkout, commands, ()):
                installed.update(python.modules)
    # A module of the base is the project's own, also where a copy of it is installed.
    installed -= {name for folder, name in map(_module_at, trusted) if folder in searched}
    return attrs.evolve(own, programs=programs, searched=searched, installed=installed)
