"""A repository's instruction files, as a part of the system prompt."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from workers.agent import context_limit
from workers.backends.room import room_beside
from workers.session import SessionSpec
from workers.tokens import estimate_tokens
from workers.tools.confined import ConfinedFolder
from workers.tools.results import ToolError

USUAL_NAMES = ("AGENTS.md", "CLAUDE.md")
_LARGEST_FILE = 2**20
_MOST_TOKENS = 16_000  # of one file
_LEAST_TOKENS = 40  # less of a file than this says nothing
_TOO_LONG = "[It is too long to show here. Read it.]"


def repository_instructions(
    spec: SessionSpec, names: Sequence[str] = USUAL_NAMES, *, limit: int | None = None
) -> str:
    """The text of those files, from the top of the checkout down to the working folder.

    They take a share of `limit`, or of the agent's context. A validator's checkout must have them
    as they were before the change. A confirmer gets none, since it stands in for a user.
    """
    if not spec.writes and spec.role not in ("planner", "validator"):
        return ""
    files = _read(spec, names)
    needed = spec.system + spec.prompt
    room = room_beside(needed, spec.attachments, limit or context_limit(spec.agent))
    sections = {}
    # Short files go first, and leave what they do not use to the long ones.
    for done, path in enumerate(sorted(files, key=lambda path: len(files[path]))):
        heading = f"\n\n# The repository's {path}\n\n"
        share = room // (len(files) - done) - estimate_tokens(heading)
        if share >= min(_LEAST_TOKENS, estimate_tokens(files[path])):
            text = spec.gateway.cutter.clip(files[path], min(share, _MOST_TOKENS))
            sections[path] = heading + text
            room -= estimate_tokens(sections[path])
    return "".join(sections.get(path, "") for path in files)


def folders_down_to(workdir: str) -> list[PurePosixPath]:
    """Return the folders from the top of the checkout to `workdir`, both included."""
    here = PurePosixPath(workdir)
    return [*here.parents[::-1], here]


def _read(spec: SessionSpec, names: Sequence[str]) -> dict[str, str]:
    """Each text once, by its path, since one file is often a link to another."""
    assert spec.box is not None
    checkout = ConfinedFolder.of(spec.box)
    files: dict[str, str] = {}
    for path in (str(folder / name) for folder in folders_down_to(spec.workdir) for name in names):
        with suppress(ToolError), checkout.open(path, os.O_RDONLY) as file:
            text = file.read(_LARGEST_FILE).decode(errors="replace")
            if file.read(1):
                files[path] = _TOO_LONG
            elif text.strip() and text not in files.values():
                files[path] = text
    return files
