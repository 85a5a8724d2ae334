"""Whether the sandbox has the programs that a mission's roles and checks start."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import trio

from engine.agents.roles import ResolvedRoles
from engine.waivers.definition.started import started_by
from engine.waivers.definition.steps import steps_of
from engine.workspace.checkout import Checkout
from engine.workspace.policies import SandboxPolicies
from missions import Check, Fault, Mission, MissionError
from sandbox import Box
from workers import SetupError, agent_programs, probe_agent

_PLAIN_PROGRAM = re.compile(r"\s*((?:~/|\$HOME/)?[\w./+-]+)(?=\s|$)")
NOT_FOUND = (
    "It is not in the sandbox, which has the base commit's files, the toolchains on PATH (or "
    "only those of `sandbox.image`), and what `sandbox.read` names. A folder inside the project "
    "is left off PATH, so call a program of the project's by its path, such as ./bin/NAME. "
    "`~` there is not your own home."
)


async def probe_programs(
    roles: ResolvedRoles,
    policies: SandboxPolicies,
    checkout: Checkout,
    *,
    is_set_up: bool = True,
    checks: Sequence[Check] = (),
) -> None:
    """Raise MissionError unless, in the sandbox, the services start and each program is there.

    `setup` may install any other program, so without it only agents are tried.
    """
    mission = policies.mission
    if not (checkout.folder / mission.workdir).is_dir():
        message = f"{mission.workdir} is not a folder of the base commit"
        raise MissionError([mission.fault(("workdir",), message)])
    if fault := checkout.setup_fault:
        raise MissionError([mission.fault(fault.keys, f"on the base, {fault}")])
    programs = [program for role in roles.all for program in agent_programs(role.agent)]
    policy = policies.policy(checkout, programs)
    if is_set_up:
        async with policies.open(policy) as (box, service_fault):
            faults = await _unusable_agents(roles, policies, box)
            faults += await _missing_programs(roles, checks, mission, box)
            if service_fault:
                faults.append(mission.fault(("services",), str(service_fault)))
    else:
        async with policies.sandbox.open(policy) as box:
            faults = await _unusable_agents(roles, policies, box)
    if faults:
        raise MissionError(faults)


async def _unusable_agents(
    roles: ResolvedRoles, policies: SandboxPolicies, box: Box
) -> list[Fault]:
    faults = []
    for role in roles.all:
        try:
            await probe_agent(role.agent, box)
        except SetupError as error:
            faults.append(policies.mission.fault(role.keys, str(error)))
    return faults + await _hidden_scripts(roles, policies, box)


async def _missing_programs(
    roles: ResolvedRoles, checks: Sequence[Check], mission: Mission, box: Box
) -> list[Fault]:
    # A task's own worker may be the work of an earlier task, or of its own setup.
    commands = {
        (*role.keys, "command"): role.agent.command or ""
        for role in roles.all
        if role.is_command and role.keys[0] != "tasks"
    }
    commands |= {
        ("checks", mission.checks.index(check)): check.run.script
        for check in checks
        if not check.holdout  # Its program may be one of the hidden files.
    }
    faults = []
    for keys, command in commands.items():
        if program := _PLAIN_PROGRAM.match(command):
            lookup = ["sh", "-c", f"command -v {program[1]}"]  # The shell expands its `~`.
            if (await box.run(lookup, cwd=mission.workdir)).exit_code:
                faults.append(mission.fault(keys, f"cannot start `{program[1]}`. {NOT_FOUND}"))
    return faults


async def _hidden_scripts(roles: ResolvedRoles, policies: SandboxPolicies, box: Box) -> list[Fault]:
    """Find each role that begins by running a file of this machine which the sandbox lacks."""
    faults = []
    for role in (role for role in roles.all if role.is_command):
        script = _first_script(role.agent.command or "")
        is_outside = script.is_absolute() and not script.is_relative_to(policies.top)
        if not is_outside or not await trio.to_thread.run_sync(os.path.isfile, script):
            continue
        if (await box.run(["sh", "-c", 'test -e "$0"', str(script)])).exit_code:
            message = f"the sandbox does not show {script}; add its folder to `sandbox.read`"
            faults.append(policies.mission.fault((*role.keys, "command"), message))
    return faults


def _first_script(command: str) -> Path:
    """Return the file that an interpreter is given first, or an empty path."""
    steps = [step for step in steps_of(command) if step.words]
    if not steps or "||" in command:  # It may have a way to do without.
        return Path()
    started = started_by(steps[0].words)
    return Path(*started.files[:1]) if started.words != steps[0].words else Path()
