"""The planner's sessions: it is asked for a plan until it gives a valid one."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import attrs

from engine.agents.prompts import render
from engine.agents.roles import ResolvedRole
from engine.agents.sessions import hide_agent_settings, outside_failure
from engine.checks.bound import bind_checks, setup_for
from engine.gate.context import JobContext
from engine.gate.criteria import mission_criteria
from engine.journal.failures import Failure
from engine.journal.state import PLAN
from engine.preflight.items import list_items
from engine.run.active_run import ActiveRun
from engine.text import listing
from missions import Item, MissionError, Task, expand_task, parse_plan, plan_schema
from workers import Answer, Outcome

Items = Mapping[str, Sequence[Item]]  # of each fan-out, by its task's id
_MOST_TRIED = 50  # of a plan's checks, on the base


@attrs.frozen
class ValidPlan:
    tasks: Any  # as the planner wrote them
    items: Items
    expanded: Sequence[Task]


@attrs.frozen(kw_only=True)
class _Objection:
    """What was wrong with the planner's last answer."""

    faults: str = ""
    untested_plan: Any = None  # a valid one, none of whose checks fails on the base


async def ask_planner(run: ActiveRun, role: ResolvedRole) -> ValidPlan | Failure:
    """Return the planner's plan. Each session is told the faults of the one before it."""
    faults = ""
    for attempt in range(1, run.state.limits.attempts + 1):
        answer = await _ask(run, role, attempt, _Objection(faults=faults))
        if isinstance(answer, Failure):
            return answer
        if isinstance(answer, str):
            faults = answer
            continue
        if await _has_failing_check(run, answer):
            return answer
        again = await _ask(run, role, attempt + 1, _Objection(untested_plan=answer.tasks))
        return again if isinstance(again, ValidPlan) else answer
    return Failure("no_plan", f"the planner gave no valid plan: {faults}")


async def _ask(
    run: ActiveRun, role: ResolvedRole, attempt: int, objection: _Objection
) -> ValidPlan | Failure | str:
    """Return one session's plan, what stopped it from outside, or else the faults of its answer."""
    outcome = await _run_session(run, role, attempt, objection)
    if failure := outside_failure(role, outcome):
        return failure
    if outcome.answer is None:
        return outcome.reason
    try:
        return await _validate(run.context, outcome.answer["tasks"])
    except MissionError as error:
        return str(error)


async def _has_failing_check(run: ActiveRun, plan: ValidPlan) -> bool:
    """Return whether a check of the plan fails on the base. One with none has the mission's."""
    context = run.context
    checks = [bound for bound in bind_checks(context.mission, plan.expanded) if bound.owner]
    if not checks:
        return any(check.status == "failed" for check in run.state.baseline.values())
    for bound in checks[:_MOST_TRIED]:
        if (await context.checker.result_on_base(bound)).failure:
            return True
    return False


async def _run_session(
    run: ActiveRun, role: ResolvedRole, attempt: int, objection: _Objection
) -> Outcome:
    context = run.context
    system = render("planner-system", role=role)
    prompt = await _planner_prompt(run, role, system, objection)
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
    return ValidPlan(written, items, expand(tasks, items))


def expand(tasks: Iterable[Task], items: Items) -> list[Task]:
    """Return the tasks, with each fan-out replaced by a task for each of its items."""
    expanded: list[Task] = []
    for task in tasks:
        if task.for_each:
            expanded.extend(expand_task(task, items[task.id]))
        else:
            expanded.append(task)
    return expanded


async def _planner_prompt(
    run: ActiveRun, role: ResolvedRole, system: str, objection: _Objection
) -> str:
    context, mission = run.context, run.context.mission
    baseline = list(run.state.baseline.values())
    write = partial(
        render,
        "planner",
        instructions=role.instructions if role.is_command else "",
        goal=context.goal,
        said=run.state.plan_said,
        baseline=baseline,
        protected=context.protected,
        criteria=mission_criteria(mission),
        waivers=mission.tests.waivers,
        may_change=mission.tests.may_change,
        needs_fail_to_pass="fail_to_pass" in mission.require,
        has_setup=bool(setup_for(mission)),
        may_set_up=not mission.setup and not mission.checks,
        faults=objection.faults,
        untested_plan=objection.untested_plan,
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
