"""Each role's keys and models, tried at their providers before anyone is paid."""

from collections.abc import Callable, Mapping, Sequence

from engine.agents.roles import ResolvedRole, ResolvedRoles
from engine.journal.outcome import obstacles
from engine.journal.state import RunState
from missions import Mission, MissionError
from sandbox import open_nursery
from workers import Gateway, Model, SetupError, look_up


def roles_with_work(roles: ResolvedRoles, state: RunState) -> Sequence[ResolvedRole]:
    """Return the roles that may still be called. The others must not hold up a resume."""
    if state.plan is None:
        return roles.all
    if state.plan_held:
        return ()
    if _a_task_can_start(state):
        return [role for role in roles.all if role is not roles.planner]
    awaits_final_gate = state.final is None and not obstacles(state)
    return roles.judges if awaits_final_gate else ()


def _a_task_can_start(state: RunState) -> bool:
    """Return whether a task needs a worker or a judge, and waits for nothing that may not pass."""
    unfinished = [task for task in state.tasks.values() if not (task.merged or task.gate_passed)]
    awaited = {name for task in unfinished for name in (task.id, task.outline.group)}
    return any(
        task.status == "pending" and awaited.isdisjoint(task.outline.needs) for task in unfinished
    )


async def look_up_models(
    roles: Sequence[ResolvedRole], mission: Mission, gateway: Gateway, warn: Callable[[str], None]
) -> None:
    """Raise MissionError for each role that has no model left, and warn of one that has."""
    refusals: dict[str, SetupError] = {}  # by the model's label

    async def ask(model: Model) -> None:
        try:
            await look_up(model, gateway)
        except SetupError as error:
            refusals[model.label] = error

    models = {model.label: model for role in roles for model in role.agent.models}
    async with open_nursery() as nursery:
        for model in models.values():
            nursery.start_soon(ask, model)

    faults = []
    for role in roles:
        refused = [refusals[model.label] for model in role.agent.models if model.label in refusals]
        if _can_be_served(role, refusals):
            for error in refused:
                warn(f"The {role.name} will do without {error}.")
        else:
            faults += [mission.fault((*role.keys, "model"), str(error)) for error in refused]
    if faults:
        raise MissionError(faults)


def _can_be_served(role: ResolvedRole, refusals: Mapping[str, SetupError]) -> bool:
    """A session turns to its fallback from a missing model, but never from a bad key."""
    for model in role.agent.models:
        if model.label not in refusals:
            return True
        if refusals[model.label].key == "key_env":
            return False
    return False
