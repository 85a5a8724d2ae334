"""The diffs of a run, live or ended, from the commits that its folder carries."""

import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.journal.folder import RunFolder, cache_folder
from engine.journal.state import RunState
from engine.preflight.source import find_origin
from engine.workspace.archive import Archive, restore_run
from engine.workspace.copying import discard
from engine.workspace.git import GitError
from engine.workspace.origin import Origin
from engine.workspace.store import Store


@attrs.frozen
class Changes:
    store: Store
    folder: RunFolder
    origin: Origin  # the user's repository or folder

    def is_withheld(self, commit: str) -> bool:
        """Whether it holds a secret, so that only its masked patch may be shown."""
        return self._archive.masked_patch(commit).exists()

    async def exact_patch(self, old: str, new: str, *options: str) -> bytes:
        """A withheld commit gives its masked patch against its parent, whatever `old` is."""
        if self.is_withheld(new):
            return self._archive.masked_patch(new).read_bytes()
        if self.is_withheld(old):
            raise Refusal(f"The commit {old[:12]} holds a secret, so nothing is compared with it.")
        try:
            return await self.store.diff(old, new, *options)
        except GitError:
            await self.fetch(old, new)
            return await self.store.diff(old, new, *options)

    async def fetch(self, *commits: str) -> None:
        """See that the store has them. A live run may have added some since it was opened."""
        for _ in range(2):  # a run that ends meanwhile swaps its packs for a bundle
            if not await self._lacking(commits):
                return
            with suppress(FileNotFoundError):
                await self._archive.restore()
        if lacking := await self._lacking(commits):
            raise Refusal(
                f"The commit {lacking[0][:12]} is in neither {self.folder.path} nor the "
                "repository. Copy the run's whole folder, and name a clone with --repo."
            )

    async def _lacking(self, commits: tuple[str, ...]) -> list[str]:
        return [commit for commit in commits if not await self.store.has(commit)]

    @property
    def _archive(self) -> Archive:
        return Archive(self.store, self.folder.path, None)


@asynccontextmanager
async def open_changes(
    folder: RunFolder, state: RunState, repo: Path | None = None
) -> AsyncIterator[Changes]:
    """Lend a temporary store. Raises Refusal where no clone has the run's base."""
    origin = await find_origin(state, repo)
    scratch = Path(tempfile.mkdtemp(prefix=f"read-{os.getpid()}-", dir=cache_folder()))
    try:
        store = await origin.open_store(scratch / "store")
        if state.started.origin:
            await origin.fetch_files(store, state.started.origin)
        with suppress(FileNotFoundError):  # `fetch` mends it
            await restore_run(origin, store, folder.path)
        yield Changes(store, folder, origin)
    finally:
        await discard(scratch)
