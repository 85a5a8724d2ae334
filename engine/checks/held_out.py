"""The one way to a run with hidden files. Nothing leaves it that is not stripped."""

from engine.checks.bound import BoundCheck
from engine.checks.execution import Focus, execute, not_run
from engine.checks.run import CheckRun
from engine.checks.withholding import show_to_the_person, stripped
from engine.errors import MACHINE_FAULTS, Trouble
from engine.workspace.holdout import Holdout
from engine.workspace.workspace import Workspace


async def run_held_out(
    workspace: Workspace,
    bound: BoundCheck,
    holdout: Holdout,
    commit: str,
    *,
    where: str,
    on_base: CheckRun | None,
) -> CheckRun:
    """`where` names the commit for a person. `on_base` is None for the base's own first run."""
    if fault := await workspace.setup_fault(commit, bound.setup):
        return not_run("setup_failed", fault)  # It never saw the hidden files.
    heading = f"The held-out check `{bound.label}` on {where}"
    try:
        async with workspace.held_out(commit, bound.setup, holdout) as checkout:
            run = await execute(workspace, bound.check, checkout, Focus())
    except MACHINE_FAULTS as error:  # It may name a file that the code under test made.
        await show_to_the_person(heading, workspace.policies.cutter.mask(str(error)))
    else:
        await show_to_the_person(heading, run.output)
        return stripped(run, on_base)
    workspace.ensure_room()
    raise Trouble(
        f"the machine failed to run the held-out check `{bound.label}`; the cause goes to "
        "standard error, unless CI is set"
    )
