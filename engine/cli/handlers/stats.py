"""`engine stats`: adds up this project's runs."""

from argparse import Namespace

from engine.cli.columns import columns
from engine.cli.output import show, show_json
from engine.journal.folder import kept_folders
from engine.reports.kept_runs import NO_RUN, read_runs
from engine.reports.styled import Line, bold
from engine.reports.totals import JudgeTotals, WorkerTotals, cost_text, describe_totals, totals_of
from engine.text import one_line

_WORKERS = ("worker", "tasks passed", "cost", "for each passed task")
_JUDGES = ("judge", "passed", "failed", "passes overruled")


def stats(arguments: Namespace) -> int:
    totals = totals_of(read_runs(kept_folders()))
    if arguments.json:
        show_json(totals)
        return 0
    lines: list[Line] = [[bold(describe_totals(totals)) if totals["runs"] else NO_RUN]]
    if totals["workers"]:
        lines += [[], *columns(_WORKERS, map(_worker, totals["workers"]))]
    if totals["judges"]:
        lines += [[], *columns(_JUDGES, map(_judge, totals["judges"]))]
    show(lines)
    return 0


def _worker(worker: WorkerTotals) -> Line:
    return [
        one_line(worker["model"], 60),
        _share(worker["passed"], worker["tasks"]),
        cost_text(worker["cost_usd"]),
        cost_text(worker["cost_per_passed_task"]) if worker["passed"] else "-",
    ]


def _judge(judge: JudgeTotals) -> Line:
    return [
        one_line(", ".join(filter(None, (judge["judge"], judge["model"]))), 60),
        str(judge["passed"]),
        str(judge["failed"]),
        _share(judge["overruled"], judge["confirmed"] + judge["overruled"]),
    ]


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})" if whole else "-"
