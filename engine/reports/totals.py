"""Totals over a project's runs, as `engine stats --json` prints them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypedDict

from engine.reports.kept_runs import DAMAGED, JudgeTally, KeptRun, WorkerTally
from engine.text import counted, dollars


class WorkerTotals(TypedDict):
    model: str
    tasks: int
    passed: int
    pass_rate: float | None
    cost_usd: float | None
    cost_per_passed_task: float | None


class JudgeTotals(TypedDict):
    judge: str
    model: str | None
    passed: int
    failed: int
    confirmed: int
    overruled: int
    overruled_rate: float | None  # of its passes that the confirmer ruled on


class Totals(TypedDict):
    runs: int
    passed: int
    damaged: int
    cost_usd: float
    unpriced: int  # how many runs are left out of `cost_usd`, the damaged ones too
    workers: list[WorkerTotals]
    judges: list[JudgeTotals]


def totals_of(runs: Sequence[KeptRun]) -> Totals:
    workers: dict[str, list[WorkerTally]] = defaultdict(list)
    judges: dict[tuple[str, str | None], list[JudgeTally]] = defaultdict(list)
    for run in runs:
        for worker in run.workers:
            workers[worker.model].append(worker)
        for judge in run.judges:
            if judge.passed or judge.failed:
                judges[judge.judge, judge.model].append(judge)
    return {
        "runs": len(runs),
        "passed": sum(run.status == "passed" for run in runs),
        "damaged": sum(run.status == DAMAGED for run in runs),
        "cost_usd": round(sum(run.cost_usd or 0.0 for run in runs), 10),
        "unpriced": sum(run.cost_usd is None for run in runs),
        "workers": list(map(_worker, workers.values())),
        "judges": list(map(_judge, judges.values())),
    }


def describe_totals(totals: Totals) -> str:
    return ", ".join(_facts(totals)) + "."


def cost_text(cost: float | None) -> str:
    return "unknown" if cost is None else dollars(cost)


def _facts(totals: Totals) -> Iterator[str]:
    yield counted(totals["runs"], "run")
    yield f"{totals['passed']} passed"
    if totals["damaged"]:
        yield f"{totals['damaged']} damaged"
    yield f"{dollars(totals['cost_usd'])} spent"
    if totals["unpriced"]:
        yield f"not counting {counted(totals['unpriced'], 'run')} of unknown cost"


def _worker(tallies: Sequence[WorkerTally]) -> WorkerTotals:
    tasks, passed = sum(each.tasks for each in tallies), sum(each.passed for each in tallies)
    costs = [each.cost_usd for each in tallies]
    cost = None if None in costs else round(sum(filter(None, costs), 0.0), 10)
    return {
        "model": tallies[0].model,
        "tasks": tasks,
        "passed": passed,
        "pass_rate": _ratio(passed, tasks),
        "cost_usd": cost,
        "cost_per_passed_task": _ratio(cost, passed),
    }


def _judge(tallies: Sequence[JudgeTally]) -> JudgeTotals:
    confirmed = sum(each.confirmed for each in tallies)
    overruled = sum(each.overruled for each in tallies)
    return {
        "judge": tallies[0].judge,
        "model": tallies[0].model,
        "passed": sum(each.passed for each in tallies),
        "failed": sum(each.failed for each in tallies),
        "confirmed": confirmed,
        "overruled": overruled,
        "overruled_rate": _ratio(overruled, confirmed + overruled),
    }


def _ratio(part: float | None, whole: int) -> float | None:
    return round(part / whole, 10) if whole and part is not None else None
