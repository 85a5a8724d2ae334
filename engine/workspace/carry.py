"""The git-ignored files that checkouts need, each checkout with its own private view of them."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PurePosixPath

import attrs
import trio

from engine.globs import Globs
from engine.workspace.copying import copy, discard, mentions, relocate
from sandbox import Sandbox

# Folders that are carried unasked, and where each keeps its programs.
DEPENDENCIES = {".venv": "bin", "node_modules": ".bin"}
# Source can have this name too, so it counts only where `carry` brings a virtual environment.
VENV = "venv"


def is_in_dependencies(path: str) -> bool:
    return not DEPENDENCIES.keys().isdisjoint(path.split("/"))


def program_folders(
    workdir: str, lent: Sequence[str] = (), is_committed: Callable[[str], bool] = lambda path: False
) -> tuple[str, ...]:
    """Return the folders for PATH. `lent` are the paths that were carried or installed.

    Those that a command may yet make count too, but never one that the commit itself supplies.
    """
    inside = PurePosixPath(workdir)
    near = [str(up / name) for up in (inside, *inside.parents) for name in DEPENDENCIES]
    folders = [path for path in near if path in lent or not is_committed(path)]
    folders += [path for path in lent if PurePosixPath(path).name in DEPENDENCIES]
    return tuple(f"{p}/{DEPENDENCIES[PurePosixPath(p).name]}" for p in dict.fromkeys(folders))


@attrs.frozen
class Carried:
    path: str
    source: Path
    layered: bool  # seen through an overlay, and never copied
    addresses: tuple[str, ...] = ()  # its files that name the user's folder

    @property
    def is_venv(self) -> bool:
        return PurePosixPath(self.path).name == VENV and (self.source / "pyvenv.cfg").is_file()

    @property
    def is_dependencies(self) -> bool:
        return PurePosixPath(self.path).name in DEPENDENCIES or self.is_venv


def find_carried(
    top: Path, ignored: Sequence[str], patterns: Sequence[str], sandbox: Sandbox
) -> list[Carried]:
    carried: list[Carried] = []
    for path in sorted(_wanted(top, ignored, Globs(patterns) if patterns else None)):
        if any(path == other.path or path.startswith(other.path + "/") for other in carried):
            continue
        source = (top / path).resolve()
        if source.exists():
            addresses = () if sandbox.mounts else tuple(mentions(source, top))
            carried.append(Carried(path, source, sandbox.overlays and source.is_dir(), addresses))
    return carried


def _wanted(top: Path, entries: Sequence[str], globs: Globs | None) -> Iterator[str]:
    for entry in entries:
        path = entry.rstrip("/")
        name = PurePosixPath(path).name
        if name in DEPENDENCIES or (globs and entry in globs):
            yield path
        elif globs and entry != path and name not in (".engine", ".git"):
            inner = [
                f"{entry}{found.name}{'/' if found.is_dir(follow_symlinks=False) else ''}"
                for found in os.scandir(top / path)
                if found.name not in DEPENDENCIES
            ]
            yield from _wanted(top, inner, globs)


def interpreters(carried: Sequence[Carried]) -> tuple[str, ...]:
    """The Pythons that carried environments link to, which a sandbox must be able to read."""
    found = []
    for item in carried:
        python = item.source / "bin/python"
        while python.is_symlink() and python.is_relative_to(item.source):
            python = python.parent / python.readlink()
        if python.exists() and not python.is_relative_to(item.source):
            found.append(str(python))
    return tuple(found)


async def bring(carried: Sequence[Carried], top: Path, folder: Path) -> dict[str, Path]:
    """Put what is carried into a new checkout, which must have no link on the way to any of it.

    Return the folders to show by overlay, by path.
    """
    layered = {}
    for item in carried:
        target = folder / item.path
        if item.is_dependencies:
            if not target.parent.is_dir():
                continue
            await discard(target)  # a commit does not get to replace the tools that check it
        elif os.path.lexists(target):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if item.layered:
            target.mkdir()
            layered[item.path] = item.source
        else:
            await copy(item.source, target)
            await trio.to_thread.run_sync(relocate, target, item.addresses, top, folder)
    return layered
