"""Where a run's tasks come from: the file, the planner, or the goal alone."""

from collections.abc import Sequence
from typing import Any

import attrs

from engine.agents.prompts import render
from engine.errors import Refusal
from engine.files import write_whole
from engine.journal.codec import masked
from engine.journal.events import (
    ApprovalRequested,
    AttemptEnded,
    AttemptSaved,
    AttemptStarted,
    Outline,
    TasksAdded,
)
from engine.journal.failures import Failure
from engine.journal.state import CONFLICTS, MAIN, PLAN, REPAIR, REVISE
from engine.preflight.items import list_items
from engine.preflight.names import safe_tasks
from engine.run.active_run import ActiveRun
from engine.run.inherited import accept_inherited_tests
from engine.run.planner import Items, ask_planner, expand
from missions import Mission, MissionError, Task, parse_plan, render_plan

_LONGEST_PROMPT = 2000  # in the journal, where a fan-out repeats it for each task
_NOT_GRANTED = "It passes only with changes to its checks' tests, settings or scripts."


async def list_tasks(run: ActiveRun) -> Failure | None:
    """Fill `run.tasks`. Return why the run cannot go on, if the planner gave no plan."""
    recorded, planner = run.state.plan, run.context.roles.planner
    parent = run.state.started.parent
    if recorded:
        await _restore_tasks(run, recorded)
    elif parent and parent.plan:
        items = await _list_items(run, parent.plan)
        await _add_tasks(run, parent.plan, items, is_approved=parent.plan_approved)
    elif planner:
        plan = await ask_planner(run, planner)
        if isinstance(plan, Failure):
            return plan
        await _add_tasks(run, plan.tasks, plan.items)
    else:
        await _add_tasks(run, None, await _list_items(run, None))
    await accept_inherited_tests(run)
    return None


def _as_in_a_file(run: ActiveRun, tasks: Any) -> Any:
    """A plan may have criteria with no judge to rule on them, and a mission file may not."""
    if run.context.roles.judges:
        return tasks
    return [{key: task[key] for key in task if key != "criteria"} for task in tasks]


async def ask_for_plan_approval(run: ActiveRun) -> Failure | None:
    """Return why the run cannot go on, if its plan needs an approval that it does not have."""
    if not run.state.plan_held:
        return None
    rejection = run.state.plan_decision
    if rejection:
        return Failure("rejected", f"the plan was rejected: {rejection.text or 'no reason given'}")
    await run.recorder.record(ApprovalRequested(task=PLAN))
    return Failure("awaiting_approval", f"the plan waits for approval: {run.folder.plan}")


async def add_last_task(run: ActiveRun) -> None:
    """Add the task that works on the whole change."""
    task = _last_task(run)
    run.tasks[task.id] = task
    await run.recorder.record(TasksAdded(tasks=(_outline(run, task),)))


async def hold_whole_change(run: ActiveRun) -> None:
    """Add the task that asks a person about the final gate's waivers.

    It is the repair, with the head itself as its first attempt. So it is approved and rejected as
    any task is, and calls a worker only if a rejection is retried.
    """
    repair, head = _last_task(run), run.state.head
    run.tasks[repair.id] = repair
    await run.recorder.record(
        TasksAdded(tasks=(_outline(run, repair),)),
        AttemptStarted(task=REPAIR, attempt=1, round=1, onto=head, start=head),
        AttemptSaved(task=REPAIR, commit=head, finished=True),
        AttemptEnded(task=REPAIR, attempt=1, status="passed"),
    )


def written_tasks(mission: Mission, plan: object) -> Sequence[Task]:
    """Return the tasks before any fan-out: the plan's, the file's, or one for the goal."""
    if plan is not None:
        return parse_plan(plan, mission)
    return mission.tasks or [Task(id=MAIN, prompt=mission.goal)]


async def _add_tasks(
    run: ActiveRun, plan: object, items: Items, *, is_approved: bool = False
) -> None:
    """Record a new run's tasks, with what a resume needs to make the same ones."""
    tasks = _make_tasks(run, plan, items)
    if plan:
        as_mission = render_plan(run.context.mission, _as_in_a_file(run, plan))
        write_whole(run.folder.plan, run.mask(as_mission).encode())
    items_hold_secret = masked(items, run.mask, ours=False) != masked(items, str)
    planner = run.context.mission.roles.planner
    await run.recorder.record(
        TasksAdded(
            tasks=tuple(_outline(run, task) for task in tasks.values()),
            items=None if items_hold_secret else items,
            plan=plan,
            digest=run.folder.plan_digest() if plan else None,
            held=bool(plan and planner and planner.approve and not is_approved),
        )
    )
    run.tasks.update(tasks)


