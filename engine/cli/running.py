"""`run`, `review` and `resume`."""

import os
import signal
import sys
from argparse import Namespace
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import trio

from engine.cli.output import emit
from engine.cli.watcher import LineWatcher
from engine.preflight.prepare import Options
from engine.reports.closing import describe_run
from engine.run.codec import replay
from engine.run.conduct import Watcher
from engine.run.folder import RunFolder
from engine.run.launch import resume_run, start_run
from engine.run.stop import Stop
from engine.scopes import open_nursery

Launch = Callable[[Stop, Watcher], Awaitable[RunFolder | None]]


def run(arguments: Namespace) -> int:
    options = _options(arguments, branch=arguments.branch, dirty=arguments.dirty)
    return _see_through(partial(start_run, arguments.file, options), arguments)


def review(arguments: Namespace) -> int:
    return _see_through(
        partial(start_run, arguments.file, _options(arguments, review=True)), arguments
    )


def resume(arguments: Namespace) -> int:
    launch = partial(
        resume_run,
        RunFolder.find(arguments.folder),
        repo=arguments.repo,
        limits=dict(arguments.limit),
        retry_failed=arguments.retry_failed,
        sandbox=arguments.sandbox,
        show_provider_errors=arguments.show_provider_errors,
    )
    return _see_through(launch, arguments)


def _options(
    arguments: Namespace, *, branch: str | None = None, dirty: bool = False, review: bool = False
) -> Options:
    return Options(
        out=arguments.out,
        inputs=dict(arguments.input),
        base=arguments.base,
        sandbox=arguments.sandbox,
        models=arguments.model,
        show_provider_errors=arguments.show_provider_errors,
        branch=branch,
        dirty=dirty,
        review=review,
    )


def _see_through(launch: Launch, arguments: Namespace) -> int:
    watcher, stop = LineWatcher(as_json=arguments.json), Stop()

    async def with_signals() -> RunFolder | None:
        # A run that was started under nohup is meant to outlast its terminal.
        hangup = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup) as signals:
            async with open_nursery() as nursery:
                nursery.start_soon(_stop_on_signal, signals, stop)
                folder = await launch(stop, watcher)
                nursery.cancel_scope.cancel()
        return folder

    try:
        folder = trio.run(with_signals)
    finally:
        watcher.finish()
    if folder is None:
        return stop.exit_code or 130
    state = replay(folder.events)  # as it was written down, with its secrets masked
    emit("\n" + describe_run(state, folder), sys.stderr if arguments.json else sys.stdout)
    assert state.ended is not None
    return state.ended.exit_code


async def _stop_on_signal(signals: AsyncIterator[int], stop: Stop) -> None:
    """The first signal winds the run up. A later one leaves at once, as a crash would."""
    first = None
    async for number in signals:
        # Wrappers such as `timeout` pass on a signal that the whole group has had already.
        if first is not None and trio.current_time() - first > 1:
            os._exit(128 + number)
        first = first or trio.current_time()
        stop.request("interrupted", f"stopped by {signal.Signals(number).name}", 128 + number)
