"""All that the page shows of a run but its diffs, as JSON."""

from collections import Counter
from typing import Any

import attrs

from engine.journal.codec import plain
from engine.journal.events import CheckEnded, Verdict
from engine.journal.state import Evidence, Round, RunState, TaskState
from engine.reports.findings import overruling, placed
from engine.reports.history import History, Span
from engine.reports.pages.diffs import key_of
from engine.reports.pages.graph import task_graph
from engine.reports.result import spend_of
from engine.reports.steps import step_names
from engine.text import printable
from workers import Usage

Json = dict[str, Any]

_ROOM_FOR_STEPS = 10_000
_ROOM_FOR_OUTPUT = 2_000_000


def page_model(history: History) -> Json:
    state, (status, reason) = history.state, history.standing
    spend = spend_of(state)
    steps = _ROOM_FOR_STEPS // max(1, len(state.sessions))
    return {
        "run": state.id,
        "folder": state.id if history.folder.path.name == state.id else str(history.folder.path),
        "status": status,
        "reason": reason,
        "goal": state.started.goal,
        "review": state.started.launch.review,
        "base": state.started.base,
        "head": state.delivered,
        "branch": state.branch,
        "sandbox": state.sandbox,
        "began": state.began,
        "now": state.now,
        "elapsed": state.elapsed,
        "limits": plain(state.limits),
        "usage": plain(state.usage),
        "spend": {kind: plain(list(spend[kind].items())) for kind in ("role", "model")},
        "judges": state.started.judges,
        "warnings": list(state.warnings),
        "baseline": [_check(check, state) for check in state.baseline.values()],
        "plan": _plan(state),
        "graph": [attrs.asdict(n) for n in task_graph([t.outline for t in state.tasks.values()])],
        "tasks": [_task(task, history, spend["task"][task.id]) for task in state.tasks.values()],
        "final": [_final(commit, state) for commit in state.whole],
        "spans": [_span(span, history, steps) for span in history.spans],
    }


def tidied(value: Any) -> Any:
    """Without the control codes, and the marks that turn text around."""
    if isinstance(value, str):
        return value if value.isprintable() else printable(value)
    if isinstance(value, list | tuple):
        return [tidied(item) for item in value]
    if isinstance(value, dict):
        return {key: tidied(item) for key, item in value.items()}
    return value


def _plan(state: RunState) -> Json | None:
    if state.plan is None or state.plan.plan is None:
        return None
    return {"held": state.plan_held and state.plan_decision is None, "tasks": state.plan.plan}


def _task(task: TaskState, history: History, usage: Usage) -> Json:
    status = task.standing
    return {
        "id": task.id,
        "needs": task.outline.needs,
        "optional": task.outline.optional,
        "status": "interrupted" if status == "running" and not history.live else status,
        "reason": task.reason,
        "held": task.held,
        "said": task.said,
        "usage": plain(usage),
        "rounds": [_round(task, each, history) for each in task.rounds],
    }


def _round(task: TaskState, each: Round, history: History) -> Json:
    return {
        "round": each.number,
        "attempt": each.attempt,
        "status": each.ended.status if each.ended else None,
        "reason": each.ended.reason if each.ended else "",
        "commit": each.commit,
        "withheld": each.withheld,
        "diff": each.commit and key_of(each.onto, each.commit),
        "returned": history.returns.get((task.id, each.number)),
        **_evidence(each.evidence, history.state),
    }


def _final(commit: str, state: RunState) -> Json:
    final = state.final if state.final and state.final.commit == commit else None
    return {
        "round": 0,
        "status": final.status if final else None,
        "reason": final.reason if final else "",
        "commit": commit,
        "diff": key_of(state.started.base, commit),
        **_evidence(state.whole[commit], state),
    }


def _evidence(evidence: Evidence, state: RunState) -> Json:
    rules = evidence.rules
    return {
        "steps": [_step(name, evidence) for name in step_names(evidence)],
        "rules": rules and {"faults": rules.faults, "notes": rules.notes},
        "checks": [_check(check, state) for check in evidence.checks.values()],
        "verdicts": [_verdict(verdict, state) for verdict in evidence.verdicts.values()],
        "overruled": overruling(evidence) is not None,
    }


def _step(name: str, evidence: Evidence) -> Json:
    ended = evidence.steps.get(name)
    if ended is None:
        return {"name": name}
    return {"name": name, "status": ended.status, "reason": ended.reason}


def _check(check: CheckEnded, state: RunState) -> Json:
    return {
        "name": check.name,
        "owner": check.owner if check.owner != check.task else None,
        "status": check.status,
        "reason": check.reason,
        "output": check.output[-(_ROOM_FOR_OUTPUT // (1 + len(state.tasks))) :],
        "seconds": check.seconds,
        "tests": +Counter(check.tests),
        "flaky": check.flaky,
    }


def _verdict(verdict: Verdict, state: RunState) -> Json:
    return {
        "role": verdict.role,
        "judge": verdict.judge,
        "model": verdict.model,
        "verdict": verdict.verdict,
        "summary": verdict.summary,
        "findings": [plain(placed(finding, state)) for finding in verdict.findings],
    }


def _span(span: Span, history: History, most_steps: int) -> Json:
    cut_off = span.end is None and not history.live
    shown = {
        "task": span.task,
        "round": span.round,
        "name": span.name,
        "role": "check",
        "status": "aborted" if cut_off else span.status,
        "start": round(span.start, 3),
        "end": history.state.elapsed if cut_off else span.end and round(span.end, 3),
    }
    if (session := history.state.sessions.get(span.session or "")) is None:
        return shown
    steps = list(span.steps)[-max(most_steps, 1) :] if most_steps or span.end is None else []
    return shown | {
        "id": span.session,
        "role": session.started.role,
        "model": session.started.model or session.started.backend,
        "reason": session.ended.reason if session.ended else "",
        "usage": plain(session.ended.usage) if session.ended else None,
        "steps": [(step.tool, step.text, step.failed) for step in steps],
        "earlier": span.steps_taken - len(steps),
    }
