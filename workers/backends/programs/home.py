"""The home that a program is given, and the repository's settings that it must not find."""

import os
import secrets
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath

from sandbox import Box, find_program, remove_tree
from workers.backends.instructions import folders_down_to
from workers.errors import SessionFailed
from workers.session import SessionSpec

# What `setup` installed for the project's tools. None of it holds an agent's settings.
_SHARED = (
    *(".cargo", ".rustup", "go", ".m2", ".gradle", ".npm", ".gem", ".nuget", ".local/bin"),
    *(f".cache/{name}" for name in ("pip", "uv", "go-build", "pypoetry", "ms-playwright", "yarn")),
    *(f".local/share/{name}" for name in ("uv", "pnpm", "virtualenvs", "gem")),
)
_USER_SITE = ".local/lib"  # Python runs what it finds here, so only a worker has it
_FIRST_LINE = 'IFS= read -r line <"$0"; printf %.256s "$line"'


def new_home_path(box: Box, name: str) -> PurePosixPath:
    """Name a new home. Earlier commands could write to HOME, but could not foresee this name."""
    return PurePosixPath(box.home) / f".{name}-{secrets.token_hex(8)}"


def create_home(box: Box, home: PurePosixPath, files: Mapping[str, str], *, writes: bool) -> None:
    """Make a home that holds `files`, and links to the project's tools.

    It is built out of the sandbox's reach and then moved in, so no link can lead it astray.
    """
    folder = Path(tempfile.mkdtemp(dir=box.host_home.parent))
    try:
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")
        for name in (*_SHARED, *([_USER_SITE] if writes else [])):
            if os.path.lexists(box.host_home / name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).symlink_to(box.home / name)
        folder.rename(box.host_home / home.name)
    except OSError:
        remove_tree(folder)
        raise


def require_hidden(box: Box, workdir: str, names: Sequence[str]) -> None:
    """Raise SessionFailed if the checkout holds any of these names.

    Whoever makes the checkout removes them, since only it can keep that out of the change.
    """
    for path in (folder / name for folder in folders_down_to(workdir) for name in names):
        if os.path.lexists(box.policy.workspace / path):
            raise SessionFailed(
                "machine", f"the repository's {path} could script the session, and was not hidden"
            )


async def pinned(program: str, spec: SessionSpec) -> list[str]:
    """The words that start it.

    A checkout's own folders lead the sandbox's PATH. So the program is found outside them, as is
    the interpreter of a script that begins `#!/usr/bin/env NAME`.
    """
    box = spec.box
    assert box is not None
    try:
        if spec.agent.in_image:
            program = str(box.find_program(program) or program)
            first = (await box.run(["/bin/sh", "-c", _FIRST_LINE, program])).stdout
        else:
            with Path(program).open("rb") as file:  # noqa: ASYNC230
                first = file.readline(256)
        words = shlex.split(first[2:].decode()) if first.startswith(b"#!") else []
    except (OSError, ValueError):
        return [program]
    asked = [word for word in words[1:] if word != "-S"]
    if asked and words[0].endswith("/env"):
        found = (
            box.find_program(asked[0])
            if spec.agent.in_image
            else find_program(asked[0], spec.gateway.environ)
        )
        if found:
            return [str(found), *asked[1:], program]
    return [program]
