"""`result.json`, from the run's state."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from engine.journal.codec import Record, to_event
from engine.journal.events import FORMAT, CheckEnded, Finding, Verdict
from engine.journal.state import CONFIRMER, Evidence, RunState, TaskState
from engine.reports import shapes
from engine.reports.selection import FINAL
from workers import Usage


def result_of(state: RunState, *, live: bool) -> shapes.Result:
    """A run that has not ended has no exit code."""
    ended, (status, reason) = state.ended, state.standing(live=live)
    return {
        "format": FORMAT,
        "run": state.id,
        "status": status,
        "exit_code": ended.exit_code if ended else None,
        "reason": reason,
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


def verdicts_of(records: Iterable[Record]) -> Iterator[shapes.Verdict]:
    """Every verdict of a journal, in the order that they were given."""
    for record in records:
        if record["type"] == Verdict.type and isinstance(event := to_event(record), Verdict):
            yield _verdict(event)


def spend_of(state: RunState) -> dict[str, dict[str, Usage]]:
    """The usage by task, by role and by model."""
    tables: dict[str, dict[str, Usage]] = {k: defaultdict(Usage) for k in ("task", "role", "model")}
    for (name, model), usage in state.spend.items():
        tables["model"][model] += usage
        if session := state.sessions.get(name):
            tables["task"][session.started.task or FINAL] += usage
            tables["role"][session.started.role] += usage
    return tables


def _usage(usage: Usage) -> shapes.Usage:
    shaped: shapes.Usage = {
        "input_tokens": usage.input_tokens,
        "cached_tokens": usage.cached_tokens,
        "output_tokens": usage.output_tokens,
        "cost_usd": None if usage.cost_usd is None else round(usage.cost_usd, 10),
    }
    if usage.estimated:
        shaped["estimated"] = True
    return shaped


def _task(task: TaskState) -> shapes.TaskResult:
    gates = [each.evidence for each in task.rounds] or [Evidence()]
    return {
        "id": task.id,
        "status": task.status,
        "attempts": task.attempts,
        "optional": task.outline.optional,
        **_gate(task.reason, task.commit, gates),
    }


def _final(state: RunState) -> shapes.FinalResult | None:
    if (final := state.final) is None:
        return None
    evidence = state.whole.get(final.commit, Evidence())
    return {"status": final.status, **_gate(final.reason, final.commit, [evidence])}


def _gate(reason: str, commit: str | None, gates: list[Evidence]) -> shapes.GateResult:
    last = gates[-1]
    confirmation = last.verdicts.get(CONFIRMER)
    return {
        "reason": reason,
        "commit": commit,
        "confirmed": confirmation is not None and confirmation.verdict == "pass",
        "checks": [_check(check) for check in last.checks.values()],
        "notes": list(last.rules.notes) if last.rules else [],
        "verdicts": [_verdict(v) for evidence in gates for v in evidence.verdicts.values()],
    }


def _check(check: CheckEnded) -> shapes.CheckResult:
    shaped: shapes.CheckResult = {"name": check.name, "status": check.status}
    if check.reason:
        shaped["reason"] = check.reason
    if check.flaky:
        shaped["flaky"] = True
    if check.tests:
        shaped["tests"] = dict(check.tests)
    return shaped


def _verdict(verdict: Verdict) -> shapes.Verdict:
    return {
        "task": verdict.task,
        "role": verdict.role,
        "judge": verdict.judge,
        "attempt": verdict.attempt,
        "commit": verdict.commit,
        "model": verdict.model,
        "verdict": verdict.verdict,
        "summary": verdict.summary,
        "findings": [_finding(finding) for finding in verdict.findings],
    }


def _finding(finding: Finding) -> shapes.Finding:
    shaped: shapes.Finding = {"severity": finding.severity, "message": finding.message}
    if finding.file is not None:
        shaped["file"] = finding.file
    if finding.line is not None:
        shaped["line"] = finding.line
    return shaped


def _records(state: RunState) -> list[shapes.ValidatorRecord]:
    tallies = {name: Counter[str]() for name in state.started.judges if name != CONFIRMER}
    gates = [r.evidence for task in state.tasks.values() for r in task.rounds]
    for evidence in (*gates, *state.whole.values()):
        confirmation = evidence.verdicts.get(CONFIRMER)
        for name, tally in tallies.items():
            if verdict := evidence.verdicts.get(name):
                tally["passed" if verdict.verdict == "pass" else "failed"] += 1
                if confirmation:
                    tally["confirmed" if confirmation.verdict == "pass" else "overruled"] += 1
    return [
        {
            "name": name,
            "passed": tally["passed"],
            "failed": tally["failed"],
            "confirmed": tally["confirmed"],
            "overruled": tally["overruled"],
        }
        for name, tally in tallies.items()
    ]
