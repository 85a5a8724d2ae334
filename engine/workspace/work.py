"""Reads what a worker left in its checkout: what can be committed, and what cannot."""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import PurePosixPath

import attrs
import trio

from engine.globs import Globs, literal
from engine.workspace.boxed_git import boxed_git
from engine.workspace.checkout import Checkout, has_submodules
from engine.workspace.git import Git, GitError
from engine.workspace.side_work import SideWork, find_side_work
from engine.workspace.snapshot import (
    ALWAYS_IGNORED,
    Snapshot,
    list_ignored,
    snapshot_checkout,
    snapshot_paths,
)
from engine.workspace.staging import excluding, file_status, list_changes
from engine.workspace.store import SUBMODULE, Entry, Store
from engine.workspace.tool_output import meant_files
from sandbox import Box

_MOST_MEGABYTES_LEFT_OUT = 10  # the run's folder must stay small
_MOST_KEPT_OF_A_FOLDER = 1000
_MOST_NAMED_OF_A_FOLDER = 10


@attrs.frozen
class LeftOut:
    """Edits that no commit of this repository can hold, as two trees to compare."""

    old: str
    new: str
    kept: Sequence[str]  # here and below, a folder with many files stands for them
    too_large: Sequence[str]  # what the trees lack


@attrs.frozen
class Work:
    tree: str
    too_large: Sequence[str]
    left_out: LeftOut | None
    side_work: Sequence[SideWork]
    has_merged: bool  # the worker took in commits of the user's, which its one commit cannot show

    @property
    def undelivered(self) -> tuple[str, ...]:
        names = [*self.left_out.kept, *self.left_out.too_large] if self.left_out else []
        return (*names, *(path for side in self.side_work for path in side.paths))


