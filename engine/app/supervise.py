"""Holds a run to its time, and brings it to an end however it stops."""

import shlex
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Protocol

import attrs
import trio

from engine.app.commits import kept_commits
from engine.app.restoring import FolderRestorer, open_restorer
from engine.errors import MACHINE_FAULTS, Refusal, Trouble, notes_of
from engine.jobs.executor import LocalExecutor
from engine.journal.events import Halted, JobEnded, RunEnded, TaskEnded
from engine.journal.failures import Status
from engine.journal.folder import RunFolder
from engine.journal.outcome import EXIT_CODES, conclude, is_done
from engine.journal.queue import Journal
from engine.journal.state import RunState
from engine.preflight.prepare import Prepared
from engine.preflight.wiring import make_context
from engine.remote import needing_extra
from engine.reports.artifacts import write_reports
from engine.reports.pages.diffs import DiffKeeper
from engine.run.active_run import ActiveRun
from engine.run.phases import run_phases
from engine.run.steering import keep_reading_inbox, read_inbox
from engine.run.stop import Stop
from engine.text import duration
from engine.workspace.copying import discard
from engine.workspace.workspace import Workspace
from missions import MissionError
from sandbox import open_helpers
from workers import Gateway


class Watcher(Protocol):
    """Shows a run from its journal's file, and so can never hold the run up."""

    def watching(self, folder: RunFolder, after: int) -> AbstractContextManager[None]:
        """Show the events that follow the one numbered `after`, until the block ends."""

    def poke(self) -> None:
        """The journal has grown."""


async def supervise_run(
    prepared: Prepared, gateway: Gateway, journal: Journal, folder: RunFolder, stop: Stop
) -> None:
    context = make_context(journal.state.id, prepared, gateway, journal)
    run = ActiveRun(context, journal, folder, LocalExecutor(context))
    for warning in prepared.warnings:
        journal.warn(warning)
    gateway.deadline = trio.current_time() + run.state.limits.time - run.state.elapsed
    with open_restorer(folder, journal, prepared.archive) as restorer:
        try:
            async with open_helpers() as helpers:
                helpers.start_soon(_watch_the_clock, run.state, gateway.deadline, stop)
                helpers.start_soon(_watch_the_disk, journal, stop)
                helpers.start_soon(restorer.keep_watch)
                helpers.start_soon(
                    DiffKeeper(folder, run.state, context.store, gateway.mask).keep_up
                )
                await stop.guard(partial(_run_phases, run, prepared, stop))
        except MACHINE_FAULTS as error:
            if not run.state.has_begun:
                raise Refusal(str(error)) from error
            _halt(error, journal, stop)
        except (Refusal, MissionError) as error:
            if not run.state.has_begun:  # only then can exit 2 say that no model was called
                raise
            _halt(error, journal, stop)
        except trio.Cancelled:
            stop.request("interrupted", "the run was cancelled")
            with trio.CancelScope(shield=True):
                await _finish(run, prepared, stop, restorer)
            raise
        with trio.CancelScope(shield=True):
            await _finish(run, prepared, stop, restorer)


def _halt(error: Exception, journal: Journal, stop: Stop) -> None:
    stop.request("unverified", str(error))
    for note in notes_of(error):
        journal.warn(note)


async def _run_phases(run: ActiveRun, prepared: Prepared, stop: Stop) -> None:
    on, store = prepared.options.on, prepared.options.store
    if on and store:
        with needing_extra():
            from engine.remote.dispatcher import open_dispatcher
        async with open_dispatcher(run, prepared, on, store) as run.executor:
            await _run_steered(run, prepared, stop)
        return
    for name, job in list(run.state.jobs.items()):  # out of reach from here
        await run.journal.record(JobEnded(task=job.started.task, id=name, forfeit=job.unspent))
    await _run_steered(run, prepared, stop)


async def _run_steered(run: ActiveRun, prepared: Prepared, stop: Stop) -> None:
    on_cancel = partial(stop.request, "interrupted", "the run was cancelled")
    await read_inbox(run, on_cancel)
    async with open_helpers() as helpers:
        helpers.start_soon(keep_reading_inbox, run, on_cancel)
        await run_phases(run, prepared.ignored)


