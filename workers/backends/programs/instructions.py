"""A repository's instruction files, for a CLI that is told to ignore the repository's settings."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from sandbox import Box
from workers.backends.programs.home import folders_down_to
from workers.tools.checkout import Checkout
from workers.tools.errors import ToolError

_MAX_FILE = 64 * 1024


def repository_instructions(box: Box, workdir: str, names: Sequence[str]) -> str:
    """The text of those files, from the top of the checkout down to the working folder."""
    checkout = Checkout.of(box)
    paths: dict[str, PurePosixPath] = {}  # by text, since one is often a link to another
    for path in (folder / name for folder in folders_down_to(workdir) for name in names):
        with suppress(ToolError), checkout.open(str(path), os.O_RDONLY) as file:
            text = file.read(_MAX_FILE).decode(errors="replace")
            paths.setdefault(text + ("\n[The file goes on.]" if file.read(1) else ""), path)
    return "".join(f"\n\n# The repository's {path}\n\n{text}" for text, path in paths.items())
