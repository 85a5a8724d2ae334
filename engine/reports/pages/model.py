"""All that the page shows of a run but its diffs, as JSON."""

from collections import Counter, defaultdict
from typing import Any

import attrs

from engine.journal.codec import plain
from engine.journal.events import CheckEnded, Verdict
from engine.journal.grants import waivers_to_approve
from engine.journal.state import Evidence, Round, RunState, TaskState
from engine.reports import waivers
from engine.reports.criteria import RuledCriterion, criteria_in, standing_of
from engine.reports.evidence import changed_nothing, grounds_of, other_warnings, what_it_ran
from engine.reports.findings import (
    JudgeFinding,
    findings_at,
    mended_findings,
    overruling,
    standing_findings,
)
from engine.reports.history import History, TimelineSpan
from engine.reports.pages.diffs import key_of
from engine.reports.pages.graph import task_graph
from engine.reports.remedies import gate_remedies
from engine.reports.result import spend_of
from engine.reports.steps import notes_by_step, step_names
from engine.text import printable
from workers import Usage

PageJson = dict[str, Any]

_ROOM_FOR_ACTIONS = 10_000
_ROOM_FOR_OUTPUT = 2_000_000
_ROOM_FOR_WAIVER_TEXTS = 200  # waivers, shared among the tasks
_LEAST_WAIVER_TEXTS = 3


