"""Leaves a message for a run, for the commands that steer it."""

from argparse import Namespace
from collections.abc import Sequence

from engine.cli.output import at_worst_a_warning, show
from engine.journal.codec import replay
from engine.journal.events import MessageKind, Waiver
from engine.journal.folder import RunFolder
from engine.journal.inbox import post_message
from engine.reports.acknowledgement import acknowledgement
from engine.reports.final_summary import name_of
from engine.reports.next_commands import Situation
from engine.text import counted, one_line
from engine.waivers.showing import title_of


def send_message(
    arguments: Namespace, kind: MessageKind, task: str | None = None, text: str = ""
) -> int:
    folder = RunFolder.find(arguments.folder)
    posted = post_message(folder, kind, task, text)
    now = Situation.of(replay(folder.events), folder, name_of(folder), live=posted.live)
    with at_worst_a_warning():
        show([*_granting(posted.granted), acknowledgement(now, kind, task)])
    return 0


def _granting(waivers: Sequence[Waiver]) -> list[str]:
    if not waivers:
        return []
    lines = [f"  {each.id}  {title_of(each)}, in `{one_line(each.check, 60)}`" for each in waivers]
    return [f"This grants {counted(len(waivers), 'waiver')}:", *lines]