async def _watch_the_clock(state: RunState, deadline: float, stop: Stop) -> None:
    await trio.sleep_until(deadline)
    stop.request("budget", f"the run's time limit of {duration(state.limits.time)} was reached")


async def _watch_the_disk(journal: Journal, stop: Stop) -> None:
    await journal.failed.wait()
    stop.request("unverified", str(journal.failure))


async def _finish(run: ActiveRun, prepared: Prepared, stop: Stop, restorer: FolderRestorer) -> None:
    state, journal, workspace = run.state, run.journal, prepared.workspace
    try:
        await restorer.restore()
        if journal.failure:  # the state may be ahead of the file, so nothing is delivered from it
            raise journal.failure
        if stop.status and not is_done(state):
            await journal.record(Halted(status=stop.status, reason=stop.reason))
        branch = await _deliver(run, prepared)
        await _end_the_rest(run)
        status, reason = conclude(state)
        ending = RunEnded(
            status=status,
            exit_code=(status == "interrupted" and stop.exit_code) or EXIT_CODES[status],
            reason=reason,
            head=state.delivered,
            branch=branch,
        )
        await prepared.archive.seal(await kept_commits(state, run.context.store))
        await journal.record(ending)
        await write_reports(run.folder, state, run.context.store, run.context.gateway.mask)
    except MACHINE_FAULTS as error:
        advice = _what_is_left(run, workspace)
        raise Trouble(f"The run could not be wound up: {error}. {advice}") from error
    finally:
        run.context.store.close()
    await discard(workspace.temp_dir if _unsaved(workspace) else workspace.folder, large=True)


def _unsaved(workspace: Workspace) -> list[str]:
    """The checkouts that may hold a worker's files, and were never committed."""
    return [str(mark.with_name("files")) for mark in workspace.task_dir.glob("*/ready.json")]


def _what_is_left(run: ActiveRun, workspace: Workspace) -> str:
    if run.folder.events.exists():
        return f"Nothing is lost. Mend that, then: engine resume {run.folder.path}"
    lines = [f"Its folder {run.folder.path} is gone, so it cannot be resumed."]
    lines += [f"A worker's files are in {folder}" for folder in _unsaved(workspace)]
    lines += [
        f"The work of {task.id}: git fetch {shlex.quote(str(workspace.store.path))} {task.commit}"
        for task in run.state.tasks.values()
        if task.commit
    ]
    return "\n".join(lines)


async def _deliver(run: ActiveRun, prepared: Prepared) -> str | None:
    state, store = run.state, run.context.store
    repository, wanted = prepared.source.origin.repository, state.branch or state.started.branch
    if not (repository and wanted):
        return None
    if not state.delivered:
        with suppress(*MACHINE_FAULTS):  # `diff` and `resume` will name the commit that they lack
            await repository.ensure_has(state.started.origin, store.path)
        return None
    try:
        await repository.ensure_has(state.started.origin, store.path)
        async with store.exported([state.head], filter(None, [state.started.origin])) as pack:
            ours = {merge.head for merge in state.merges}
            branch = await repository.deliver(pack, state.head, wanted, ours)
    except MACHINE_FAULTS as error:
        reason = f"the branch could not be written, and the work is in the run's folder: {error}"
        await run.journal.record(Halted(status="unverified", reason=reason))
        return None
    if branch != wanted:
        run.journal.warn(f"The branch {wanted} is checked out or was changed, so this is {branch}.")
    return branch


async def _end_the_rest(run: ActiveRun) -> None:
    """Give an ending to each task that the run did not get to."""
    halted = run.state.halted
    status: Status = halted.status if halted else "paused"
    reason = halted.reason if halted else "it waits for the lock of a task that is paused"
    ending = TaskEnded(status=status, reason=reason)
    if status == "failed":  # a rejected plan fails the run, but its tasks were never tried
        ending = TaskEnded(status="skipped", reason=reason, because="failed")
    rest = [task.id for task in run.state.tasks.values() if task.status in ("pending", "running")]
    await run.journal.record_all([attrs.evolve(ending, task=name) for name in rest])
