"""Turns SIGINT, SIGTERM and SIGHUP into a request to stop the run."""

import os
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio

from engine.journal.failures import Failure
from engine.run.stop import Stop
from sandbox import open_helpers

# Wrappers such as `timeout` pass on a signal that the whole group has had already.
_ECHO_SECONDS = 1


@asynccontextmanager
async def stopping_on_signals(stop: Stop) -> AsyncIterator[None]:
    """Listen for signals until the block ends. Only the main thread can, so others do nothing."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    numbers = [signal.SIGINT, signal.SIGTERM]
    # A run that was started under nohup is meant to outlast its terminal.
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    with trio.open_signal_receiver(*numbers) as signals:
        async with open_helpers() as helpers:
            helpers.start_soon(_watch_signals, signals, stop)
            yield


async def _watch_signals(signals: AsyncIterator[int], stop: Stop) -> None:
    """The first signal stops the run cleanly. A later one leaves at once, as a crash would."""
    number = await anext(signals)
    first_at = trio.current_time()
    stop.request(Failure("signal", f"stopped by {signal.Signals(number).name}"), 128 + number)
    async for number in signals:
        if trio.current_time() - first_at > _ECHO_SECONDS:
            os._exit(128 + number)
