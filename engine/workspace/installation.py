"""What one run of `dependencies.install` left, and how a checkout gets its own view of that."""

import json
import os
import time
from pathlib import Path, PurePosixPath

import attrs
import trio

from engine.workspace.carry import DEPENDENCIES
from engine.workspace.checkout import Checkout
from engine.workspace.copying import copy, discard, is_real_folder, mentions, relocate, walk

_NOTE = "installation.json"


@attrs.frozen
class Installation:
    """`place` has the form of a checkout's, without the commit's files. It is only ever read."""

    place: Path
    made_at: str  # the place where the command ran
    addresses: list[str]  # its files that name that place
    finished: float

    @staticmethod
    def finish(place: Path, *, mounts: bool) -> None:
        """Note what `at` will need, wherever the folder has been moved by then."""
        note = [str(place), [] if mounts else mentions(place, place), time.time()]
        (place / _NOTE).write_text(json.dumps(note))

    @classmethod
    def at(cls, place: Path) -> "Installation":
        return cls(place, *json.loads((place / _NOTE).read_bytes()))

    async def lay_into(self, checkout: Checkout, *, overlays: bool) -> dict[str, Path | None]:
        """Put it into a checkout that holds only its commit's files. Those win where both have one.

        Returns the paths that it now supplies, each with the folder to show there by overlay.
        """
        await trio.to_thread.run_sync(_make_newer, checkout.folder, self.finished)
        files = self.place / checkout.folder.name
        parts: dict[str, Path | None] = {}
        for path in await trio.to_thread.run_sync(_parts, files, checkout.folder):
            source, target = files / path, checkout.folder / path
            await discard(target)
            if overlays and source.name in DEPENDENCIES and is_real_folder(source):
                target.mkdir()
                parts[path] = source
            else:
                await copy(source, target)
                parts[path] = None
        await discard(checkout.home)
        await copy(self.place / checkout.home.name, checkout.home)
        starts = (f"{checkout.home.name}/", *(f"{files.name}/{path}/" for path in parts))
        addresses = [name for name in self.addresses if f"{name}/".startswith(starts)]
        old, new = Path(self.made_at), checkout.place
        await trio.to_thread.run_sync(relocate, new, addresses, old, new)
        return parts


def _parts(installed: Path, folder: Path) -> list[str]:
    """List what the checkout lacks. Untrusted code wrote both, so no link is followed."""
    found, pending = [], [PurePosixPath()]
    while pending:
        inside = pending.pop()
        for path in (inside / each.name for each in (installed / inside).iterdir()):
            if path.name == ".git":
                continue
            # A commit does not get to replace the tools that check it.
            if path.name in DEPENDENCIES or not os.path.lexists(folder / path):
                found.append(str(path))
            elif is_real_folder(installed / path) and is_real_folder(folder / path):
                pending.append(path)
    return found


def _make_newer(folder: Path, moment: float) -> None:
    """A build tool must not take what `install` built for a build of the commit's own files."""
    for path in walk(folder):
        if path.lstat().st_mtime <= moment:
            os.utime(path, follow_symlinks=False)
