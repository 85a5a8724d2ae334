"""Holds a run to its time, and brings it to an end however it stops."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Protocol

import attrs
import trio

from engine.errors import MACHINE_FAULTS, Refusal, Trouble
from engine.files import file_name
from engine.preflight.prepare import Prepared
from engine.remote import needing_extra
from engine.reports.artifacts import write_reports
from engine.reports.pages.diffs import DiffKeeper
from engine.run.course import Course
from engine.run.crew import LocalCrew
from engine.run.events import Halted, JobEnded, RunEnded, Status, TaskEnded
from engine.run.folder import RunFolder
from engine.run.journal import Journal
from engine.run.outcome import EXIT_CODES, conclude, is_done
from engine.run.run import Run
from engine.run.state import RunState
from engine.run.stop import Stop
from engine.run.wiring import make_site
from engine.text import duration
from engine.workspace.copying import discard
from engine.workspace.store import Store
from missions import MissionError
from sandbox import open_nursery
from workers import Gateway


class Watcher(Protocol):
    """Shows a run from its journal's file, and so can never hold the run up."""

    def watching(self, folder: RunFolder, after: int) -> AbstractContextManager[None]:
        """Show the events that follow the one numbered `after`, until the block ends."""

    def poke(self) -> None:
        """The journal has grown."""


async def conduct(
    prepared: Prepared, gateway: Gateway, journal: Journal, folder: RunFolder, stop: Stop
) -> None:
    site = make_site(journal.state.id, prepared, gateway, journal)
    run = Run(site, journal, folder, LocalCrew(site))
    for warning in prepared.warnings:
        journal.warn(warning)
    gateway.deadline = trio.current_time() + run.state.limits.time - run.state.elapsed
    refusal = None
    try:
        async with open_nursery() as nursery:
            nursery.start_soon(_watch_the_clock, run.state, gateway.deadline, stop)
            nursery.start_soon(_watch_the_disk, journal, stop)
            nursery.start_soon(DiffKeeper(folder, run.state, site.store, gateway.mask).keep_up)
            await stop.guard(partial(_follow_course, run, prepared, stop))
            nursery.cancel_scope.cancel()
    except MACHINE_FAULTS as error:
        if not run.state.has_begun:
            raise Refusal(str(error)) from error
        stop.request("unverified", str(error))
    except (Refusal, MissionError) as error:
        if not run.state.has_begun:
            raise
        refusal = error  # of a resumed run, which must stay whole
        stop.request("unverified", str(error))
    except trio.Cancelled:
        stop.request("interrupted", "the run was cancelled")
        with trio.CancelScope(shield=True):
            await _finish(run, prepared, stop)
        raise
    with trio.CancelScope(shield=True):
        await _finish(run, prepared, stop)
    if refusal:
        raise refusal


async def _follow_course(run: Run, prepared: Prepared, stop: Stop) -> None:
    course = Course(run, stop, prepared.ignored)
    on, store = prepared.options.on, prepared.options.store
    if on and store:
        with needing_extra():
            from engine.remote.dispatcher import open_dispatcher
        async with open_dispatcher(run, prepared, on, store) as run.crew:
            await course.follow()
        return
    for name, job in list(run.state.jobs.items()):  # out of reach from here
        await run.journal.record(JobEnded(task=job.started.task, id=name, forfeit=job.unspent))
    await course.follow()


async def _watch_the_clock(state: RunState, deadline: float, stop: Stop) -> None:
    await trio.sleep_until(deadline)
    stop.request("budget", f"the run's time limit of {duration(state.limits.time)} was reached")


async def _watch_the_disk(journal: Journal, stop: Stop) -> None:
    await journal.failed.wait()
    stop.request("unverified", str(journal.failure))


async def _finish(run: Run, prepared: Prepared, stop: Stop) -> None:
    state, journal = run.state, run.journal
    try:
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
        await prepared.archive.seal(await _kept_commits(state, run.site.store))
        await journal.record(ending)
        await write_reports(run.folder, state, run.site.store, run.site.gateway.mask)
    except MACHINE_FAULTS as error:
        raise Trouble(
            f"The run could not be wound up: {error}. Nothing is lost. "
            f"Mend that, then: engine resume {run.folder.path}"
        ) from error
    finally:
        run.site.store.close()
    workspace = prepared.workspace
    unsaved = workspace.kept.exists() and any(workspace.kept.glob("*/ready.json"))
    await discard(workspace.passing if unsaved else workspace.folder, large=True)


async def _deliver(run: Run, prepared: Prepared) -> str | None:
    state, store = run.state, run.site.store
    repository, wanted = prepared.source.origin.repository, state.branch or state.started.branch
    if not (repository and wanted and state.delivered):
        return None
    try:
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


async def _end_the_rest(run: Run) -> None:
    """Give an ending to each task that the run did not get to."""
    halted = run.state.halted
    status: Status = halted.status if halted else "paused"
    reason = halted.reason if halted else "it waits for the lock of a task that is paused"
    ending = TaskEnded(status=status, reason=reason)
    if status == "failed":  # a rejected plan fails the run, but its tasks were never tried
        ending = TaskEnded(status="skipped", reason=reason, because="failed")
    rest = [task.id for task in run.state.tasks.values() if task.status in ("pending", "running")]
    await run.journal.record_all([attrs.evolve(ending, task=name) for name in rest])


async def _kept_commits(state: RunState, store: Store) -> dict[str, str]:
    """The bundle's branches."""
    if reviewed := state.started.launch.reviewed:
        # As one commit: those in between were not looked at, and may hold a secret.
        rounds = [each for task in state.tasks.values() for each in task.rounds if each.commit]
        if not rounds or rounds[0].withheld:
            return {}
        tree = await store.tree_of(reviewed)
        return {"change": await store.commit(tree, state.started.base, reviewed, dated=False)}
    kept = {"base": state.started.base, "head": state.head}
    for task in state.tasks.values():
        for each in task.rounds:
            if each.commit and not each.withheld:
                kept[f"attempts/{file_name(task.id)}/{each.number}"] = each.commit
    return kept
