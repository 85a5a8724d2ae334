"""The top of a run's nursery tree.

    supervise_run               _watch_signals
      `starting` scope            open_new_run or reopen_run: mission, folder, gateway, workspace
      open_journal                JournalWriter.consume, the event queue's consumer (shielded)
        notifying                 runs the `notify` command
        winding_up                delivers, and records `run.ended`, however the block ends
          watchers                  the clock, the disk, the run's folder, the page's diffs
            `working` scope           keep_reading_inbox
              run_phases                Scheduler.run: a task for each task, and one to merge

A stop cancels the two named scopes and nothing else.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager

import trio

from engine.app.notifying import notifying
from engine.app.opening import OpenedRun
from engine.app.restoring import open_restorer
from engine.app.signals import stopping_on_signals
from engine.app.winding_up import winding_up
from engine.clock import run_awake
from engine.jobs.executor import LocalExecutor
from engine.journal.failures import Failure
from engine.journal.folder import RunFolder
from engine.journal.queue import EventQueue
from engine.journal.state import RunState
from engine.journal.writer import JournalWriter, open_journal
from engine.remote import needing_extra
from engine.remote.left_behind import stop_jobs_elsewhere
from engine.reports.follow import Display, Follower
from engine.reports.pages.diffs import DiffKeeper
from engine.run.active_run import ActiveRun
from engine.run.phases import run_phases
from engine.run.steering import keep_reading_inbox, read_inbox
from engine.run.stop import Stop
from engine.text import duration
from sandbox import open_helpers

# It is entered inside the `starting` scope and left outside it, so it must hold no nursery open.
RunOpener = Callable[[EventQueue], AbstractAsyncContextManager[OpenedRun]]


def run_blocking(open_run: RunOpener, display: Display, stop: Stop) -> RunFolder | None:
    """Call `supervise_run` from code that is not async, and wait for the display to catch up."""
    follower = Follower(display)
    try:
        return run_awake(supervise_run, open_run, follower, stop)
    finally:
        follower.finish()


async def supervise_run(open_run: RunOpener, follower: Follower, stop: Stop) -> RunFolder | None:
    """Take a run to its end, and return its folder. Return None if it was stopped while opening."""
    queue = EventQueue()
    async with stopping_on_signals(stop), AsyncExitStack() as stack:
        with stop.starting:
            opened = await stack.enter_async_context(open_run(queue))
        if stop.failure:
            return None
        folder, state, context = opened.folder, opened.state, opened.context
        mask = context.gateway.mask

        stack.enter_context(follower.watching(folder, opened.events_before))
        async with open_journal(queue, folder, state, mask, follower.poke) as writer:
            await opened.record_opening()
            deadline = trio.current_time() + state.limits.time - state.elapsed
            with open_restorer(opened, writer) as restorer:
                async with (
                    notifying(opened),
                    winding_up(opened, writer, restorer, stop),
                    open_helpers() as watchers,
                ):
                    watchers.start_soon(_watch_the_clock, state, deadline, stop)
                    watchers.start_soon(_watch_the_disk, writer, stop)
                    watchers.start_soon(restorer.keep_watch)
                    watchers.start_soon(DiffKeeper(folder, state, context.store, mask).keep_up)
                    with stop.working:
                        async with _activate(opened, deadline) as run, open_helpers() as steering:
                            await read_inbox(run, stop.cancel)
                            steering.start_soon(keep_reading_inbox, run, stop.cancel)
                            await run_phases(run, opened.prepared.ignored)
        return folder


@asynccontextmanager
async def _activate(opened: OpenedRun, deadline: float) -> AsyncIterator[ActiveRun]:
    """Give the run its executor: this process or, with --on, workers on other machines."""
    folder, state, context = opened.folder, opened.state, opened.context
    await trio.lowlevel.checkpoint_if_cancelled()  # a stop may have come since the journal opened
    await stop_jobs_elsewhere(opened.prepared, context.recorder, state)
    if opened.prepared.options.on:
        with needing_extra():
            from engine.remote.dispatcher import open_dispatcher
        async with open_dispatcher(opened.prepared, context, state, folder, deadline) as executor:
            yield ActiveRun(context, state, folder, executor)
        return
    yield ActiveRun(context, state, folder, LocalExecutor(context))


async def _watch_the_clock(state: RunState, deadline: float, stop: Stop) -> None:
    await trio.sleep_until(deadline)
    limit = duration(state.limits.time)
    stop.request(Failure("time_limit", f"the run's time limit of {limit} was reached"))


async def _watch_the_disk(writer: JournalWriter, stop: Stop) -> None:
    await writer.failed.wait()
    stop.request(Failure("machine_error", str(writer.failure)))
