"""Leaves a message for a run, for the commands that steer it."""

from argparse import Namespace

from engine.cli.output import at_worst_a_warning, show
from engine.journal.events import MessageKind
from engine.journal.folder import RunFolder
from engine.journal.inbox import leave_message
from engine.reports.final_summary import name_of


def send_message(
    arguments: Namespace, kind: MessageKind, task: str | None = None, text: str = ""
) -> int:
    folder = RunFolder.find(arguments.folder)
    live = leave_message(folder, kind, task, text)
    saved = f"Saved. It takes effect with: engine resume {name_of(folder)}"
    with at_worst_a_warning():
        show(["Sent." if live else saved])
    return 0
