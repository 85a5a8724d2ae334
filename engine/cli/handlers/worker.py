"""`engine worker`: runs other machines' attempts."""

import signal
import sys
from argparse import Namespace

import trio

from engine.cli.output import show
from engine.clock import run_awake
from engine.remote import needing_extra
from sandbox import open_nursery


def worker(arguments: Namespace) -> int:
    with needing_extra():
        from engine.remote.worker import serve

    async def until_signalled() -> int:
        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with open_nursery() as nursery:
                nursery.start_soon(serve, arguments.on, arguments.store, arguments.slots, _say)
                number = await anext(signals)
                nursery.cancel_scope.cancel()
        return 128 + number

    return run_awake(until_signalled)


def _say(text: str) -> None:
    show([text], sys.stderr)
