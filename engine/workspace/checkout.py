"""One commit's files in a folder of their own, with a git repository that a worker may use."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import attrs

from engine.workspace.settings import quoted
from engine.workspace.start_fault import StartFault
from engine.workspace.store import Store

_IDENTITY = "[user]\nname = worker\nemail = worker@localhost\n"


@attrs.frozen
class Checkout:
    """`place` holds the files, and beside them what only the engine may write."""

    place: Path
    tree: str
    prepared: str  # the tree once `setup` had run
    layered: Mapping[str, Path] = attrs.Factory(dict)  # the folders shown by overlay, by path
    programs: tuple[str, ...] = ()  # folders for PATH
    installed: tuple[str, ...] = ()  # the paths that `dependencies.install` supplied
    setup_fault: StartFault | None = None
    conflicts: tuple[str, ...] = ()  # files that a merge left for the worker to resolve

    @property
    def folder(self) -> Path:
        return self.place / "files"

    @property
    def home(self) -> Path:
        return self.place / "home"

    @property
    def index(self) -> Path:
        """Lists `tree`, with the times that the files were written."""
        return self.place / "index"

    @property
    def ready_mark(self) -> Path:
        """Is written just before a worker starts."""
        return self.place / "ready.json"

    def mark_ready(self, commit: str) -> None:
        """Note that the folder may now hold work, which `found_at` can salvage after a crash."""
        note = [commit, self.tree, self.prepared, *self.conflicts]
        self.ready_mark.write_text(json.dumps(note))

    @classmethod
    def found_at(cls, place: Path, commit: str) -> "Checkout | None":
        """Return the checkout of this commit that was marked ready at `place`, if there is one.

        One of another commit is left from before the run went on elsewhere.
        """
        try:
            began, tree, prepared, *conflicts = json.loads((place / "ready.json").read_bytes())
        except (FileNotFoundError, ValueError):  # a torn one is from before any work
            return None
        return cls(place, tree, prepared, conflicts=tuple(conflicts)) if began == commit else None


async def write_files(store: Store, commit: str, folder: Path, index: Path) -> None:
    """Fill a new, empty folder with a commit's files and those of its submodules."""
    git = store.git.in_work_tree(folder, index)
    await git.run("read-tree", "--reset", "-u", commit)
    if has_submodules(folder):
        await write_submodules(store, commit, folder)


def has_submodules(folder: Path) -> bool:
    return os.path.lexists(folder / ".gitmodules")


async def write_submodules(store: Store, commit: str, folder: Path) -> None:
    """Each becomes a repository at its pinned commit, as `git submodule update` leaves it."""
    for path, pinned in (await store.submodules(commit)).items():
        if await store.has(pinned):
            (git_dir := folder / path / ".git").mkdir()
            store.lend_to(git_dir, _IDENTITY)
            (git_dir / "HEAD").write_text(f"{pinned}\n")
            await write_files(store, pinned, folder / path, git_dir / "index")


def add_repository(store: Store, checkout: Checkout, commit: str, ignored: tuple[str, ...]) -> None:
    """Make the folder a clone that borrows the store's objects, with its own copy of the refs."""
    git_dir, refs, config = checkout.folder / ".git", store.refs, _IDENTITY
    if refs.upstream:
        config += f'[branch "{refs.free_branch}"]\nremote = .\nmerge = {quoted(refs.upstream)}\n'
    git_dir.mkdir()
    store.lend_to(git_dir, config)
    (git_dir / "refs/heads").mkdir()
    (git_dir / "refs/heads" / refs.free_branch).write_text(f"{commit}\n")
    refs.write(git_dir)
    (git_dir / "info/exclude").write_bytes(os.fsencode("\n".join(ignored) + "\n"))
    shutil.copy2(checkout.index, git_dir / "index")
