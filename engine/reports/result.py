"""`result.json`, from the run's state."""

from collections import Counter, defaultdict
from typing import Any

from engine.run.codec import plain
from engine.run.events import FORMAT, CheckEnded, Verdict
from engine.run.state import CONFIRMER, Evidence, RunState, TaskState
from workers import Usage

Json = dict[str, Any]


def result_of(state: RunState) -> Json:
    """A run that has not ended has the status `running`, and no exit code."""
    ended = state.ended
    return {
        "format": FORMAT,
        "run": state.id,
        "status": ended.status if ended else "running",
        "exit_code": ended.exit_code if ended else None,
        "reason": ended.reason if ended else "",
        "base": state.started.base,
        "head": state.delivered,
        "branch": ended.branch if ended else None,
        "sandbox": state.sandbox,
        "seconds": round(state.elapsed, 3),
        "usage": _usage(state.usage),
        "spend": {
            kind: {name: _usage(usage) for name, usage in table.items()}
            for kind, table in spend_of(state).items()
        },
        "tasks": [_task(task) for task in state.tasks.values()],
        "final": _final(state),
        "validators": _records(state),
        "warnings": list(state.warnings),
    }


def spend_of(state: RunState) -> dict[str, dict[str, Usage]]:
    """The usage by task, by role and by model."""
    tables: dict[str, dict[str, Usage]] = {k: defaultdict(Usage) for k in ("task", "role", "model")}
    for (name, model), usage in state.spend.items():
        tables["model"][model] += usage
        if session := state.sessions.get(name):
            tables["task"][session.started.task or "final"] += usage
            tables["role"][session.started.role] += usage
    return tables


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens,
        "cached_tokens": usage.cached_tokens,
        "output_tokens": usage.output_tokens,
        "cost_usd": None if usage.cost_usd is None else round(usage.cost_usd, 10),
        **({"estimated": True} if usage.estimated else {}),
    }


def _task(task: TaskState) -> Json:
    last = task.last.evidence if task.last else Evidence()
    return {
        "id": task.id,
        "status": task.status,
        "reason": task.reason,
        "attempts": task.attempts,
        "commit": task.commit,
        "optional": task.outline.optional,
        **_evidence(last),
        "verdicts": [verdict_json(v) for r in task.rounds for v in r.evidence.verdicts.values()],
    }


def _final(state: RunState) -> Json | None:
    if (final := state.final) is None:
        return None
    evidence = state.whole.get(final.commit, Evidence())
    return {
        "status": final.status,
        "reason": final.reason,
        "commit": final.commit,
        **_evidence(evidence),
        "verdicts": [verdict_json(verdict) for verdict in evidence.verdicts.values()],
    }


def _evidence(evidence: Evidence) -> Json:
    confirmation = evidence.verdicts.get(CONFIRMER)
    return {
        "confirmed": confirmation is not None and confirmation.verdict == "pass",
        "checks": [_check(check) for check in evidence.checks.values()],
        "notes": list(evidence.rules.notes) if evidence.rules else [],
    }


def _check(check: CheckEnded) -> Json:
    extras = {"reason": check.reason, "flaky": check.flaky, "tests": check.tests}
    return {"name": check.name, "status": check.status} | {k: v for k, v in extras.items() if v}


def verdict_json(verdict: Verdict) -> Json:
    return {
        "role": verdict.role,
        "judge": verdict.judge,
        "attempt": verdict.attempt,
        "commit": verdict.commit,
        "model": verdict.model,
        "verdict": verdict.verdict,
        "summary": verdict.summary,
        "findings": [
            {key: value for key, value in plain(finding).items() if value is not None}
            for finding in verdict.findings
        ],
    }


def _records(state: RunState) -> list[Json]:
    """Each validator's passes and fails, and what the confirmer made of its passes."""
    tallies = {name: Counter[str]() for name in state.started.judges if name != CONFIRMER}
    gates = [r.evidence for task in state.tasks.values() for r in task.rounds]
    for evidence in (*gates, *state.whole.values()):
        confirmation = evidence.verdicts.get(CONFIRMER)
        for name, tally in tallies.items():
            if verdict := evidence.verdicts.get(name):
                tally["passed" if verdict.verdict == "pass" else "failed"] += 1
                if confirmation:
                    tally["confirmed" if confirmation.verdict == "pass" else "overruled"] += 1
    counts = ("passed", "failed", "confirmed", "overruled")
    return [{"name": name} | {key: tally[key] for key in counts} for name, tally in tallies.items()]
