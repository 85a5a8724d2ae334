"""Where a run's tasks come from: the file, the planner, or the goal alone."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import attrs

from engine.agents.prompts import render
from engine.agents.roles import ResolvedRole
from engine.agents.sessions import hide_agent_settings, outside_failure
from engine.checks.bound import setup_for
from engine.errors import Refusal
from engine.files import write_whole
from engine.gate.context import JobContext
from engine.journal.codec import masked
from engine.journal.events import Outline, TasksAdded
from engine.journal.failures import Failure
from engine.journal.state import MAIN, PLAN, REPAIR
from engine.preflight.items import list_items
from engine.preflight.names import safe_tasks
from engine.run.active_run import ActiveRun
from engine.text import listing
from missions import (
    Item,
    Mission,
    MissionError,
    Task,
    expand_task,
    parse_plan,
    plan_schema,
    render_plan,
)
from workers import Answer

Items = Mapping[str, Sequence[Item]]


async def settle_tasks(run: ActiveRun) -> Failure | None:
    """Fill `run.tasks`. Returns why the run cannot go on, if the planner gave none."""
    context, state, mask = run.context, run.state, run.context.gateway.mask
    plan, items = (state.plan.plan, state.plan.items) if state.plan else (None, None)
    if state.plan is None and context.roles.planner:
        planned = await _ask_planner(run, context.roles.planner)
        if isinstance(planned, Failure):
            return planned
        plan, items = planned
        write_whole(run.folder.plan, mask(render_plan(context.mission, plan)).encode())
    written = written_tasks(context.mission, plan)
    items = await list_items(context, written) if items is None else items
    tasks = safe_tasks(_for_run(run, expand(written, items)), mask)
    if state.plan is None:
        planner = context.mission.roles.planner
        await run.journal.record(
            TasksAdded(
                tasks=tuple(map(outline, tasks)),
                items=items if masked(items, mask, ours=False) == masked(items, str) else None,
                plan=plan,
                digest=run.folder.plan_digest() if plan else None,
                held=bool(plan and planner and planner.approve),
            )
        )
    run.tasks = {task.id: task for task in tasks}
    if state.has_repair:
        run.tasks[REPAIR] = repair_task(run)
    if set(run.tasks) != set(state.tasks):
        raise Refusal("The tasks are no longer those that this run began with. Start a new run.")
    await run.accept_freed_tests(name for merge in state.merges for name in merge.commits)
    return None


def repair_task(run: ActiveRun) -> Task:
    assert run.state.final is not None
    # Masked as a resume would find it, since a prompt may go to another machine.
    goal, feedback = run.context.mission.goal, run.context.gateway.mask(run.state.final.feedback)
    others = [task for task in run.tasks.values() if task.id != REPAIR]
    return Task(
        id=REPAIR,
        prompt=render("repair", goal=goal, feedback=feedback),
        worker=None if run.context.roles.worker else others[-1].worker,
        approve=any(task.approve for task in others),  # it could undo what a person agreed to
    )


def outline(task: Task) -> Outline:
    return Outline(
        id=task.id,
        group=task.group,
        needs=task.needs,
        lock=task.lock,
        optional=task.optional,
        approve=task.approve,
        checks=tuple(check.name for check in task.checks),
    )


def expand(tasks: Iterable[Task], items: Items) -> list[Task]:
    return [each for t in tasks for each in (expand_task(t, items[t.id]) if t.for_each else [t])]


def written_tasks(mission: Mission, plan: object) -> Sequence[Task]:
    if plan is not None:
        return parse_plan(plan, mission)
    return mission.tasks or [Task(id=MAIN, prompt=mission.goal)]


def _for_run(run: ActiveRun, tasks: list[Task]) -> list[Task]:
    """A review has one task, which must pass the checks of them all."""
    if not run.state.started.launch.review:
        return tasks
    if len(tasks) == 1:
        return [attrs.evolve(tasks[0], id=MAIN, group=None, optional=False, approve=False)]
    if any(task.setup for task in tasks):
        message = "a review runs every task's checks after one `setup`; move it to the mission"
        raise MissionError([run.context.mission.fault(("tasks",), message)])
    checks = [attrs.evolve(c, name=f"{c.name} (of {t.id})") for t in tasks for c in t.checks]
    return [Task(id=MAIN, prompt=run.context.mission.goal, checks=tuple(checks))]


async def _ask_planner(run: ActiveRun, role: ResolvedRole) -> tuple[Any, Items] | Failure:
    context, faults = run.context, ""
    system = render("planner-system", role=role)
    for attempt in range(1, run.state.limits.attempts + 1):
        prompt = await _planner_prompt(run, role, system, faults)
        async with context.workspace.checkout(context.base, setup_for(context.mission)) as checkout:
            _, outcome = await context.sessions.run(
                role,
                await hide_agent_settings(context.workspace, role, checkout),
                task=PLAN,
                attempt=attempt,
                system=system,
                prompt=prompt,
                answer=_plan_answer(context),
            )
        if stop := outside_failure(role, outcome):
            return stop
        faults = outcome.reason
        if outcome.answer is not None:
            plan = outcome.answer["tasks"]
            try:
                items = await list_items(
                    context, tasks := parse_plan(plan, context.mission), planned=True
                )
                expand(tasks, items)
            except MissionError as error:
                faults = str(error)
            else:
                return plan, items
    return Failure("no_plan", f"the planner gave no valid plan: {faults}")


async def _planner_prompt(run: ActiveRun, role: ResolvedRole, system: str, faults: str) -> str:
    context, mission, baseline = run.context, run.context.mission, list(run.state.baseline.values())
    write = partial(
        render,
        "planner",
        instructions=role.instructions if role.is_command else "",
        goal=mission.goal,
        said=run.state.plan_said,
        baseline=baseline,
        protected=context.protected,
        faults=faults,
    )
    needed = system + write(sections={})
    return write(sections=await context.briefer.for_planner(role, baseline, needed=needed))


def _plan_answer(context: JobContext) -> Answer:
    def fault(answer: Any) -> str | None:
        if others := sorted(set(answer) - {"tasks"}):
            return f"a plan holds `tasks` and nothing else; remove {listing(others)}"
        try:
            parse_plan(answer.get("tasks"), context.mission)
        except MissionError as error:
            return str(error)
        return None

    return Answer("plan", "The tasks that together reach the goal.", plan_schema(), fault)
