"""The first step of the gate: what a change may touch and hold."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence

from engine.globs import Globs
from engine.text import listing
from engine.workspace.merge import CONFLICT_MARKS
from engine.workspace.store import SUBMODULE, Change, Store
from missions import Command

# A file that a command depends on without spelling its name.
_IMPLIED = {
    "make": ("Makefile", "GNUmakefile", "makefile"),
    "just": ("justfile",),
    "tox": ("tox.ini",),
    "nox": ("noxfile.py",),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json",)),
}
_BATCH = 200


def path_faults(
    changes: Sequence[Change], protected: Sequence[str], allowed: Sequence[str]
) -> list[str]:
    faults, guarded = [], Globs(protected)
    if touched := [change.path for change in changes if change.path in guarded]:
        faults.append(f"the change touches protected files: {listing(touched, 20)}")
    scope = Globs(allowed, exact_names=True)
    if allowed and (strays := [change.path for change in changes if change.path not in scope]):
        faults.append(
            f"the change touches files outside the task's paths ({listing(allowed)}): "
            + listing(strays, 20)
        )
    return faults


async def content_faults(
    store: Store, changes: Sequence[Change], secrets: Collection[str]
) -> list[str]:
    faults = []
    if leaking := await files_adding(store, changes, map(os.fsencode, secrets)):
        faults.append(f"the change adds a key or a masked secret to {listing(leaking, 20)}")
    if unresolved := await files_adding(store, changes, (b"\n" + m for m in CONFLICT_MARKS)):
        faults.append(f"conflict markers are left in {listing(unresolved, 20)}")
    return faults


async def files_adding(
    store: Store, changes: Sequence[Change], values: Iterable[bytes]
) -> list[str]:
    """The files whose name or content holds one of the values more often than it did."""
    wanted, found = list(values), []
    written = [(c, c.new) for c in changes if c.new and c.new.mode != SUBMODULE and wanted]
    for start in range(0, len(written), _BATCH):
        batch = written[start : start + _BATCH]
        contents = await store.read_all([entry for _, entry in batch])
        for (change, _), content in zip(batch, contents, strict=True):
            name = os.fsencode(change.path) + b"\n"
            now = name + content
            if any(value in now for value in wanted):
                before = name + (await store.read(change.old) or b"") if change.old else b""
                if any(now.count(value) > before.count(value) for value in wanted):
                    found.append(change.path)
    return found


def implied_files(word: str) -> tuple[str, ...]:
    return _IMPLIED.get(posixpath.basename(word), ())


def named_files(command: Command, workdir: str, paths: Collection[str]) -> list[str]:
    """Those of the paths that the command names."""
    words = re.findall(r"[^\s;&|<>()='\"`:]+", command.text)
    words += re.findall(r"""["']([^"'\n]+)["']""", command.text)
    words += [name for word in words for name in implied_files(word)]
    named = {posixpath.normpath(posixpath.join(workdir, word)) for word in words}
    return sorted(named.intersection(paths))
