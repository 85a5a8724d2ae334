"""Prepares a mission in a temporary folder, for the commands that keep no run."""

import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import attrs

from engine.journal.folder import RunFolder, cache_folder
from engine.journal.recorder import Recorder
from engine.preflight.gateway import open_run_gateway
from engine.preflight.prepare import Options, Prepared, prepare, resolve_roles
from engine.preflight.source import MissionSource
from engine.workspace.copying import discard
from workers import Gateway


@asynccontextmanager
async def prepare_in_scratch(
    source: MissionSource, options: Options, recorder: Recorder, *, judges_only: bool
) -> AsyncIterator[tuple[Prepared, Gateway]]:
    """Raise the faults that a run would. The folder is removed when the block ends."""
    # By this name, `engine clean` knows a folder that a dead engine left.
    work = Path(tempfile.mkdtemp(prefix=f"check-{os.getpid()}-", dir=cache_folder()))
    folder = RunFolder(work)
    try:
        roles = resolve_roles(source, attrs.evolve(options, review=judges_only), folder)
        async with open_run_gateway(source.mission, roles, options, recorder) as gateway:
            yield await prepare(source, options, roles, folder, work, gateway, recorder), gateway
    finally:
        await discard(work)