def page_model(history: History) -> PageJson:
    state, (status, reason) = history.state, history.standing
    spend = spend_of(state)
    most_actions = _ROOM_FOR_ACTIONS // max(1, len(state.sessions))
    return {
        "run": state.id,
        "folder": history.typed_name,
        "status": status,
        "reason": reason,
        "grounds": [attrs.asdict(each) | {"label": each.label} for each in grounds_of(state)],
        "findings": {
            "open": [_finding(each) for each in standing_findings(state)],
            "mended": [_finding(each) for each in mended_findings(state)],
        },
        "waivers": _waiver_headings(state),
        "remedies": gate_remedies(state),
        "goal": state.started.goal,
        "review": state.is_review,
        "base": state.started.base,
        "head": state.delivered,
        "branch": None if changed_nothing(state) else state.branch,
        "sandbox": state.sandbox,
        "began": state.began,
        "now": state.now,
        "elapsed": state.elapsed,
        "limits": plain(state.limits),
        "usage": plain(state.usage),
        "spend": {kind: plain(list(spend[kind].items())) for kind in ("role", "model")},
        "judges": state.started.judges,
        "warnings": other_warnings(state),
        "baseline": [_check(check, state) for check in state.baseline.values()],
        "plan": _plan(state),
        "graph": [attrs.asdict(n) for n in task_graph([t.outline for t in state.tasks.values()])],
        "tasks": [_task(task, history, spend["task"][task.id]) for task in state.tasks.values()],
        "final": [_final(commit, state) for commit in state.whole],
        "spans": [_span(span, history, most_actions) for span in history.spans],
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


def _plan(state: RunState) -> PageJson | None:
    if state.plan is None or state.plan.plan is None:
        return None
    return {"held": state.plan_held and state.plan_decision is None, "tasks": state.plan.plan}


def _task(task: TaskState, history: History, usage: Usage) -> PageJson:
    status = task.standing
    return {
        "id": task.id,
        "needs": task.outline.needs,
        "optional": task.outline.optional,
        "status": "interrupted" if status == "running" and not history.live else status,
        "reason": task.reason,
        "held": task.held,
        "to_grant": len(waivers_to_approve(history.state, task)),
        "said": task.said,
        "usage": plain(usage),
        "rounds": [_round(task, each, history) for each in task.rounds],
    }


def _round(task: TaskState, each: Round, history: History) -> PageJson:
    # A repair that only waits for a person has the final gate's evidence, and no work of its own.
    is_final_gate = history.state.whole.get(each.commit or "") is each.evidence
    parent = history.state.started.base if is_final_gate else each.onto
    return {
        "is_final_gate": is_final_gate,
        "round": each.number,
        "attempt": each.attempt,
        "status": each.ended.status if each.ended else None,
        "reason": each.ended.reason if each.ended else "",
        "commit": each.commit,
        "withheld": each.withheld,
        "diff": each.commit and key_of(parent, each.commit),
        "returned": history.returns.get((task.id, each.number)),
        **_evidence(each.evidence, history.state, task),
    }


def _final(commit: str, state: RunState) -> PageJson:
    final = state.final if state.final and state.final.commit == commit else None
    return {
        "round": 0,
        "status": final.status if final else None,
        "reason": final.reason if final else "",
        "commit": commit,
        "diff": key_of(state.started.base, commit),
        **_evidence(state.whole[commit], state, None),
    }


def _evidence(evidence: Evidence, state: RunState, task: TaskState | None) -> PageJson:
    rules, notes = evidence.rules, notes_by_step(evidence)
    return {
        "steps": [_step(name, evidence, notes.get(name, [])) for name in step_names(evidence)],
        "rules": rules and {"faults": rules.faults},
        "checks": [_check(check, state) for check in evidence.checks.values()],
        "waivers": _waivers(evidence, state, task),
        "verdicts": [_verdict(verdict) for verdict in evidence.verdicts.values()],
        "criteria": [_criterion(each) for each in criteria_in(evidence.verdicts.values())],
        "findings": [_finding(each) for each in findings_at(state, evidence, task)],
        "overruled": overruling(evidence) is not None,
    }


def _waiver_headings(state: RunState) -> list[PageJson]:
    """Return a line for each task that has waivers, for the top of the page."""
    by_task = defaultdict(list)
    for each in waivers.standing_waivers(state):
        by_task[each.task].append(each)
    return [
        {"task": task, "status": own[0].status, "tally": waivers.tally_of(own)}
        for task, own in by_task.items()
    ]


def _waivers(evidence: Evidence, state: RunState, task: TaskState | None) -> PageJson | None:
    reported = waivers.reported_at(state, evidence, task)
    if not reported:
        return None
    share = max(_LEAST_WAIVER_TEXTS, _ROOM_FOR_WAIVER_TEXTS // max(1, len(state.tasks)))
    return {
        "tally": waivers.tally_of(reported),
        "headings": {"edit": waivers.EDIT_HEADING, "failure": waivers.FAILURE_HEADING},
        "list": [_waiver(each, with_texts=index < share) for index, each in enumerate(reported)],
    }


def _waiver(reported: waivers.ReportedWaiver, *, with_texts: bool) -> PageJson:
    waiver = reported.waiver
    shown: PageJson = {
        "id": waiver.id,
        "status": reported.status,
        "standing": reported.standing,
        "subject": waivers.subject_of(waiver),
        "rulings": reported.rulings,
        "facts": waivers.facts_of(waiver),
    }
    if with_texts:
        edit = waivers.edit_of(waiver)
        shown["texts"] = {"edit": edit, "output": waiver.output, "names": waiver.names}
    return shown


def _step(name: str, evidence: Evidence, notes: list[str]) -> PageJson:
    ended = evidence.steps.get(name)
    if ended is None:
        return {"name": name, "notes": notes}
    return {"name": name, "status": ended.status, "reason": ended.reason, "notes": notes}


def _check(check: CheckEnded, state: RunState) -> PageJson:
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


def _verdict(verdict: Verdict) -> PageJson:
    return {
        "role": verdict.role,
        "judge": verdict.judge,
        "model": verdict.model,
        "verdict": verdict.verdict,
        "summary": verdict.summary,
        "ran": what_it_ran(verdict),
    }


def _criterion(criterion: RuledCriterion) -> PageJson:
    return {
        "id": criterion.id,
        "text": criterion.text,
        "status": "passed" if criterion.is_met else "failed",
        "standing": standing_of(criterion.is_met),
        "rulings": criterion.sentences,
    }


def _finding(judged: JudgeFinding) -> PageJson:
    verdict = judged.verdict
    return attrs.asdict(judged.finding) | {
        "judge": verdict.judge,
        "task": verdict.task,
        "standing": judged.standing,
        "is_mended": judged.is_mended,
    }


def _span(span: TimelineSpan, history: History, most_actions: int) -> PageJson:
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
    session = history.state.sessions.get(span.session or "")
    if session is None:
        return shown
    if span.end is None:
        most_actions = max(most_actions, 1)  # what it is doing now
    actions = list(span.actions)[-most_actions:] if most_actions else []
    return shown | {
        "id": span.session,
        "role": session.started.role,
        "model": session.started.model or session.started.backend,
        "reason": session.ended.reason if session.ended else "",
        "usage": plain(session.ended.usage) if session.ended else None,
        "actions": [(action.tool, action.text, action.failed) for action in actions],
        "earlier": span.action_count - len(actions),
    }
