"""`diffs.jsonl`: each attempt's diff, masked by the engine while it has the keys at hand.

The pages show diffs from this file alone. So they need no repository, and a reader who lacks the
keys cannot draw a secret out of a diff's context lines.
"""

import io
import itertools
import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs
import trio

from engine.journal.folder import RunFolder
from engine.journal.state import RunState
from engine.reports.history import Tail
from engine.reports.pages.excerpts import excerpt_of
from engine.text import Mask
from engine.workspace.archive import Archive
from engine.workspace.store import Store

_EVERY = 2.0
_ROOM_FOR_ALL = 6_000_000
_ROOM_FOR_ONE = 300_000
_LEAST_ROOM = 4_000
_COMMIT = re.compile(rb"[0-9a-f]{40,64}\n")


def key_of(old: str, new: str) -> str:
    return f"{old[:16]}..{new[:16]}"


def parent_commit(state: RunState) -> str | None:
    """Return what a revision's delivery is compared with, unless the whole change says it all."""
    parent = state.started.parent
    if parent is None or not state.delivered:
        return None
    return None if parent.commit in (state.started.base, state.head) else parent.commit


class SavedDiffs:
    def __init__(self, folder: RunFolder) -> None:
        self.path = folder.path / "diffs.jsonl"
        self._file = Tail(self.path)

    def read_new(self) -> Iterator[tuple[str, Any]]:
        with suppress(OSError):
            for line in self._file.lines():
                with suppress(ValueError, KeyError, TypeError):  # a crash tore it
                    record = json.loads(line)
                    yield record["key"], record["diff"]


@attrs.frozen
class _Wanted:
    old: str
    new: str
    withheld: bool = False
    whole: bool = False  # a person will decide on it, so it is the last to be cut


class DiffKeeper:
    def __init__(self, folder: RunFolder, state: RunState, store: Store, mask: Mask) -> None:
        self._state, self._store, self._mask = state, store, mask
        self._archive = Archive(store, folder.path, None)
        self._saved = SavedDiffs(folder)
        self._known: set[str] = set()

    async def keep_up(self) -> None:
        """Save diffs as they come, for the live page. A failure is tried again at the run's end."""
        while True:
            await trio.sleep(_EVERY)
            with suppress(Exception):
                await self.catch_up()

    async def catch_up(self) -> None:
        """Save the diffs that are new, with one git process for all of them."""
        self._known.update(key for key, _ in self._saved.read_new())
        missing = list(dict(self._missing()).values())
        if not missing:
            return
        pairs = "".join(f"{each.new} {each.old}\n" for each in missing if not each.withheld)
        with self._store.scratch_file() as patches:
            await self._store.git.run(
                *("-c", "core.bigFileThreshold=2m"),
                *("diff-tree", "--stdin", "--always", "-r", "-p", "-M"),
                stdin=pairs.encode(),
                stdout=patches,
            )
            await trio.to_thread.run_sync(self._save, missing, patches)

    def _missing(self) -> Iterator[tuple[str, _Wanted]]:
        state, known = self._state, self._known
        for task in state.tasks.values():
            for each in task.rounds:
                if each.commit and (key := key_of(each.onto, each.commit)) not in known:
                    is_for_a_person = task.outline.approve or task.held
                    yield key, _Wanted(each.onto, each.commit, each.withheld, is_for_a_person)
        # A live run's head moves with each merge, and all those diffs would not fit.
        delivery = [state.head] if state.ended and state.delivered else []
        for commit in (*state.whole, *delivery):
            if (key := key_of(state.started.base, commit)) not in known:
                yield key, _Wanted(state.started.base, commit, whole=True)
        since = parent_commit(state) if state.ended else None
        if since and (key := key_of(since, state.head)) not in known:
            yield key, _Wanted(since, state.head, whole=True)

    def _room(self, wanted: _Wanted, used: int) -> int:
        if wanted.whole:
            return _ROOM_FOR_ONE if used < 3 * _ROOM_FOR_ALL else 0
        share = _ROOM_FOR_ALL // (2 * len(self._state.tasks))
        return max(_LEAST_ROOM, min(_ROOM_FOR_ONE, share)) if used < _ROOM_FOR_ALL else 0

    def _save(self, missing: list[_Wanted], patches: Path) -> None:
        with self._saved.path.open("ab+") as out, patches.open("rb") as printed:
            if out.tell() and os.pread(out.fileno(), 1, out.tell() - 1) != b"\n":
                out.write(b"\n")
            sections = _by_commit(printed)
            for each in missing:
                lines: Iterator[bytes]
                if each.withheld:  # the store of a resumed run lacks it
                    lines = io.BytesIO(self._archive.masked_patch(each.new).read_bytes())
                else:
                    lines = next(sections, iter(()))
                    if next(lines, b"").strip() != each.new.encode():
                        raise OSError(f"git gave no diff for {each.new}")
                diff = attrs.asdict(excerpt_of(lines, self._mask, self._room(each, out.tell())))
                record = {"key": key_of(each.old, each.new), "diff": diff}
                out.write(json.dumps(record, separators=(",", ":")).encode() + b"\n")


def _by_commit(lines: Iterator[bytes]) -> Iterator[Iterator[bytes]]:
    """Each commit's line with its patch. No line of a patch looks like a commit's."""
    number = 0

    def section(line: bytes) -> int:
        nonlocal number
        if _COMMIT.fullmatch(line):
            number += 1
        return number

    return (group for _, group in itertools.groupby(lines, section))
