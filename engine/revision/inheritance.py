"""Works out all that a revision takes over from its parent."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs

from engine.errors import Refusal
from engine.jobs.start import Start, commits_since, ensure_no_secret, merge_in, move_work
from engine.journal.parent import MergedTask, Parent, StandingFailure, Work
from engine.journal.rulings import Grant
from engine.journal.state import CONFLICTS, Round, RunState, TaskState
from engine.preflight.prepare import Prepared
from engine.revision.parent_run import ParentRun, take_waiting_messages
from engine.revision.request import Request
from engine.revision.standing import standing_failures
from engine.text import counted, listing, one_line
from engine.workspace.origin import take_in_dependents
from engine.workspace.store import Store
from missions import Mission
from workers import Gateway

_NOT_HANDED_IN = "An earlier run stopped before this work was handed in."


async def inherit(
    parent: ParentRun, request: Request, prepared: Prepared, gateway: Gateway
) -> tuple[Parent, list[str]]:
    """Merge what there is to merge, and return what the revision starts with, and warnings."""
    state, store, mask = parent.state, prepared.workspace.store, gateway.mask
    take_waiting_messages(parent, mask)
    old, new = parent.source.mission, prepared.mission
    mission_changed = prepared.source.differs_from(state.started.launch)

    tips = await _branch_tips(parent)
    newer = [*filter(None, tips.values()), *request.commits]
    warnings = await _fetch_all(parent, newer, store)
    commits = await commits_since(store, newer, [state.head, prepared.base.commit])
    await ensure_no_secret(store, commits, gateway.secrets)
    start = await _parents_start(state, store, mission_changed=mission_changed)
    for commit in newer:
        start = await merge_in(store, start, commit, "Merge the branch's newer commits")
    if request.merge:
        message = f"Merge {one_line(mask(request.merge))}"
        start = await merge_in(store, start, prepared.base.commit, message)

    text = mask(request.text.strip())
    texts = (text,) if text else ()
    plan = _plan(state, old, new)
    is_planned_anew = plan is None and prepared.roles.planner is not None  # Its ids mean new tasks.
    work = {} if is_planned_anew else await _work(state, store, mission_changed=mission_changed)
    draft, standing = start.draft, await standing_failures(parent, prepared, mask)
    if text:  # It adds to the goal. So a worker reads it first, and the judges then rule afresh.
        draft = draft and attrs.evolve(draft, finished=False)
        work = {name: await _sent_back(each, name, standing, store) for name, each in work.items()}
        standing = ()
    inherited = Parent(
        run=state.id,
        commit=state.head,
        head=start.head,
        usage=state.chain_usage,
        text=text,
        revisions=(*state.revisions, *texts),
        open_revisions=(*state.open_revisions, *texts),
        accounts=_accounts(state),
        merged_ref=request.merge,
        tips=tips,
        missions=prepared.source.earlier_files,
        plan=plan,
        plan_approved=is_plan_approved(state),
        items=_items(state, old, new, has_plan=plan is not None),
        merged={} if is_planned_anew else _merged(state),
        work=work,
        draft=draft,
        has_conflicts=start.has_conflicts,
        said=_said(state),
        grants=_grants(state, new),
        standing=standing,
    )
    return inherited, [*warnings, *_warnings(parent, request, prepared, commits)]


async def _branch_tips(parent: ParentRun) -> dict[str, str | None]:
    """A branch that no run has written yet is somebody else's."""
    state, repository = parent.state, parent.source.origin.repository
    earlier = state.started.parent
    names = [*(earlier.tips if earlier else ()), state.branch]
    if state.merges and not earlier:  # Its engine may have died before it could say which.
        names.append(state.chain_branch)
    if repository is None:
        return {}
    return {name: await repository.resolve(f"refs/heads/{name}") for name in names if name}


async def _fetch_all(parent: ParentRun, newer: Sequence[str], store: Store) -> list[str]:
    """See that the store has the files of every commit to merge, and return warnings."""
    state, origin = parent.state, parent.source.origin
    if not await store.has(state.head):
        raise Refusal(
            f"The commit {state.head[:12]} is in neither {parent.folder.path} nor the repository. "
            "Copy the run's whole folder."
        )
    warnings: list[str] = []
    for commit in dict.fromkeys([state.started.base, *newer]):
        await origin.fetch_files(store, commit)
    for commit in newer:
        await take_in_dependents(origin.top, store, commit, warnings.append)
    return warnings


