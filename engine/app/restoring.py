"""Writes a live run's folder again if it is removed, as `git clean -fdx` does."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import trio

from engine.app.commits import kept_commits
from engine.errors import MACHINE_FAULTS
from engine.files import write_whole
from engine.journal.folder import RunFolder
from engine.journal.queue import Journal
from engine.workspace.archive import Archive

_EVERY = 0.2


class FolderRestorer:
    """The journal's files are still open, the commits are in the store, and the rest is small."""

    def __init__(
        self, folder: RunFolder, journal: Journal, archive: Archive, locks: ExitStack
    ) -> None:
        self._folder, self._journal, self._archive, self._locks = folder, journal, archive, locks
        self._copies = {path: path.read_bytes() for path in folder.files.glob("*")}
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
            self._journal.warn(
                f"The run's folder {folder.path} was removed, and has been written again. "
                "To keep it out of reach of `git clean`, name one elsewhere with --out."
            )
        if not self._has_commits:
            commits = await kept_commits(self._journal.state, self._archive.store)
            await self._archive.keep_all(list(commits.values()))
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
        self._journal.restore_files()

    def _copy_mission_and_plan(self) -> None:
        for path in (self._folder.mission, self._folder.plan):
            if path not in self._copies:
                with suppress(FileNotFoundError):
                    self._copies[path] = path.read_bytes()


@contextmanager
def open_restorer(
    folder: RunFolder, journal: Journal, archive: Archive
) -> Iterator[FolderRestorer]:
    """A restored folder stays locked until the block ends."""
    with ExitStack() as locks:
        yield FolderRestorer(folder, journal, archive, locks)