async def _restore_tasks(run: ActiveRun, recorded: TasksAdded) -> None:
    """Make again the tasks that an earlier engine recorded."""
    items = recorded.items
    if items is None:  # They held a secret.
        items = await _list_items(run, recorded.plan)
    run.tasks.update(_make_tasks(run, recorded.plan, items))
    if run.state.repair:
        last = _last_task(run)
        run.tasks[last.id] = last
    if set(run.tasks) != set(run.state.tasks):
        raise Refusal("The tasks are no longer those that this run began with. Start a new run.")
    await run.accept_freed_tests(task.id for task in run.merged_tasks())


async def _list_items(run: ActiveRun, plan: object) -> Items:
    context, parent = run.context, run.state.started.parent
    known = parent.items if parent else {}
    tasks = [
        attrs.evolve(task, for_each=None) if task.id in known else task
        for task in written_tasks(context.mission, plan)
    ]
    return {**known, **await list_items(tasks, context.mission, context.workspace, context.base)}


def _make_tasks(run: ActiveRun, plan: object, items: Items) -> dict[str, Task]:
    mission = run.context.mission
    tasks = expand(written_tasks(mission, plan), items)
    if run.state.is_review:
        tasks = [_review_task(mission, tasks)]
    # A sole task is the whole change. The user's title for that goes before a planner's.
    if mission.title and len(tasks) == 1 and (plan or not tasks[0].title):
        tasks = [attrs.evolve(tasks[0], title=mission.title)]
    tasks = _after_conflicts(run, safe_tasks(tasks, run.mask))
    return {task.id: task for task in tasks}


def _after_conflicts(run: ActiveRun, tasks: list[Task]) -> list[Task]:
    """Put first a task for a revision's conflicts, if others need a head to work on."""
    parent = run.state.started.parent
    if parent is None:
        return tasks
    if any(task.id == CONFLICTS for task in tasks):
        raise Refusal(f"The task id `{CONFLICTS}` is reserved in a revision. Rename that task.")
    if not parent.has_conflicts or all(task.id in parent.merged for task in tasks):
        return tasks
    waiting = (attrs.evolve(task, needs=(*task.needs, CONFLICTS)) for task in tasks)
    return [_own_task(run, CONFLICTS, render("conflicts"), tasks), *waiting]


def _review_task(mission: Mission, tasks: list[Task]) -> Task:
    """Return a review's one task, which must pass the checks of them all."""
    if len(tasks) == 1:
        return attrs.evolve(tasks[0], id=MAIN, group=None, optional=False, approve=False)
    if any(task.setup for task in tasks):
        message = "a review runs every task's checks after one `setup`; move it to the mission"
        raise MissionError([mission.fault(("tasks",), message)])
    checks = tuple(
        attrs.evolve(check, name=f"{check.name} (of {task.id})")
        for task in tasks
        for check in task.checks
    )
    criteria = tuple(dict.fromkeys(text for task in tasks for text in task.criteria))
    return Task(id=MAIN, prompt=mission.goal, checks=checks, criteria=criteria)


def _last_task(run: ActiveRun) -> Task:
    """Return the task for a revision's text, or else its conflicts, or else the repair."""
    parent, others = run.state.started.parent, list(run.tasks.values())
    if parent and parent.open_revisions:
        name = REVISE
        while name in run.tasks:  # The mission may use the id.
            name += "-again"
        return _own_task(run, name, "\n\n".join(parent.open_revisions), others)
    if parent and parent.has_conflicts and CONFLICTS not in run.tasks:
        return _own_task(run, CONFLICTS, render("conflicts"), others)
    assert run.state.final is not None
    # Masked as a resume would find it, since a prompt may go to another machine.
    feedback = run.mask(run.state.final.feedback) or _NOT_GRANTED
    return _own_task(run, REPAIR, render("repair", feedback=feedback), others)


def _own_task(run: ActiveRun, name: str, prompt: str, others: Sequence[Task]) -> Task:
    ladder = () if run.context.roles.worker else others[-1].ladder
    return Task(
        id=name,
        prompt=prompt,
        quotes_others=name != CONFLICTS,
        worker=ladder[0] if ladder else None,
        higher_rungs=ladder[1:],
        approve=any(task.approve for task in others),  # It could undo what a person agreed to.
    )


def _outline(run: ActiveRun, task: Task) -> Outline:
    return Outline(
        id=task.id,
        group=task.group,
        needs=task.needs,
        lock=task.lock,
        optional=task.optional,
        approve=task.approve,
        checks=tuple(check.name for check in task.checks),
        final_checks=tuple(check.name for check in task.checks if check.when),
        prompt=run.mask(task.prompt)[:_LONGEST_PROMPT],
    )