async def _parents_start(state: RunState, store: Store, *, mission_changed: bool) -> Start:
    """Return the parent's head, with its unpassed work on the whole change."""
    earlier, conflicts = state.started.parent, state.tasks.get(CONFLICTS)
    if state.repair and state.repair.merged:
        return Start(state.head)
    has_conflicts = state.has_conflicts
    draft = earlier.draft if earlier else None
    if (conflicts and conflicts.merged) or (state.final_gate_passed and not state.repair):
        draft = None
    holder = state.repair or (conflicts if has_conflicts else None)
    if holder:
        draft = await _last_work(holder, store, mission_changed=mission_changed) or draft
    if draft is None:
        return Start(state.head)
    if state.open_revisions and holder is not None and holder is not state.repair:
        draft = attrs.evolve(draft, finished=False)  # Its worker was not given the text to do.
    if draft.onto != state.head:
        draft = await move_work(store, draft, state.head)
    return Start(state.head, draft, has_conflicts)


async def _work(state: RunState, store: Store, *, mission_changed: bool) -> dict[str, Work]:
    """Return the last work of each task that did not merge, in this run or one before it."""
    work = dict(state.started.parent.work) if state.started.parent else {}
    for task in _listed_tasks(state):
        if task.merged:
            work.pop(task.id, None)
        elif last := await _last_work(task, store, mission_changed=mission_changed):
            work[task.id] = last
    return work


async def _last_work(task: TaskState, store: Store, *, mission_changed: bool) -> Work | None:
    """Half-done work goes to a worker, since weak checks could pass it.

    But one that gave up on a wrong check may have done the task, so a changed mission gates that.
    """
    saved = [each for each in task.rounds if each.commit and not each.withheld]
    if not saved or saved[-1].commit is None:
        return None
    last, commit = saved[-1], saved[-1].commit
    tree = await store.tree_of(commit)
    handed_in = [await store.tree_of(r.commit) for r in saved if r.commit and r.finished]
    gave_up = last.ended is not None and last.ended.code == "worker_gave_up"
    may_be_done = gave_up and mission_changed and tree != await store.tree_of(last.onto)
    return Work(
        onto=last.onto,
        commit=commit,
        finished=(tree in handed_in or may_be_done) and not last.unresolved,
        feedback=_feedback(task, last),
        conflicts=last.unresolved,
    )


def _feedback(task: TaskState, last: Round) -> str:
    """Return why the work was not accepted, and what its worker asked."""
    parts = [task.feedback or (task.reason if last.ended else _NOT_HANDED_IN)]
    for question in task.questions:
        answer = task.answer_to(question) or "None was given, unless a revision has it."
        parts.append(f"You wrote: {question.text}\nThe answer: {answer}")
    return "\n\n".join(parts)


async def _sent_back(
    work: Work, task: str, standing: Sequence[StandingFailure], store: Store
) -> Work:
    """Return the work as unfinished, if a fail or a rejection stands for it."""
    tree = await store.tree_of(work.commit)
    reasons = [each.feedback for each in standing if (each.task, each.tree) == (task, tree)]
    return attrs.evolve(work, finished=False, feedback="\n\n".join(reasons)) if reasons else work


def _listed_tasks(state: RunState) -> list[TaskState]:
    """Return the tasks of the mission or the plan, without the engine's own."""
    return [task for task in state.tasks.values() if state.is_listed(task)]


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


def _grants(state: RunState, mission: Mission) -> dict[str, Grant]:
    """None holds under a mission that lets nobody grant one, or for a task that was rejected."""
    rules = [mission.tests, *(task.tests for task in mission.tasks if task.tests)]
    if not any(tests.waivers in ("judges", "approve") for tests in rules):
        return {}
    grants = dict(state.grants)
    for task in state.tasks.values():
        if task.phase != "rejected":
            grants |= task.grants
    return grants


def _warnings(
    parent: ParentRun, request: Request, prepared: Prepared, commits: Sequence[Sequence[str]]
) -> Iterator[str]:
    state = parent.state
    if commits:
        yield f"The branch has {counted(len(commits), 'newer commit')}, gated with the change."
    if any(len(parents) > 1 for _, *parents in commits) and not request.merge:
        yield (
            "Another branch was merged into this one, so its commits count as the change's. "
            "If it is the one that the change is to join, name it with --merge."
        )
    if request.merge and prepared.base.commit == state.started.base:
        yield f"The base contains {request.merge} already. If it has moved elsewhere, fetch it."
    if state.ended is None and any(t.last and t.last.awaits_worker for t in state.tasks.values()):
        yield (
            "The parent's engine died, so the files that a worker had not handed in are left out. "
            f"To save them: engine resume {parent.folder.path}"
        )
    if names := _merged_but_reworded(state, parent.source.mission, prepared.mission):
        yield (
            f"No worker gets the new wording for {listing(names)}, since merged tasks are not "
            'redone. To ask for a change: engine revise DIR "TEXT"'
        )


def _merged_but_reworded(state: RunState, old: Mission, new: Mission) -> list[str]:
    def prompt(mission: Mission, name: str) -> str:
        return next((task.prompt for task in mission.tasks if task.id == name), mission.goal)

    names = (task.outline.group or task.id for task in _listed_tasks(state) if task.merged)
    return [name for name in dict.fromkeys(names) if prompt(old, name) != prompt(new, name)]
