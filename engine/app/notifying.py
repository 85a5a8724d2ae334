"""Runs the mission's `notify` command when a task needs a person, and when the run ends."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Hashable, Mapping
from contextlib import asynccontextmanager, suppress

import trio

from engine.app.opening import OpenedRun
from engine.journal.state import PLAN, RunState
from engine.preflight.notify import notify_environment
from engine.reports.headline import headline
from engine.run.approval import awaiting_approval
from engine.text import inert, listing, one_line
from missions import Command
from sandbox import open_nursery

_POLL_SECONDS = 0.25
_PATIENCE = 30  # seconds


@asynccontextmanager
async def notifying(run: OpenedRun) -> AsyncIterator[None]:
    """Enter it around the winding up, so that the command finds the reports written."""
    command = run.prepared.mission.notify
    if command is None or run.state.is_review:
        yield
        return
    over = trio.Event()
    async with open_nursery() as nursery:
        nursery.start_soon(_keep_notifying, run, command, over)
        yield
        over.set()


async def _keep_notifying(run: OpenedRun, command: Command, over: trio.Event) -> None:
    state = run.state
    told = set(_waits(state))  # by the engine that this one took over from
    is_last = False
    while not is_last:
        with trio.move_on_after(_POLL_SECONDS):
            await over.wait()
        is_last = over.is_set()
        if news := {key: why for key, why in _waits(state).items() if key not in told}:
            told.update(news)
            await _notify(run, command, "waiting", "paused", listing(list(news.values()), 3))
    if state.ended:
        await _notify(run, command, "ended", state.ended.status, headline(state, live=False))


def _waits(state: RunState) -> dict[Hashable, str]:
    """Return what waits for a person now, each under a key that a later wait does not have."""
    waits: dict[Hashable, str] = {}
    if state.plan_held and state.plan_decision is None:
        waits[PLAN] = "the plan waits for approval"
    for task in state.tasks.values():
        if task.held:
            waits[task.id, len(task.rounds)] = f"{task.id}: {awaiting_approval(state, task).reason}"
        elif task.open_question:
            waits[task.id, "question", len(task.questions)] = f"{task.id}: {task.open_question}"
    return waits


async def _notify(run: OpenedRun, command: Command, event: str, status: str, reason: str) -> None:
    mask = run.context.gateway.mask
    notice = {
        "event": event,
        "run": run.state.id,
        "status": status,
        "reason": one_line(mask(reason), 1000),
        "folder": str(run.folder.path),
    }
    top = run.prepared.source.origin.top
    env = notify_environment(run.prepared.mission, top, os.environ) | dict(command.env)
    try:
        fault = await _run(command.script, env, json.dumps(notice) + "\n")
    except OSError as error:
        fault = f"did not start: {error.strerror}"
    if not fault:
        return
    warning = f"The `notify` command {one_line(mask(fault), 400)}"
    if run.state.ended is None:
        run.context.recorder.warn(warning)
        return
    with suppress(OSError, ValueError):  # nothing follows `run.ended` in the journal
        print(f"engine: warning: {inert(warning)}", file=sys.stderr)


async def _run(script: str, env: Mapping[str, str], notice: str) -> str:
    """Return how the script failed, or "". Its streams are files, which a child cannot hold up."""
    with tempfile.TemporaryFile() as given, tempfile.TemporaryFile() as errors:
        given.write(notice.encode())
        given.seek(0)
        with trio.move_on_after(_PATIENCE):
            done = await trio.run_process(
                ["/bin/sh", "-c", script],
                cwd="/",
                env=env,
                stdin=given,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
                deliver_cancel=_kill_group,
                check=False,
            )
            errors.seek(0)
            said = errors.read(2**16).decode(errors="replace")
            return f"exited with status {done.returncode}. {said}" if done.returncode else ""
    return f"did not end within {_PATIENCE} seconds."


async def _kill_group(process: trio.Process) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
