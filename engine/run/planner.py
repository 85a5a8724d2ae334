"""The planner's sessions: it is asked for a plan until it gives a valid one."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import attrs

from engine.agents.prompts import render
from engine.agents.roles import ResolvedRole
from engine.agents.sessions import hide_agent_settings, outside_failure
from engine.checks.bound import setup_for
from engine.gate.context import JobContext
from engine.journal.failures import Failure
from engine.journal.state import PLAN
from engine.preflight.items import list_items
from engine.run.active_run import ActiveRun
from engine.text import listing
from missions import Item, MissionError, expand_task, parse_plan, plan_schema
from workers import Answer, Outcome

Items = Mapping[str, Sequence[Item]]  # of each fan-out, by its task's id


@attrs.frozen
class ValidPlan:
    tasks: Any  # as the planner wrote them
    items: Items


async def ask_planner(run: ActiveRun, role: ResolvedRole) -> ValidPlan | Failure:
    """Return the planner's plan. Each session is told the faults of the one before it."""
    faults = ""
    for attempt in range(1, run.state.limits.attempts + 1):
        outcome = await _run_session(run, role, attempt, faults)
        failure = outside_failure(role, outcome)
        if failure:
            return failure
        if outcome.answer is None:
            faults = outcome.reason
            continue
        try:
            return await _validate(run.context, outcome.answer["tasks"])
        except MissionError as error:
            faults = str(error)
    return Failure("no_plan", f"the planner gave no valid plan: {faults}")


async def _run_session(run: ActiveRun, role: ResolvedRole, attempt: int, faults: str) -> Outcome:
    context = run.context
    system = render("planner-system", role=role)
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
    return outcome


async def _validate(context: JobContext, written: Any) -> ValidPlan:
    """List the plan's fan-outs, and raise MissionError if any task cannot be made of them."""
    tasks = parse_plan(written, context.mission)
    items = await list_items(tasks, context.mission, context.workspace, context.base, planned=True)
    for task in tasks:
        if task.for_each:
            expand_task(task, items[task.id])
    return ValidPlan(written, items)


async def _planner_prompt(run: ActiveRun, role: ResolvedRole, system: str, faults: str) -> str:
    context = run.context
    baseline = list(run.state.baseline.values())
    write = partial(
        render,
        "planner",
        instructions=role.instructions if role.is_command else "",
        goal=context.mission.goal,
        said=run.state.plan_said,
        baseline=baseline,
        protected=context.protected,
        faults=faults,
    )
    needed = system + write(sections={})
    return write(sections=await context.briefer.for_planner(role, baseline, needed=needed))


def _plan_answer(context: JobContext) -> Answer:
    def fault(answer: Any) -> str | None:
        others = sorted(set(answer) - {"tasks"})
        if others:
            return f"a plan holds `tasks` and nothing else; remove {listing(others)}"
        try:
            parse_plan(answer.get("tasks"), context.mission)
        except MissionError as error:
            return str(error)
        return None

    return Answer("plan", "The tasks that together reach the goal.", plan_schema(), fault)
