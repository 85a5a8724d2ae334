"""Tries what the engine needs of a machine, and gives the remedy for each fault."""

import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

import attrs

from engine.errors import Refusal, Trouble
from engine.journal.folder import cache_folder
from engine.onboarding.agents import KEYS, cli_offer, installed_clis, server_offers
from engine.workspace.git import Git
from sandbox import KINDS, NamespacesBarred, Policy, Sandbox, SandboxError, container_program
from workers import Agent, SetupError, agent_programs, prepare_agent, probe_agent

_OLDEST_GIT = (2, 34)
_LEAST_FREE = 2**30
_APPARMOR_REMEDY = """\
For AppArmor, save this as /etc/apparmor.d/bwrap, and run `sudo systemctl reload apparmor`:
  abi <abi/4.0>,
  profile bwrap {program} flags=(unconfined) {{
    userns,
  }}"""


@attrs.frozen
class Diagnosis:
    name: str  # of what was tried
    state: Literal["ok", "note", "fault"]  # a fault keeps every mission from running
    text: str
    remedy: str = ""


async def examine(environ: Mapping[str, str]) -> list[Diagnosis]:
    sandbox, sandboxes = await _sandboxes(environ)
    agents = [await _cli(name, sandbox, environ) for name in installed_clis(environ)]
    agents += _models(environ)
    if not any(each.state == "ok" for each in agents):
        remedy = f"Set one of {', '.join(KEYS)}, or start Ollama."
        agents.append(Diagnosis("models", "note", "no key or local server was found", remedy))
    return [await _git(environ), _cache(), *sandboxes, *agents]


async def _git(environ: Mapping[str, str]) -> Diagnosis:
    remedy = "Install git {}.{} or later.".format(*_OLDEST_GIT)
    try:
        version = await Git({"PATH": environ.get("PATH", os.defpath)}).line("version")
    except (Refusal, Trouble, OSError):
        return Diagnosis("git", "fault", "it is not on PATH, or does not start", remedy)
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < _OLDEST_GIT:
        return Diagnosis("git", "fault", f"{version} is too old", remedy)
    return Diagnosis("git", "ok", version.removeprefix("git version "))


def _cache() -> Diagnosis:
    remedy = "Checkouts go there. Try `engine clean`, or set XDG_CACHE_HOME to another folder."
    try:
        free = shutil.disk_usage(folder := cache_folder()).free
    except (Refusal, OSError) as error:
        return Diagnosis("cache", "fault", str(error), remedy)
    text = f"{folder}, with {free / 2**30:.1f} GiB free"
    if free < _LEAST_FREE:
        return Diagnosis("cache", "note", text, remedy)
    return Diagnosis("cache", "ok", text)


async def _sandboxes(environ: Mapping[str, str]) -> tuple[Sandbox | None, list[Diagnosis]]:
    """Try each kind that confines. Return the one that `auto` would take, and how each fared."""
    chosen, found = None, []
    for kind in KINDS:
        if not kind.confines or kind.needs_image:
            continue
        try:
            sandbox = await kind.probe(environ)
        except NamespacesBarred as error:
            remedy = _APPARMOR_REMEDY.format(program=error.program.resolve())
            found.append(Diagnosis(kind.name, "note", f"{error}.", remedy))
        except SandboxError as error:
            found.append(Diagnosis(kind.name, "note", f"{error}."))
        else:
            if chosen:
                found.append(Diagnosis(kind.name, "ok", "works, as a fallback"))
            else:
                chosen = sandbox
                warnings = "\n".join(sandbox.warnings)
                found.append(Diagnosis(kind.name, "ok", "works, and runs will use it", warnings))
    found.append(container := await _container(environ))
    if chosen is None and container.state == "ok":
        remedy = "Set `sandbox.image` in each mission. See docs/containers.md."
        found.append(Diagnosis("sandbox", "note", "only a container works here", remedy))
    elif chosen is None:
        remedy = "Mend one of them. `--sandbox none` runs agents with all of your own rights."
        found.append(Diagnosis("sandbox", "fault", "no kind works here", remedy))
    return chosen, found


async def _container(environ: Mapping[str, str]) -> Diagnosis:
    """No image is named here. `engine check` tries a mission's."""
    try:
        program = await container_program(environ)
    except SandboxError as error:
        return Diagnosis("container", "note", f"needed only for `sandbox.image`: {error}.")
    return Diagnosis("container", "ok", f"{program} answers, for missions with `sandbox.image`")


async def _cli(name: str, sandbox: Sandbox | None, environ: Mapping[str, str]) -> Diagnosis:
    offer = cli_offer(name, environ)
    if offer is None:
        remedy = "To use it, give its role a `model` whose key is set, or see docs/agent-clis.md."
        return Diagnosis(name, "note", "is installed, with no key or usable sign-in", remedy)
    if sandbox is None:
        return Diagnosis(name, "note", "is installed, but there is no sandbox to try it in")
    try:
        agent = prepare_agent(Agent(**offer.role), environ)
        with tempfile.TemporaryDirectory() as folder:
            policy = Policy(workspace=Path(folder), programs=agent_programs(agent))
            async with sandbox.open(policy) as box:
                await probe_agent(agent, box)
    except (SetupError, SandboxError) as error:
        return Diagnosis(name, "note", str(error))
    return Diagnosis(name, "ok", f"{offer.why}. It starts in the sandbox")


def _models(environ: Mapping[str, str]) -> Iterator[Diagnosis]:
    if keys := [key for key in KEYS if environ.get(key)]:
        yield Diagnosis("keys", "ok", f"{', '.join(keys)} (set, and not tried)")
    yield from (Diagnosis(offer.maker, "ok", offer.why) for offer in server_offers(environ))
