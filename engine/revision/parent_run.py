"""Reads the run that a revision goes on from. Nothing in its folder is written."""

import time
from contextlib import suppress
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.journal.codec import replay
from engine.journal.fold import IllegalEvent, fold
from engine.journal.folder import RunFolder
from engine.journal.inbox import waiting_messages
from engine.journal.state import RunState
from engine.preflight.source import (
    MissionSource,
    clone_here,
    find_origin,
    for_resume,
    from_copies,
    from_file,
    named_files,
)
from engine.revision.request import Request
from engine.text import Mask


@attrs.frozen
class ParentRun:
    folder: RunFolder
    state: RunState
    source: MissionSource  # its mission, with its own copies of the files that it names


async def read_parent(folder: RunFolder, request: Request) -> ParentRun:
    if folder.is_live():
        raise Refusal(
            f"An engine is running {folder.path}. Steer it with `engine say`, wait for it, or "
            "stop it with `engine cancel`."
        )
    state = replay(folder.events)
    if state.is_review:
        raise Refusal(
            f"{folder.path} is a review, which has no work of its own to revise. Commit your "
            "changes, and run `engine review` again."
        )
    source = await _own_source(folder, state, request)
    copies = {path: source.locate(folder, path) for path in named_files(source.mission)}
    files = {path: copy.read_bytes() for path, copy in copies.items() if copy != path}
    return ParentRun(folder, state, attrs.evolve(source, files=files))


def take_waiting_messages(parent: ParentRun, mask: Mask) -> None:
    """Add to the state what a person said after the run had ended. It stays in the inbox."""
    state = parent.state
    for waiting in waiting_messages(parent.folder):
        message, text = waiting.message, waiting.text()
        if message is None or message.id in state.messages:
            continue
        if text is not None or message.kind != "say":
            with suppress(IllegalEvent):
                fold(state, attrs.evolve(message, text=mask(text or "")), time.time())


async def _own_source(folder: RunFolder, state: RunState, request: Request) -> MissionSource:
    origin = await find_origin(state, request.repo or await clone_here(state))
    try:
        return await for_resume(folder, state, origin.top)
    except Refusal:
        if request.mission is None:
            raise
    # It is only compared with the new mission, so a copy with masked secrets will do.
    return from_copies(folder, state, origin)


async def choose_mission(parent: ParentRun, file: Path | None) -> MissionSource:
    """Return the parent's mission, or the file's on the parent's repository."""
    old = parent.source
    if file is None:
        return old
    new = await from_file(file, old.inputs)
    if new.mission.base != old.mission.base:
        raise Refusal(
            f"{file} changes `base`, which a revision cannot. Leave it as '{old.mission.base}', "
            "and bring in another commit with --merge."
        )
    if _names_another_repository(new, old):
        raise Refusal(
            f"{file} works on {new.origin.top}, and a revision cannot change `repo`. Leave it as "
            f"{old.origin.top}, or start a new run."
        )
    return attrs.evolve(new, origin=old.origin)


def _names_another_repository(new: MissionSource, old: MissionSource) -> bool:
    if new.origin.top == old.origin.top:
        return False
    if new.mission.repo is None:  # A file that lies in no repository names none.
        return new.origin.repository is not None
    return new.mission.repo != old.mission.repo
