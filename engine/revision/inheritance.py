"""Works out all that a revision takes over from its parent."""

from collections.abc import Mapping
from typing import Any

import attrs

from engine.journal.parent import MergedTask, Parent
from engine.journal.question import Question
from engine.journal.rulings import Grant
from engine.journal.state import RunState
from engine.preflight.prepare import Prepared
from engine.revision.branches import branch_tips
from engine.revision.merging import make_start
from engine.revision.no_effect import without_effect
from engine.revision.parent_run import ParentRun, take_waiting_messages
from engine.revision.request import Request
from engine.revision.standing import sent_back, standing_failures
from engine.revision.unpassed import work_of_tasks
from engine.workspace.origin import take_in_dependents
from missions import Mission
from workers import Gateway


async def inherit(
    parent: ParentRun, request: Request, prepared: Prepared, gateway: Gateway
) -> tuple[Parent, list[str]]:
    """Merge what there is to merge, and return what the revision starts with, and warnings."""
    state, store, mask = parent.state, prepared.workspace.store, gateway.mask
    take_waiting_messages(parent, mask)
    old, new = parent.source.mission, prepared.mission
    mission_changed = prepared.source.differs_from(state.started.launch)

    tips = await branch_tips(parent)
    start, built_on, warnings = await make_start(
        parent, request, prepared, gateway, tips, mission_changed=mission_changed
    )

    text = mask(request.text.strip())
    texts = (text,) if text else ()
    plan = _plan(state, old, new)
    is_planned_anew = plan is None and prepared.roles.planner is not None  # Its ids mean new tasks.
    work = {}
    if not is_planned_anew:
        work = await work_of_tasks(state, store, mission_changed=mission_changed)
    for task, each in work.items():
        if each.commit in built_on:  # Laid on again, it would undo a person's edits to the draft.
            work[task] = attrs.evolve(each, onto=each.commit)
    standing = await standing_failures(parent, prepared, mask)
    if text or not await store.changes(state.head, start.head):  # Else new files may mend it.
        work, standing = await sent_back(work, standing, state.head, store)
    draft = attrs.evolve(start.draft, finished=False) if start.draft and text else start.draft
    is_news = prepared.base.commit != state.started.base
    earlier = state.started.parent
    inherited = Parent(
        run=state.id,
        commit=state.head,
        head=start.head,
        usage=state.chain_usage,
        text=text,
        revisions=(*state.revisions, *texts),
        open_revisions=(*state.open_revisions, *texts),
        accounts=_accounts(state),
        merged_ref=request.merge if is_news else None,
        contained_ref=None if is_news else request.merge,
        pull_request=request.pull_request or (earlier.pull_request if earlier else None),
        tips=tips,
        missions=prepared.source.earlier_files,
        plan=plan,
        plan_approved=is_plan_approved(state),
        plan_said=said_to_planner(state),
        items=_items(state, old, new, has_plan=plan is not None),
        merged={} if is_planned_anew else _merged(state),
        work=work,
        draft=draft,
        has_conflicts=start.has_conflicts,
        said=_said(state),
        questions=_answered_questions(state),
        grants=grants_of(state, new),
        standing=standing,
    )
    for commit in inherited.commits:  # Else a submodule that one of them moves would be empty.
        await take_in_dependents(parent.source.origin.top, store, commit, warnings.append)
    return inherited, [*warnings, *without_effect(parent, request, prepared)]


def _merged(state: RunState) -> dict[str, MergedTask]:
    merged = dict(state.started.parent.merged) if state.started.parent else {}
    for task in state.merged_tasks:
        if task.merge_commit and state.is_listed(task) and not task.inherited:
            rules, verdicts = task.evidence.rules, task.evidence.verdicts.values()
            met = (ruling.text for verdict in verdicts for ruling in verdict.criteria)
            merged[task.id] = MergedTask(
                commit=task.merge_commit,
                base=state.started.base,
                freed=rules.freed if rules else (),
                criteria=tuple(dict.fromkeys(met)),
            )
    return merged


def _plan(state: RunState, old: Mission, new: Mission) -> Any:
    """Return the planner's tasks, unless they were rejected, or are for another goal and unused."""
    earlier = state.started.parent
    plan = state.plan.plan if state.plan else earlier.plan if earlier else None
    was_rejected = state.plan_decision is not None and state.plan_decision.kind == "reject"
    is_outdated = new.goal != old.goal and not _merged(state)
    return None if new.tasks or was_rejected or is_outdated else plan


def is_plan_approved(state: RunState) -> bool:
    """A revision that stopped before it listed its tasks passes on what it was told."""
    if state.plan is None:
        return state.started.parent is not None and state.started.parent.plan_approved
    return not state.plan_held


def said_to_planner(state: RunState) -> tuple[str, ...]:
    """A planner that is not told why its plan was rejected would write the same one again."""
    decision = state.plan_decision
    if decision and decision.kind == "reject" and decision.text:
        return (*state.plan_said, f"I rejected an earlier plan: {decision.text}")
    return tuple(state.plan_said)


def _items(state: RunState, old: Mission, new: Mission, *, has_plan: bool) -> Mapping[str, Any]:
    """A fan-out that is written as it was keeps its items, whatever the base now lists."""
    earlier = state.started.parent
    items = (state.plan.items if state.plan else earlier.items if earlier else None) or {}
    if has_plan:
        return items
    fan_outs = {task.id: task.for_each for task in old.tasks}
    same = {task.id for task in new.tasks if task.for_each == fan_outs.get(task.id)}
    return {name: each for name, each in items.items() if name in same}


def _accounts(state: RunState) -> tuple[str, ...]:
    own = (task.account for task in state.tasks.values() if task.account)
    return (*own, *(state.started.parent.accounts if state.started.parent else ()))


def _said(state: RunState) -> dict[str, tuple[str, ...]]:
    said = dict(state.started.parent.said) if state.started.parent else {}
    for task in state.tasks.values():
        if task.said:
            said[task.id] = tuple(task.said)
    return said


def _answered_questions(state: RunState) -> dict[str, tuple[Question, ...]]:
    """Each is of no attempt of the revision's."""
    questions = dict(state.started.parent.questions) if state.started.parent else {}
    for task in state.tasks.values():
        if answered := task.answered_questions:
            questions[task.id] = tuple(attrs.evolve(each, attempt=0) for each in answered)
    return questions


def grants_of(state: RunState, mission: Mission) -> dict[str, Grant]:
    """None holds under a mission that lets nobody grant one, or for a task that was rejected."""
    rules = [mission.tests, *(task.tests for task in mission.tasks if task.tests)]
    if not any(tests.waivers in ("judges", "approve") for tests in rules):
        return {}
    grants = dict(state.grants)
    for task in state.tasks.values():
        if task.phase != "rejected":
            grants |= task.grants
    return grants
