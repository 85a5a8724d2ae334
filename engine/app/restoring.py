"""Writes a live run's folder again if it is removed, as `git clean -fdx` does."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import trio

from engine.app.commits import kept_commits
from engine.app.opening import OpenedRun
from engine.errors import MACHINE_FAULTS
from engine.files import write_whole
from engine.journal.writer import JournalWriter

_EVERY = 0.2


class FolderRestorer:
    """The journal's files are still open, the commits are in the store, and the rest is small."""

    def __init__(self, run: OpenedRun, writer: JournalWriter, locks: ExitStack) -> None:
        self._run = run
        self._folder = run.folder
        self._writer = writer
        self._locks = locks
        self._copies = {path: path.read_bytes() for path in run.folder.files.glob("*")}
        self._has_commits = True
        self._copy_mission_and_plan()

    async def keep_watch(self) -> None:
        while True:
            await trio.sleep(_EVERY)
            with suppress(*MACHINE_FAULTS):  # it is tried again, and reported when the run ends
                await self.restore()

    async def restore(self) -> None:
        """Put back whatever is missing. The removal may still be going on."""
        folder = self._folder
        self._copy_mission_and_plan()
        if not all(path.exists() for path in (*self._copies, folder.events, folder.receipts)):
            self._has_commits = False
            self._restore_files()
            self._run.context.recorder.warn(
                f"The run's folder {folder.path} was removed, and has been written again. "
                "To keep it out of reach of `git clean`, name one elsewhere with --out."
            )
        if not self._has_commits:
            commits = await kept_commits(self._run.state, self._run.context.store)
            await self._run.prepared.archive.keep_all(list(commits.values()))
            self._has_commits = True

    def _restore_files(self) -> None:
        folder = self._folder
        folder.make()
        if not folder.is_live():
            self._locks.enter_context(folder.lock())
        for path, content in self._copies.items():
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                write_whole(path, content)
        folder.sessions.mkdir(exist_ok=True)
        self._writer.restore_files()

    def _copy_mission_and_plan(self) -> None:
        for path in (self._folder.mission, self._folder.plan):
            if path not in self._copies:
                with suppress(FileNotFoundError):
                    self._copies[path] = path.read_bytes()


@contextmanager
def open_restorer(run: OpenedRun, writer: JournalWriter) -> Iterator[FolderRestorer]:
    """Yield the run's restorer. A folder that it restores stays locked until the block ends."""
    with ExitStack() as locks:
        yield FolderRestorer(run, writer, locks)
