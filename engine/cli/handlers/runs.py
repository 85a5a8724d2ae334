"""`engine runs`: lists this project's runs."""

from argparse import Namespace

from engine.cli.columns import columns
from engine.cli.output import page, show, show_json
from engine.journal.codec import timestamp
from engine.journal.folder import kept_folders
from engine.reports.kept_runs import NO_RUN, KeptRun, read_runs
from engine.reports.styled import Line, by_status
from engine.reports.totals import cost_text
from engine.text import one_line


def runs(arguments: Namespace) -> int:
    kept = read_runs(kept_folders())
    if arguments.json:
        for run in kept:
            show_json(_as_json(run))
    elif kept:
        page(columns(("run", "status", "cost", "goal"), map(_row, kept)))
    else:
        show([NO_RUN])
    return 0


def _row(run: KeptRun) -> Line:
    status = by_status(run.status, one_line(run.status))
    return [one_line(run.run), status, cost_text(run.cost_usd), run.subject]


def _as_json(run: KeptRun) -> dict[str, object]:
    return {
        "run": run.run,
        "status": run.status,
        "goal": run.goal,
        "cost_usd": run.cost_usd,
        "branch": run.branch,
        "folder": str(run.folder),
        "began": timestamp(run.began),
        "seconds": run.seconds,
        "command": run.command,
        "parent": run.parent,
        "reason": run.reason,
    }
