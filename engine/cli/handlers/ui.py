"""`engine ui`: serves a run's page, and the list of the project's runs."""

import os
import sys
import threading
import webbrowser
from argparse import Namespace
from contextlib import suppress

from engine.cli.output import emit
from engine.journal.folder import RunFolder
from engine.reports.pages.server import PageServer

_NOTICE = (
    'The link "All runs" lists this project\'s runs. Whoever has this address can steer them all.\n'
    "Ctrl-C stops only the page."
)


def ui(arguments: Namespace) -> int:
    with PageServer(RunFolder.find(arguments.folder), arguments.port) as server:
        emit(server.url, sys.stdout)
        emit(_NOTICE, sys.stderr)
        if not arguments.no_open and _has_a_screen():
            opening = (server.url_for_once,)
            threading.Thread(target=webbrowser.open, args=opening, daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.serve_forever()
    return 0


def _has_a_screen() -> bool:
    """Without one, `webbrowser` would hand the terminal to a text browser."""
    return sys.platform == "darwin" or any(
        map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))
    )