@attrs.frozen
class WorkReader:
    store: Store
    box: Box
    checkout: Checkout
    ignored: Sequence[str]  # the engine's own patterns

    async def read(self, onto: str, less_setup: Callable[[str], Awaitable[str]]) -> Work:
        """`less_setup` returns a tree without what `setup` wrote."""
        store, checkout = self.store, self.checkout
        forced, untracked = await self._tracking_changes()
        never = Globs(self.ignored)
        wanted = [path for path in forced if path not in never]
        snapshot = await snapshot_checkout(
            store, self.box, checkout.tree, checkout.index, self.ignored, wanted
        )
        # An earlier attempt's file leaves the index at any `git reset`, and is still wanted.
        of_parent = await store.files(onto) if untracked else {}
        removals = {path: None for path in untracked if path in of_parent and path not in never}
        found = await self._with_known_pins(await store.edit(snapshot.tree, removals))
        tree = await less_setup(found)
        async with boxed_git(store, self.box, checkout.index) as git:
            ignored = await list_ignored(git, self.ignored)
        meant = await self._meant([*ignored, *await self._edits_of_setups_files(found, tree)])
        paths = {*meant, *filter(self._is_workers, [*forced, *removals])}.difference(wanted)
        return Work(
            tree,
            too_large=[path for path in snapshot.too_large if self._is_workers(path)],
            left_out=await self._left_out(tree, sorted(paths), {*ignored}),
            side_work=await self._side_work(tree),
            has_merged=await self._has_merged(onto),
        )

    async def _tracking_changes(self) -> tuple[list[str], list[str]]:
        """Return the ignored files that the worker added to its own index, and took out of it."""
        folder, written = self.checkout.folder, self.checkout.index.stat()
        index = file_status(folder, ".git/index")
        if index is None or index.st_mtime_ns == written.st_mtime_ns:
            return [], []
        listing = ("ls-files", "-z", "--cached", "--ignored", *excluding(self.ignored))
        async with boxed_git(self.store, self.box, self.checkout.index) as git:
            workers = git.with_env(GIT_INDEX_FILE=self.box.root / ".git/index")
            try:
                now = set(await workers.records(*listing))
            except GitError:
                return [], []
            before = set(await git.records(*listing))
        if not file_status(folder, ".git/objects/info/alternates"):
            before &= now  # A repository that the worker made anew never had them to take out.
        present = sorted(path for path in now ^ before if file_status(folder, path))
        return [path for path in present if path in now], [p for p in present if p in before]

    async def _side_work(self, tree: str) -> list[SideWork]:
        logs = (".git/logs/HEAD", ".git/logs/refs/stash")  # A commit or a stash leaves one.
        if not any(file_status(self.checkout.folder, log) for log in logs):
            return []
        changed = {change.path for change in await self.store.changes(self.checkout.tree, tree)}
        async with boxed_git(self.store, self.box, None) as git:
            return await find_side_work(self.store, git, self.box.root / ".git", changed)

    async def _edits_of_setups_files(self, found: str, tree: str) -> list[str]:
        """Return the files that `setup` made and the worker changed, which `tree` lacks."""
        if found == tree:
            return []
        edited = {change.path for change in await self.store.changes(self.checkout.prepared, found)}
        lacking = [change for change in await self.store.changes(tree, found) if not change.old]
        return [change.path for change in lacking if change.path in edited]

    async def _meant(self, entries: Sequence[str]) -> list[str]:
        lent = [pattern for pattern in self.ignored if pattern not in ALWAYS_IGNORED]
        lent += map(literal, self.checkout.installed)
        since = self.checkout.ready_mark.stat().st_ctime_ns
        return await trio.to_thread.run_sync(
            meant_files, self.checkout.folder, entries, lent, since
        )

    async def _with_known_pins(self, tree: str) -> str:
        """Put a submodule back if the worker moved it to a commit that exists only there."""
        if not has_submodules(self.checkout.folder):
            return tree
        undone = {
            change.path: change.old
            for change in await self.store.changes(self.checkout.tree, tree)
            if change.new and change.new.mode == SUBMODULE
            if not await self.store.has(change.new.blob)
        }
        return await self.store.edit(tree, undone)

    async def _left_out(
        self, tree: str, files: Sequence[str], ignored: Collection[str]
    ) -> LeftOut | None:
        """`ignored` is git's listing, in which a folder's name ends with a slash."""
        store = self.store
        modules = await store.submodules(tree) if has_submodules(self.checkout.folder) else {}
        if not files and not modules:
            return None
        folders = {path: _folder_among(ignored, path) for path in files}
        sizes = Counter(folders.values())
        crowded = {folder for folder, size in sizes.items() if size > _MOST_KEPT_OF_A_FOLDER}
        files = [path for path in files if folders[path] not in crowded]
        names = {path: f for path, f in folders.items() if sizes[f] > _MOST_NAMED_OF_A_FOLDER}
        old = await store.edit(await store.empty_tree(), await self._files_of(modules))
        async with boxed_git(store, self.box, None) as git:
            await git.run("read-tree", old)
            changed, new = await self._edits_within(git, list(modules))
            try:
                snapshot = await snapshot_paths(
                    store, self.box, git, old, changed, [*new, *files], _MOST_MEGABYTES_LEFT_OUT
                )
            except GitError:  # Scratch that git refuses must not cost the work beside it.
                snapshot = Snapshot(old, [*changed, *new, *files])
        kept = {names.get(c.path, c.path) for c in await store.changes(old, snapshot.tree)}
        lost = crowded | {names.get(path, path) for path in snapshot.too_large}
        return LeftOut(old, snapshot.tree, sorted(kept), sorted(lost)) if kept or lost else None

    async def _edits_within(self, git: Git, folders: Sequence[str]) -> tuple[list[str], list[str]]:
        if not folders:
            return [], []
        changed, new = await list_changes(git, self.ignored, folders)
        new += await self._meant(await list_ignored(git, self.ignored, folders))
        return list(filter(self._is_workers, changed)), list(filter(self._is_workers, new))

    async def _files_of(self, modules: dict[str, str]) -> dict[str, Entry]:
        """Return the files of these submodules and of theirs, by their paths from the top."""
        files: dict[str, Entry] = {}
        for folder, commit in modules.items():
            if not await self.store.has(commit):
                continue
            for path, entry in (await self.store.files(commit)).items():
                if entry.mode == SUBMODULE:
                    files |= await self._files_of({f"{folder}/{path}": entry.blob})
                else:
                    files[f"{folder}/{path}"] = entry
        return files

    async def _has_merged(self, onto: str) -> bool:
        git_dir = self.box.root / ".git"
        if file_status(self.checkout.folder, ".git/MERGE_HEAD"):
            return True
        if not file_status(self.checkout.folder, ".git/ORIG_HEAD"):  # a merge or a rebase leaves it
            return False
        async with boxed_git(self.store, self.box, None) as git:
            try:
                # This is how git reads a repository that it does not trust.
                head = (await git.line("ls-remote", git_dir, "HEAD")).partition("\t")[0]
                workers = git.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=git_dir / "objects")
                taken_in = (await workers.line("rev-list", head, f"^{onto}", "--")).split()
            except GitError:
                return False
        tips = "".join(f"{tip}\n" for tip in self.store.refs.targets.values()).encode()
        users = await self.store.git.line("rev-list", f"^{onto}", "--stdin", stdin=tips)
        return not set(users.split()).isdisjoint(taken_in)

    def _is_workers(self, path: str) -> bool:
        """Whether anything but a file that `setup` left is at this path."""
        status = file_status(self.checkout.folder, path)
        return status is None or status.st_ctime_ns > self.checkout.ready_mark.stat().st_ctime_ns


def _folder_among(folders: Collection[str], path: str) -> str:
    """Return the innermost of the folders that holds the path, or else the path."""
    around = (f"{parent}/" for parent in PurePosixPath(path).parents)
    return next((folder for folder in around if folder in folders), path)
