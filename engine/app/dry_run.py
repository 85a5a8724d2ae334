"""All of a run's preparation that is quick, with nothing kept and no model called."""

from collections.abc import Callable
from pathlib import Path

import attrs

from engine.checks.bound import bind_checks, setup_for
from engine.checks.run import CheckRun
from engine.checks.runner import CheckRunner
from engine.journal.recorder import WarningsOnly
from engine.preflight.items import list_items
from engine.preflight.prepare import Options, Prepared
from engine.preflight.programs import probe_programs
from engine.preflight.scratch import prepare_in_scratch
from engine.preflight.source import from_file
from engine.run.planner import expand
from engine.run.planning import written_tasks
from missions import Task


@attrs.frozen
class DryRun:
    prepared: Prepared
    tasks: list[Task]  # none where the planner is to write them
    setup_skipped: bool
    warnings: list[str]
    mask: Callable[[str], str]
    runs: dict[str, CheckRun]  # of the checks on the base, by name, if they were asked for


async def dry_run(
    file: Path, options: Options, *, with_setup: bool = False, with_checks: bool = False
) -> DryRun:
    """Prepare a mission as `run` would, and raise the same faults. Checks run only if asked.

    `setup` can take minutes, so it runs only `with_setup`, or if a fan-out's command needs it.
    """
    source = await from_file(file, options.inputs)
    mission = source.mission
    has_makers = mission.roles.worker or mission.roles.planner
    judges_only = not (has_makers or mission.tasks or options.models)
    recorder = WarningsOnly([])
    preparing = prepare_in_scratch(source, options, recorder, judges_only=judges_only)
    async with preparing as (prepared, gateway):
        workspace, base = prepared.workspace, prepared.base.commit
        if judges_only:
            recorder.warn(
                "There is no worker, so this mission serves `engine review` alone. "
                "To run it, set `roles.worker`, or pass --model PROVIDER/MODEL."
            )
        tasks = [] if prepared.roles.planner else written_tasks(mission, None)
        listing_needs_setup = any(task.for_each and task.for_each.run for task in tasks)
        skipped = bool(setup_for(mission)) and not (with_setup or listing_needs_setup)
        setup = () if skipped else setup_for(mission)
        async with workspace.checkout(base, setup) as checkout:
            await probe_programs(
                prepared.roles,
                workspace.policies,
                checkout,
                is_set_up=not skipped,
                checks=mission.checks,
            )
        tasks = expand(tasks, await list_items(tasks, mission, workspace, base))
        warnings = [*prepared.warnings, *recorder.warnings]
        runner = CheckRunner(workspace, base, prepared.holdouts, recorder)
        wanted = bind_checks(mission, []) if with_checks else ()
        runs = {bound.label: await runner.run(bound, base) for bound in wanted}
        return DryRun(prepared, tasks, skipped, warnings, gateway.mask, runs)
