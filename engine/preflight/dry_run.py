"""All of a run's preparation that is quick, with nothing kept and no model called."""

import tempfile
from pathlib import Path

import attrs

from engine.gate.subject import setup_for
from engine.preflight.baseline import probe_programs
from engine.preflight.cast import Cast
from engine.preflight.prepare import Options, Prepared, prepare
from engine.preflight.source import from_file
from engine.run.events import Event
from engine.run.folder import RunFolder, cache_folder
from engine.run.items import list_items
from engine.run.planning import expand, written_tasks
from engine.run.wiring import Books, make_site, open_run_gateway
from engine.workspace.workspace import discard
from missions import Task
from workers import Usage


@attrs.frozen
class DryRun:
    prepared: Prepared
    tasks: list[Task]  # none where the planner is to write them
    warnings: list[str]


@attrs.frozen
class _WarningsOnly:
    warnings: list[str]

    async def record(self, event: Event) -> None:
        pass

    post = record

    def post_soon(self, event: Event) -> None:
        pass

    def warn(self, text: str) -> None:
        self.warnings.append(text)


async def dry_run(file: Path, options: Options) -> DryRun:
    """Raises what `run` would, short of running the checks."""
    source = await from_file(file, options.inputs)
    mission = source.mission
    roles = mission.roles
    judges_only = not (roles.worker or roles.planner or mission.tasks or options.models)
    cast = Cast(mission, options.models, lambda path: path, judges_only=judges_only)
    work = Path(tempfile.mkdtemp(prefix="check-", dir=cache_folder()))
    try:
        async with open_run_gateway(mission, cast, options, Books(), Usage()) as gateway:
            prepared = await prepare(source, options, cast, RunFolder(work), work)
            recorder = _WarningsOnly(list(prepared.warnings))
            if judges_only:
                recorder.warn("There is no worker, so this mission serves `engine review` alone.")
            site = make_site("check", prepared, gateway, recorder)
            async with site.workspace.checkout(site.base, setup_for(mission)) as checkout:
                await probe_programs(site, checkout, checks_too=True)
            tasks = [] if cast.planner else written_tasks(mission, None)
            return DryRun(prepared, expand(tasks, await list_items(site, tasks)), recorder.warnings)
    finally:
        await discard(work)
