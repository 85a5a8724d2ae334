"""Brings a run to its end, however it stops: the branch, the last events and the reports."""

import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import attrs
import trio

from engine.app.commits import kept_commits
from engine.app.delivery import deliver
from engine.app.opening import OpenedRun
from engine.app.restoring import FolderRestorer
from engine.errors import MACHINE_FAULTS, Refusal, Trouble, notes_of
from engine.journal.events import Halted, RunEnded, TaskEnded, Warned
from engine.journal.failures import Code, Failure
from engine.journal.folder import RunFolder
from engine.journal.outcome import EXIT_CODES, conclusion, is_done
from engine.journal.recorder import Recorder
from engine.journal.state import NOTHING_CHANGED, RunState
from engine.journal.writer import JournalWriter
from engine.reports.artifacts import write_reports
from engine.run.stop import Stop
from engine.workspace.copying import discard
from engine.workspace.store import Store
from engine.workspace.workspace import Workspace
from missions import MissionError


@asynccontextmanager
async def winding_up(
    run: OpenedRun, writer: JournalWriter, restorer: FolderRestorer, stop: Stop
) -> AsyncIterator[None]:
    """Wind the run up after the block, whether that returns, is cancelled or meets a known fault.

    A fault before any work has begun is raised as a refusal, since only then can exit 2 say that
    no model was called. A bug is raised as it is, and leaves the run to `resume`.
    """
    recorder = run.context.recorder
    try:
        yield
    except MACHINE_FAULTS as error:
        if not run.state.has_begun:
            raise Refusal(str(error)) from error
        _halt("machine_error", error, recorder, stop)
    except (Refusal, MissionError) as error:
        if not run.state.has_begun:
            raise
        _halt("mission_error", error, recorder, stop)
    except trio.Cancelled:
        stop.cancel()
        await _wind_up(run, writer, restorer, stop)
        raise
    await _wind_up(run, writer, restorer, stop)


def _halt(code: Code, error: Exception, recorder: Recorder, stop: Stop) -> None:
    stop.request(Failure(code, str(error)))
    for note in notes_of(error):
        recorder.warn(note)


async def _wind_up(
    run: OpenedRun, writer: JournalWriter, restorer: FolderRestorer, stop: Stop
) -> None:
    """End the run, and remove its checkouts but for those that hold unsaved work."""
    workspace = run.context.workspace
    with trio.CancelScope(shield=True):
        try:
            await restorer.restore()
            if writer.failure:  # the state may be ahead of the file, so nothing is delivered
                raise writer.failure
            await _end_run(run, stop)
        except MACHINE_FAULTS as error:
            advice = _what_is_left(run.state, run.folder, workspace)
            raise Trouble(f"The run could not be ended cleanly: {error}. {advice}") from error
        unneeded = workspace.temp_dir if _unsaved_checkouts(workspace) else workspace.folder
        await discard(unneeded)


async def _end_run(run: OpenedRun, stop: Stop) -> None:
    """Deliver what passed, save every commit, record `run.ended`, and write the reports."""
    state, store, recorder = run.state, run.context.store, run.context.recorder
    if stop.failure and not is_done(state):
        failure = stop.failure
        await recorder.record(
            Halted(status=failure.status, code=failure.code, reason=failure.reason)
        )
    if is_done(state):
        await _warn_if_unchanged(state, store, recorder)
    branch = await deliver(state, store, run.prepared.source.origin.repository, recorder)
    await recorder.record(*_endings_of_open_tasks(state))
    ended = _last_event(state, branch, stop.exit_code)
    await run.prepared.archive.seal(await kept_commits(state, store))
    await recorder.record(ended)
    if ended.status == "passed":
        await discard(run.folder.checks)
    await write_reports(run.folder, state, store, run.context.gateway.mask)


async def _warn_if_unchanged(state: RunState, store: Store, recorder: Recorder) -> None:
    parent = state.started.parent
    if not await store.changes(state.started.base, state.head):
        await recorder.record(Warned(text=NOTHING_CHANGED))
    elif parent and parent.text and not await store.changes(parent.head, state.head):
        await recorder.record(Warned(text="The revision's worker changed nothing."))


def _endings_of_open_tasks(state: RunState) -> list[TaskEnded]:
    """Return an ending for each task that the run did not get to."""
    halted = state.halted
    if halted is None:
        reason = "it waits for the lock of a task that is paused"
        ending = TaskEnded(status="paused", code="awaiting_approval", reason=reason)
    elif halted.status == "failed":  # a rejected plan fails the run, but its tasks were never tried
        ending = TaskEnded(
            status="skipped", code=halted.code, reason=halted.reason, because="failed"
        )
    else:
        ending = TaskEnded(status=halted.status, code=halted.code, reason=halted.reason)
    open_tasks = [task for task in state.tasks.values() if task.status in ("pending", "running")]
    return [attrs.evolve(ending, task=task.id) for task in open_tasks]


def _last_event(state: RunState, branch: str | None, signal_exit_code: int | None) -> RunEnded:
    outcome = conclusion(state)
    exit_code = EXIT_CODES[outcome.status]
    if outcome.status == "interrupted" and signal_exit_code:
        exit_code = signal_exit_code
    return RunEnded(
        status=outcome.status,
        exit_code=exit_code,
        code=outcome.code,
        reason=outcome.reason,
        head=state.delivered,
        branch=branch,
    )


def _unsaved_checkouts(workspace: Workspace) -> list[str]:
    """Return the checkouts that may hold a worker's files, and were never committed."""
    return [str(mark.with_name("files")) for mark in workspace.task_dir.glob("*/ready.json")]


def _what_is_left(state: RunState, folder: RunFolder, workspace: Workspace) -> str:
    """Say where the work of a run that could not be ended cleanly is to be found."""
    if folder.events.exists():
        return f"Nothing is lost. Mend that, then: engine resume {folder.path}"
    lines = [f"Its folder {folder.path} is gone, so it cannot be resumed."]
    lines += [f"A worker's files are in {checkout}" for checkout in _unsaved_checkouts(workspace)]
    lines += [
        f"The work of {task.id}: git fetch {shlex.quote(str(workspace.store.path))} {task.commit}"
        for task in state.tasks.values()
        if task.commit
    ]
    return "\n".join(lines)
