"""Writes the files that a run leaves for people and programs."""

import json
from collections.abc import Callable

from engine.files import write_whole
from engine.reports.result import result_of
from engine.run.codec import masked
from engine.run.folder import RunFolder
from engine.run.state import RunState
from engine.workspace.store import Store


async def write_reports(
    folder: RunFolder, state: RunState, store: Store, mask: Callable[[str], str]
) -> None:
    patch = await store.diff(state.started.base, state.head, "--binary")
    write_whole(folder.path / "change.patch", patch)
    result = masked(result_of(state), mask)
    write_whole(folder.result, json.dumps(result, indent=2).encode() + b"\n")
