"""The git-ignored files that checkouts need, each checkout with its own private view of them."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import attrs
import trio

from engine.globs import Globs
from engine.workspace.copying import copy, discard, mentions, relocate
from sandbox import Sandbox

# Folders that are carried unasked, and where each keeps its programs.
DEPENDENCIES = {".venv": "bin", "node_modules": ".bin"}


def is_in_dependencies(path: str) -> bool:
    return not DEPENDENCIES.keys().isdisjoint(path.split("/"))


@attrs.frozen
class Carried:
    path: str
    source: Path
    layered: bool  # seen through an overlay, and never copied
    addresses: tuple[str, ...] = ()  # its files that name the user's folder

    @property
    def is_dependencies(self) -> bool:
        return PurePosixPath(self.path).name in DEPENDENCIES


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


async def bring(carried: Sequence[Carried], top: Path, folder: Path) -> list[Carried]:
    """Put what is carried into a new checkout. Returns those that need an overlay."""
    layered = []
    for item in carried:
        target = folder / item.path
        # The commit may have put a link or a file on the way, and the host must not follow it.
        way = [folder / parent for parent in PurePosixPath(item.path).parents[:-1]]
        if any(step.is_symlink() or step.is_file() for step in way):
            continue
        if item.is_dependencies:
            if not target.parent.is_dir():
                continue
            await discard(target)  # a commit does not get to replace the tools that check it
        elif os.path.lexists(target):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if item.layered:
            target.mkdir()
            layered.append(item)
        else:
            await copy(item.source, target)
            await trio.to_thread.run_sync(relocate, target, item.addresses, top, folder)
    return layered
