"""`status`, `show` and `verdicts`: they read a run's journal, live or ended."""

from argparse import Namespace

from engine.cli import output
from engine.errors import Refusal
from engine.journal.codec import read_records, replay
from engine.journal.folder import RunFolder
from engine.journal.state import RunState
from engine.reports.final_summary import describe_run
from engine.reports.result import result_of, verdicts_of
from engine.reports.selection import Selection
from engine.reports.waits import describe_waits


def status(arguments: Namespace) -> int:
    folder = RunFolder.find(arguments.folder)
    if arguments.watch and folder.is_live():
        from engine.cli.displays import choose_display
        from engine.reports.follow import watch

        watch(folder, choose_display())
    live, state = folder.is_live(), replay(folder.events)
    if arguments.json:
        output.show_json(result_of(state, live=live), indent=2)
    else:
        headline, *rest = describe_run(state, folder, live=live)
        waits = describe_waits(read_records(folder.events)) if live else []
        output.show([headline, *waits, *rest])
    return 0


def show(arguments: Namespace) -> int:
    from engine.reports.transcript import transcript

    folder, _, selection = find_part(arguments)
    if not (lines := transcript(read_records(folder.events), selection, arguments.role)):
        raise Refusal("Nothing in the run matches that. `engine show` alone prints all of it.")
    output.page(lines)
    return 0


def verdicts(arguments: Namespace) -> int:
    folder, _, selection = find_part(arguments)
    for verdict in verdicts_of(read_records(folder.events)):
        if selection.holds(verdict["task"], verdict["attempt"]):
            output.show_json(verdict)
    return 0


def find_part(arguments: Namespace) -> tuple[RunFolder, RunState, Selection]:
    """From `[DIR] [TASK]`, where a lone word that names no run may be a task of the latest."""
    try:
        folder = RunFolder.find(arguments.folder)
    except Refusal as no_run:
        if arguments.folder is None or arguments.task is not None:
            raise
        try:
            state = replay((folder := RunFolder.find(None)).events)
            return folder, state, Selection.of(state, str(arguments.folder), arguments.attempt)
        except Refusal as no_task:
            raise Refusal(f"{no_run} {no_task}") from None
    state = replay(folder.events)
    return folder, state, Selection.of(state, arguments.task, arguments.attempt)
