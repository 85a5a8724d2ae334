"""Decides what may be removed of runs, and of what engines left in the cache and in /tmp."""

import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Literal

import attrs
import psutil

from engine.errors import Refusal
from engine.journal.codec import replay
from engine.journal.folder import RUNS, RunFolder, cache_folder
from engine.journal.inbox import waiting_messages
from engine.preflight.cache import shared_cache
from engine.upkeep.apply import applied_mark
from sandbox import remove_tree

# Scratch folders carry the id of the process that made them.
_SCRATCH = re.compile(r"(?:box|probe|check|read|worker)-(\d{1,9})-\w{8}")
_LIVE = "it is running"


@attrs.frozen
class Decision:
    path: Path
    kind: Literal["run", "leftover", "cached"]
    kept: str | None = None  # why it stays

    @property
    def can_be_forced(self) -> bool:
        return self.kept not in (None, _LIVE)


@attrs.frozen(kw_only=True)
class Cleaner:
    force: bool = False
    dry_run: bool = False

    def runs(self, folders: Iterable[RunFolder]) -> Iterator[Decision]:
        for folder in folders:
            with ExitStack() as stack:
                kept = self._hold(folder, stack) or self._unless_forced(_worth_keeping(folder))
                if kept is None:
                    for waiting in () if self.dry_run else waiting_messages(folder):
                        waiting.remove()  # its text is in the cache
                    self._remove(folder.work_folder())
                    self._remove(folder.path)
            yield Decision(folder.path, "run", kept)

    def leftovers(self) -> Iterator[Decision]:
        cache = cache_folder()
        for path in (*_inside(cache), *_inside(Path(tempfile.gettempdir()))):
            if (found := _SCRATCH.fullmatch(path.name)) and _is_abandoned(path, int(found[1])):
                self._remove(path)
                yield Decision(path, "leftover")
        for work in _inside(cache / "work"):
            yield from self._work(work)
        for link in (*_inside(cache / "latest"), *cache.glob("runs/*/*")):
            if not link.exists():
                self._remove(link)

    def cached(self) -> Iterator[Decision]:
        cache = shared_cache()
        for entry in cache.entries():
            if cache.remove(entry, dry_run=self.dry_run):
                yield Decision(entry, "cached")

    def _work(self, work: Path) -> Iterator[Decision]:
        """Its store and checkouts are made again on `resume`. Only a worker's files are not."""
        if not (work / "run").is_symlink():
            return  # its engine has only just made it
        folder = RunFolder((work / "run").readlink())
        with ExitStack() as stack:
            if self._hold(folder, stack):
                return
            kept = self._unless_forced(_unsaved(work))
            if kept is None:
                self._remove(work)
        yield Decision(work, "leftover", kept)

    def _hold(self, folder: RunFolder, stack: ExitStack) -> str | None:
        """Take the run's lock, so that no engine resumes it meanwhile."""
        if folder.is_live():
            return _LIVE
        try:
            if folder.path.is_dir() and not self.dry_run:
                stack.enter_context(folder.lock())
        except Refusal:
            return _LIVE
        return None

    def _unless_forced(self, reason: str | None) -> str | None:
        return None if self.force else reason

    def _remove(self, path: Path) -> None:
        if not self.dry_run:
            remove_tree(path)


def runs_here() -> list[RunFolder]:
    """Those of this repository, or of this plain folder. One that --out named must be named."""
    here = Path.cwd()
    top = next((up for up in (here, *here.parents) if (up / ".git").exists()), here)
    paths = _inside(here / RUNS) or _inside(top / RUNS)
    folders = [RunFolder(path.resolve()) for path in paths if not path.is_symlink()]
    return [folder for folder in folders if _is_a_run(folder)]


def named_run(name: Path) -> RunFolder:
    if not _is_a_run(folder := RunFolder.find(name)):
        raise Refusal(f"{folder.path} lacks the files of a run, so it is left alone.")
    return folder


def _is_a_run(folder: RunFolder) -> bool:
    return all(path.is_file() for path in (folder.events, folder.receipts, folder.mission))


def _worth_keeping(folder: RunFolder) -> str | None:
    try:
        state = replay(folder.events)
    except Refusal:
        return "its journal cannot be read"
    ended, mark = state.ended, applied_mark(folder)
    if ended is None or ended.status not in ("passed", "failed"):
        return f"it is unfinished ({ended.status if ended else 'interrupted'}), and can be resumed"
    applied = mark.is_file() and mark.read_text() == ended.head
    if ended.head and not (ended.branch or applied or state.started.launch.review):
        return "its change passed, and is nowhere else until `engine apply`"
    return _unsaved(folder.work_folder())


def _unsaved(work: Path) -> str | None:
    found = any(work.glob("tasks/*/ready.json"))
    return "a worker's checkout may hold work that was never saved" if found else None


def _is_abandoned(path: Path, owner: int) -> bool:
    try:
        return path.lstat().st_uid == os.getuid() and not psutil.pid_exists(owner)
    except FileNotFoundError:
        return False


def _inside(folder: Path) -> list[Path]:
    return sorted(folder.iterdir()) if folder.is_dir() else []
