"""All that the page shows of a run but its diffs, as JSON."""

from typing import Any

import attrs

from engine.journal.codec import plain
from engine.journal.grants import waivers_to_approve
from engine.journal.state import PLAN, RunState, TaskState
from engine.reports.accounts import UNVERIFIED
from engine.reports.evidence import changed_nothing, grounds_of
from engine.reports.headline import status_title
from engine.reports.history import History, TimelineSpan
from engine.reports.next_commands import Situation
from engine.reports.outlook import outlook_of
from engine.reports.pages.diffs import key_of, parent_commit
from engine.reports.pages.gates import GateModels, PageJson, answer_model
from engine.reports.pages.graph import task_graph
from engine.reports.result import spend_of
from engine.reports.run_warnings import other_warnings
from engine.reports.rungs import rung_rows
from engine.reports.styled import render
from engine.text import printable
from workers import Usage

_ROOM_FOR_ACTIONS = 10_000
# A message's text is not shown until an engine has taken it in, and masked it.
_ANSWERED = {"status": "passed", "text": "The answer to its question is saved."}


def page_model(history: History) -> PageJson:
    state, now, gates = history.state, history.situation(), GateModels(history)
    spend = spend_of(state)
    most_actions = _ROOM_FOR_ACTIONS // max(1, len(state.sessions))
    return {
        **attrs.asdict(outlook_of(now), recurse=False),
        "run": state.id,
        "grounds": [attrs.asdict(each) for each in grounds_of(state)],
        "heading": state.title,
        "goal": state.started.goal,
        "review": state.is_review,
        "base": state.started.base,
        "head": state.delivered,
        "whole_diff": key_of(state.started.base, state.head) if state.delivered else None,
        "parent": _parent(state),
        "branch": None if changed_nothing(state) else state.branch,
        "sandbox": state.sandbox,
        "began": state.began,
        "now": state.now,
        "elapsed": state.elapsed,
        "limits": plain(state.limits),
        "usage": plain(state.usage),
        "spend": {kind: plain(list(spend[kind].items())) for kind in ("role", "model")},
        "rungs": [(label, render(line)) for label, line in rung_rows(state)],
        "judges": state.started.judges,
        "warnings": other_warnings(state),
        "account_label": UNVERIFIED,
        "baseline": [gates.check(check) for check in state.baseline.values()],
        "plan": _plan(now),
        "graph": [attrs.asdict(n) for n in task_graph([t.outline for t in state.tasks.values()])],
        "tasks": [_task(task, now, gates, spend["task"][task.id]) for task in state.tasks.values()],
        "final": gates.finals(),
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


def _parent(state: RunState) -> PageJson | None:
    parent, commit = state.started.parent, parent_commit(state)
    if parent is None:
        return None
    return {
        "run": parent.run,
        "text": parent.text,
        "merged_ref": parent.merged_ref,
        "chain_usage": plain(state.chain_usage),
        "diff": commit and key_of(commit, state.head),
    }


def _plan(now: Situation) -> PageJson | None:
    state = now.state
    if state.plan is None or state.plan.plan is None:
        return None
    answer = state.plan_decision or now.unread_answer(PLAN)
    return {
        "held": state.plan_held and answer is None,
        "answer": answer_model(answer),
        "tasks": state.plan.plan,
    }


def _task(task: TaskState, now: Situation, gates: GateModels, usage: Usage) -> PageJson:
    unread_answer = now.unread_answer(task.id)
    is_the_goal = now.state.started.goal.startswith(task.outline.prompt)
    is_answered = task.open_question is not None and now.has_unread_say(task.id)
    return {
        "id": task.id,
        "prompt": "" if is_the_goal else task.outline.prompt,
        "needs": task.outline.needs,
        "inherited": task.inherited,
        "optional": task.outline.optional,
        "status": _status_of(task, live=now.live),
        "reason": "" if task.standing == "paused" else task.reason,
        "held": task.held and unread_answer is None,
        "question": None if is_answered else task.open_question,
        "unread_answer": _ANSWERED if is_answered else answer_model(unread_answer),
        "to_grant": len(waivers_to_approve(now.state, task)),
        "said": task.said,
        "account": task.account,
        "usage": plain(usage),
        "rounds": [gates.of_round(task, each) for each in task.rounds],
    }


def _status_of(task: TaskState, *, live: bool) -> str:
    """Nothing is running or pending while no engine is."""
    stopped = {} if live else {"running": "interrupted", "pending": "not started"}
    return stopped.get(task.standing) or status_title(task.standing, task.code)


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
        "rung": session.started.rung,
        "reason": session.ended.reason if session.ended else "",
        "usage": plain(session.ended.usage) if session.ended else None,
        "actions": [(action.tool, action.text, action.failed) for action in actions],
        "earlier": span.action_count - len(actions),
    }
