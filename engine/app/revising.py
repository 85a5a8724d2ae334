"""Opens a revision: a new run that goes on from another."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial

import attrs

from engine.agents.overrides import ModelOverrides
from engine.app.opening import HERE, OpenedRun, Takeover, open_new_run
from engine.errors import Refusal
from engine.journal.folder import RunFolder
from engine.journal.queue import EventQueue
from engine.preflight.prepare import Options
from engine.revision.branches import choose_base
from engine.revision.inheritance import inherit
from engine.revision.parent_run import ParentRun, choose_mission, read_parent
from engine.revision.request import Request


@asynccontextmanager
async def open_revision(
    folder: RunFolder, request: Request, options: Options, queue: EventQueue
) -> AsyncIterator[OpenedRun]:
    """Open a revision of the run in `folder`. What `options` leaves out is as the parent had it."""
    if options.out and options.out.resolve().is_relative_to(folder.path):
        raise Refusal(f"--out is inside {folder.path}, which a revision must not change.")
    parent = await read_parent(folder, request)
    source = await choose_mission(parent, request.mission)
    source = attrs.evolve(source, earlier_files=parent.source.own_files)
    takeover = Takeover(
        folder=folder,
        base=await choose_base(parent, request.merge),
        branch=parent.state.chain_branch,
        inherit=partial(inherit, parent, request),
    )
    async with open_new_run(source, _completed(options, parent), queue, takeover) as opened:
        yield opened


def _completed(options: Options, parent: ParentRun) -> Options:
    launch, is_here = parent.state.started.launch, options.on == HERE
    return attrs.evolve(
        options,
        inputs=launch.inputs,
        sandbox=options.sandbox or launch.sandbox,
        models=_models(launch.models, options.models),
        on=None if is_here else options.on or launch.on,
        store=None if is_here else options.store or launch.store,
    )


def _models(earlier: Sequence[str], given: Sequence[str]) -> Sequence[str]:
    """A model for all roles replaces every earlier one, and one for a role adds to them."""
    return given if ModelOverrides.parse(given).for_all else [*earlier, *given]
