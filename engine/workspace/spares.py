"""Writes a commit's files. A large tree goes into a used folder, where most are in place."""

import shutil
import uuid
from pathlib import Path

import attrs
import trio

from engine.workspace.boxed_git import boxed_git, open_git_box
from engine.workspace.checkout import Checkout, has_submodules, write_files, write_submodules
from engine.workspace.copying import discard
from engine.workspace.stamps import Stamps, remove_touched, stamps_can_be_trusted, take_stamps
from engine.workspace.store import Store
from sandbox import Sandbox

LARGE_INDEX = 50_000  # bytes, or some 600 files. Fewer are written sooner than a sandbox starts.


@attrs.frozen
class _Written:
    checkout: Checkout
    stamps: Stamps


class Spares:
    """Whatever a folder's last user touched is removed, and git then writes what is missing."""

    def __init__(self, folder: Path, store: Store, sandbox: Sandbox, *, room: int) -> None:
        """At most `room` used folders wait in `folder`."""
        self._folder, self._store, self._sandbox, self._room = folder, store, sandbox, room
        self._worthwhile: bool | None = None if room else False
        self._lent: dict[Path, _Written] = {}
        self._idle: list[_Written] = []
        # Threads that do little but `stat` only fight over the interpreter.
        self._walker = trio.CapacityLimiter(1)

    async def fill(self, checkout: Checkout, commit: str) -> None:
        """Make the checkout's folder, with the commit's files and nothing else, and its index."""
        folder, stamps = checkout.folder, {}
        self._lent.pop(checkout.place, None)
        folder.mkdir(parents=True)
        if self._worthwhile:
            stamps = await self._move_in(checkout)
            await self._complete(checkout, commit, used=bool(stamps))
        else:
            await write_files(self._store, commit, folder, checkout.index)
        if self._worthwhile is None and checkout.index.stat().st_size >= LARGE_INDEX:
            with self._store.scratch() as scratch:
                self._worthwhile = await trio.to_thread.run_sync(stamps_can_be_trusted, scratch)
        if self._worthwhile and not has_submodules(folder):
            stamps = await trio.to_thread.run_sync(
                take_stamps, folder, stamps, limiter=self._walker
            )
            self._lent[checkout.place] = _Written(checkout, stamps)

    async def take_back(self, place: Path, *, settled: bool = True) -> None:
        """Be rid of a checkout. Unless it is `settled`, a process may yet write there."""
        written = self._lent.pop(place, None)
        if written and settled and len(self._idle) < self._room:
            self._folder.mkdir(exist_ok=True)
            # In one step, so that no crash leaves half a checkout to be salvaged.
            place = place.rename(self._folder / uuid.uuid4().hex[:12])
            spare = attrs.evolve(written.checkout, place=place)
            for part in set(place.iterdir()) - {spare.folder, spare.index}:
                await discard(part)
            self._idle.append(_Written(spare, written.stamps))
        else:
            await discard(place)

    async def _complete(self, checkout: Checkout, commit: str, *, used: bool) -> None:
        """A new folder is filled in a sandbox too, so that its index has the owners seen there."""
        store, folder, index = self._store, checkout.folder, checkout.index if used else None
        async with open_git_box(store, self._sandbox, folder) as box:
            async with boxed_git(store, box, index) as git:
                await git.run("read-tree", "--reset", "-u", checkout.tree)
            shutil.copy2(box.host_home / "index", checkout.index)
        if has_submodules(folder):
            await write_submodules(store, commit, folder)

    async def _move_in(self, checkout: Checkout) -> Stamps:
        """Give it the untouched files of a spare, if one will do. Returns their stamps."""
        if not self._idle:
            return {}
        written = self._idle.pop()
        spare, stamps = written.checkout, written.stamps
        try:
            changes = await self._store.changes(spare.tree, checkout.tree)
            # Other attributes could have git write the same content in another way.
            if any(change.path.lower().endswith(".gitattributes") for change in changes):
                return {}
            await trio.to_thread.run_sync(
                remove_touched, spare.folder, stamps, limiter=self._walker
            )
            if not spare.folder.exists():
                return {}
            spare.folder.replace(checkout.folder)
            spare.index.replace(checkout.index)
            return stamps
        finally:
            await discard(spare.place)
