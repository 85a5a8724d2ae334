"""The first step of the gate: what a change may touch and hold."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Sequence

from engine.globs import Globs
from engine.text import listing
from engine.workspace.blobs import open_blobs
from engine.workspace.merge import CONFLICT_MARKS
from engine.workspace.store import Change, Store
from missions import Command

# A file that a command depends on without spelling its name.
_IMPLIED = {
    "make": ("Makefile", "GNUmakefile", "makefile"),
    "just": ("justfile",),
    "tox": ("tox.ini",),
    "nox": ("noxfile.py",),
    **dict.fromkeys(("npm", "pnpm", "yarn"), ("package.json", ".npmrc")),
}


def path_faults(
    changes: Sequence[Change],
    converted: Sequence[str],
    protected: Sequence[str],
    allowed: Sequence[str],
) -> list[str]:
    faults, guarded = [], Globs(protected)
    if touched := [change.path for change in changes if change.path in guarded]:
        faults.append(f"the change touches protected files: {listing(touched, 20)}")
    if altered := [path for path in converted if path in guarded]:
        faults.append(f"the change's .gitattributes alter protected files: {listing(altered, 20)}")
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


def placeholder_faults(
    added: Iterable[tuple[str, str]], placeholders_in: Callable[[str], list[str]]
) -> list[str]:
    """A placeholder in a file stands where a real value was meant to be."""
    names = [name for name, text in added if placeholders_in(text)]
    return [f"a masked value's placeholder was written into {listing(names, 20)}"] if names else []


async def files_adding(
    store: Store, changes: Sequence[Change], values: Iterable[bytes]
) -> list[str]:
    """The files whose name or content holds one of the values more often than it did."""
    wanted = list(values)
    written = [change for change in changes if change.new and wanted]
    named = {c.path for c in written if not c.old for v in wanted if v in os.fsencode(c.path)}
    async with open_blobs(store, (change.new for change in written)) as blobs:
        counts = [(c, v, n) for c in written for v in wanted if (n := blobs.count(c.new, v))]
    async with open_blobs(store, (change.old for change, _, _ in counts)) as blobs:
        return sorted(named | {c.path for c, value, n in counts if n > blobs.count(c.old, value)})


def implied_files(word: str) -> tuple[str, ...]:
    return _IMPLIED.get(posixpath.basename(word), ())


def named_files(command: Command, workdir: str, paths: Collection[str]) -> list[str]:
    """Those of the paths that the command names."""
    words = re.findall(r"[^\s;&|<>()='\"`:]+", command.text)
    words += re.findall(r"""["']([^"'\n]+)["']""", command.text)
    words += [name for word in words for name in implied_files(word)]
    named = {posixpath.normpath(posixpath.join(workdir, word)) for word in words}
    return sorted(named.intersection(paths))
