"""Sees a run through from code that is not async, and winds it up on a signal."""

import os
import signal
import threading
from collections.abc import AsyncIterator, Awaitable, Callable

import trio

from engine.app.supervise import Watcher
from engine.journal.folder import RunFolder
from engine.reports.follow import Display, Follower
from engine.run.stop import Stop
from sandbox import open_nursery

Launch = Callable[[Stop, Watcher], Awaitable[RunFolder | None]]


def drive(launch: Launch, display: Display, stop: Stop) -> RunFolder | None:
    """None if it was stopped before it began."""
    follower = Follower(display)

    async def with_signals() -> RunFolder | None:
        if threading.current_thread() is not threading.main_thread():
            return await launch(stop, follower)
        # A run that was started under nohup is meant to outlast its terminal.
        hangup = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, *hangup) as signals:
            async with open_nursery() as nursery:
                nursery.start_soon(_stop_on_signal, signals, stop)
                folder = await launch(stop, follower)
                nursery.cancel_scope.cancel()
        return folder

    try:
        return trio.run(with_signals)
    finally:
        follower.finish()


async def _stop_on_signal(signals: AsyncIterator[int], stop: Stop) -> None:
    """The first signal winds the run up. A later one leaves at once, as a crash would."""
    first = None
    async for number in signals:
        # Wrappers such as `timeout` pass on a signal that the whole group has had already.
        if first is not None and trio.current_time() - first > 1:
            os._exit(128 + number)
        first = first or trio.current_time()
        stop.request("interrupted", f"stopped by {signal.Signals(number).name}", 128 + number)
