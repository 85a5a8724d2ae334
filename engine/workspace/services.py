"""The mission's servers, started afresh in a sandbox."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

import trio

from engine.text import tail
from engine.workspace.start_fault import StartFault
from missions import Command, Service
from sandbox import Box, open_nursery
from workers import Cutter

READY_WITHIN = 60
_ASKS_A_PORT = re.compile(r"\b(?:\d{4,5}|localhost|127\.0\.0\.1|pg_isready|psql|ping)\b")


@asynccontextmanager
async def running(
    services: Sequence[Service], box: Box, cwd: str, cutter: Cutter, *, shared_network: bool
) -> AsyncIterator[StartFault | None]:
    """Run the servers for the length of the block. Yields why one did not start, if so."""
    async with open_nursery() as nursery:
        fault = None
        for service in services:
            if not fault and shared_network and await _is_taken(service, box, cwd):
                fault = StartFault(
                    f"the service `{service.run.text}` answers before it has started. This sandbox "
                    "shares your network: stop your own server, or give this one another port"
                )
            fault = fault or await _start(service, box, cwd, cutter, nursery)
        yield fault
        nursery.cancel_scope.cancel()


async def _is_taken(service: Service, box: Box, cwd: str) -> bool:
    """Whether another server would answer the checks."""
    if service.ready is None or not _ASKS_A_PORT.search(service.ready.text):
        return False
    with trio.move_on_after(2):
        return await _answers(service.ready, box, cwd)
    return False


async def _answers(ready: Command, box: Box, cwd: str) -> bool:
    done = await box.run(["sh", "-c", ready.script], cwd=cwd, env=ready.env, limit=1024)
    return done.exit_code == 0


async def _start(
    service: Service, box: Box, cwd: str, cutter: Cutter, nursery: trio.Nursery
) -> StartFault | None:
    failures: list[StartFault] = []
    name = f"the service `{service.run.text}`"

    async def serve() -> None:
        done = await box.run(
            ["sh", "-c", service.run.script],
            cwd=cwd,
            env=service.run.env,
            limit=8192,
            cutter=cutter,
            merge_stderr=True,
        )
        if done.exit_code:  # exit 0 is a server that went into the background
            output = tail(cutter.mask(done.stdout.decode(errors="replace")), 2000)
            failures.append(StartFault(f"{name} exited with {done.exit_code}", output))

    nursery.start_soon(serve)
    if (ready := service.ready) is None:
        return None
    with trio.move_on_after(READY_WITHIN):
        while not failures:
            if await _answers(ready, box, cwd):
                return None
            await trio.sleep(0.1)
    if failures:
        return failures[0]
    return StartFault(f"{name} was not ready (`{ready.text}`) after {READY_WITHIN}s")
