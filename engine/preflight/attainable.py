"""Refuses a mission that asks for evidence which it could never have."""

from collections.abc import Iterator

from engine.agents.roles import ResolvedRoles
from missions import Fault, Mission, MissionError


def ensure_attainable(mission: Mission, roles: ResolvedRoles) -> None:
    """Raise MissionError. It needs the roles as resolved, since --model can add a judge."""
    faults = list(_unattainable(mission, roles))
    if not roles.judges:
        faults += [*_unjudged_criteria(mission), *_unjudged_waivers(mission)]
    if faults:
        raise MissionError(faults)


def _unattainable(mission: Mission, roles: ResolvedRoles) -> Iterator[Fault]:
    checks = [*mission.checks, *(check for task in mission.tasks for check in task.checks)]
    may_have_checks = bool(checks or roles.planner)
    lacking = {
        "checked": None if may_have_checks else "`checks`",
        "fail_to_pass": None if may_have_checks else "`checks`",
        "holdout": None if any(check.holdout for check in checks) else "a check with `holdout`",
        "judged": None if roles.validators else "`roles.validator`",
        "confirmed": None if roles.confirmer else "`roles.confirmer`",
    }
    for index, word in enumerate(mission.require):
        if lacking[word]:
            message = f"this mission can never earn `{word}`; add {lacking[word]}, or remove it"
            yield mission.fault(("require", index), message)


def _unjudged_criteria(mission: Mission) -> Iterator[Fault]:
    message = "criteria need a judge to rule on them; add `roles.validator`, or remove them"
    if mission.criteria:
        yield mission.fault(("criteria",), message)
    for index, task in enumerate(mission.tasks):
        if task.criteria:
            yield mission.fault(("tasks", index, "criteria"), message)


def _unjudged_waivers(mission: Mission) -> Iterator[Fault]:
    message = (
        "`judges` needs a judge, and the mission has none; add `roles.validator`, "
        "or write `approve` to rule on waivers yourself"
    )
    if mission.tests.waivers == "judges":
        yield mission.fault(("tests", "waivers"), message)
        return  # The tasks may only have inherited it.
    for index, task in enumerate(mission.tasks):
        if task.tests and task.tests.waivers == "judges":
            yield mission.fault(("tasks", index, "tests", "waivers"), message)
