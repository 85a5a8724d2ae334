"""Starts checks before their turn, on cores that would be idle."""

import os
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import trio

from engine.checks.bound import BoundCheck
from engine.checks.runner import CheckRunner
from engine.errors import MACHINE_FAULTS
from engine.workspace.policies import SandboxPolicies
from sandbox import open_helpers

_PATIENCE = 0.5  # seconds between looks for an idle core


def _cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return usable or 1


def has_idle_core(runner: CheckRunner) -> bool:
    return runner.under_way < _cores()


def may_run_ahead(runner: CheckRunner, bound: BoundCheck) -> bool:
    waits_its_turn = bound.check.holdout or bound.check.when
    return not waits_its_turn and _share_nothing(runner.policies)


async def build_before_running_ahead(runner: CheckRunner, checks: Sequence[BoundCheck]) -> None:
    """Prepare for running these on a commit while they also run on the base."""
    for bound in checks:
        if _cores() > 1 and may_run_ahead(runner, bound):
            with suppress(*MACHINE_FAULTS):  # A fault comes again at the check's turn.
                await runner.build_first(bound)


def _share_nothing(policies: SandboxPolicies) -> bool:
    """Return whether two checks share nothing: no port, no folder and no server."""
    settings = policies.mission.sandbox
    # A container's arguments may add a volume or a network.
    shared = (settings.write, settings.ports, settings.allow_hosts, settings.container_args)
    if not policies.sandbox.private_network or any(shared):
        return False
    return not any(map(_is_or_holds_a_socket, settings.read))


def _is_or_holds_a_socket(path: Path) -> bool:
    """A server's socket can be used in a folder that is only readable."""
    with suppress(OSError):
        return path.is_socket() or any(each.is_socket() for each in path.iterdir())
    return False


@asynccontextmanager
async def running_ahead(
    runner: CheckRunner,
    checks: Sequence[BoundCheck],
    commit: str,
    *,
    only: Collection[str] = (),
    may_be_cached: bool = False,
) -> AsyncIterator[None]:
    """Run these checks beside the block, which then finds their results. The block has one core."""
    waiting = [bound for bound in checks if may_run_ahead(runner, bound)]
    if not waiting:
        yield
        return

    async def work() -> None:
        while waiting:
            if not has_idle_core(runner):
                await trio.sleep(_PATIENCE)
                continue
            with suppress(*MACHINE_FAULTS):  # A fault comes again at the check's turn.
                await runner.run(waiting.pop(0), commit, only=only, may_be_cached=may_be_cached)

    async with open_helpers() as helpers:
        for _ in range(min(len(waiting), _cores() - 1)):
            helpers.start_soon(work)
        yield
