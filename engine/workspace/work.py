"""Reads what a worker left in its checkout: what can be committed, and what cannot."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

import attrs

from engine.globs import Globs
from engine.workspace.boxed_git import boxed_git
from engine.workspace.checkout import Checkout, has_submodules
from engine.workspace.git import Git, GitError
from engine.workspace.snapshot import list_ignored, snapshot_checkout, snapshot_paths
from engine.workspace.staging import excluding, file_status, list_changes
from engine.workspace.store import SUBMODULE, Entry, Store
from sandbox import Box

_MOST_MEGABYTES_LEFT_OUT = 10  # the run's folder must stay small
_MOST_OF_A_KIND = 10  # more ignored files with one suffix are a build's


@attrs.frozen
class LeftOut:
    """Edits that no commit of this repository can hold, as two trees to compare."""

    old: str
    new: str
    paths: Sequence[str]
    too_large: Sequence[str]  # those of the paths that the trees lack


@attrs.frozen
class Work:
    tree: str
    too_large: Sequence[str]
    left_out: LeftOut | None
    has_merged: bool  # the worker took in commits of the user's, which its one commit cannot show


@attrs.frozen
class WorkReader:
    """Git is asked only where a file shows that there may be something to find."""

    store: Store
    box: Box
    checkout: Checkout
    ignored: Sequence[str]  # the engine's own patterns

    async def read(self, onto: str) -> Work:
        store, checkout = self.store, self.checkout
        forced, never = await self._added_by_force(), Globs(self.ignored)
        wanted = [path for path in forced if path not in never]
        snapshot = await snapshot_checkout(
            store, self.box, checkout.tree, checkout.index, self.ignored, wanted
        )
        tree = await self._with_known_pins(snapshot.tree)
        ignored = [path for path in await self._ignored_files() if path not in never]
        return Work(
            tree,
            too_large=[path for path in snapshot.too_large if self._is_workers(path)],
            left_out=await self._left_out(tree, sorted({*ignored, *forced}.difference(wanted))),
            has_merged=await self._has_merged(onto),
        )

    async def _added_by_force(self) -> list[str]:
        """Return the ignored files that the worker added to its own index."""
        folder, written = self.checkout.folder, self.checkout.index.stat()
        index = file_status(folder, ".git/index")
        if index is None or index.st_mtime_ns == written.st_mtime_ns:
            return []
        listing = ("ls-files", "-z", "--cached", "--ignored", *excluding(self.ignored))
        async with boxed_git(self.store, self.box, self.checkout.index) as git:
            workers = git.with_env(GIT_INDEX_FILE=self.box.root / ".git/index")
            try:
                paths = set(await workers.records(*listing))
            except GitError:
                return []
            if paths:
                paths -= set(await git.records(*listing))
        return sorted(path for path in paths if file_status(folder, path))

    async def _ignored_files(self) -> list[str]:
        """Return the ignored files that may be meant, and are not just what a tool wrote."""
        checkout = self.checkout
        has_rules = os.path.lexists(checkout.folder / ".gitignore") or self.store.settings.ignore
        if not has_rules and b".gitignore" not in checkout.index.read_bytes():
            return []
        async with boxed_git(self.store, self.box, checkout.index) as git:
            paths = await list_ignored(git, self.ignored)
        files = [PurePosixPath(path) for path in paths if file_status(checkout.folder, path)]
        visible = [file for file in files if not any(part[0] == "." for part in file.parts)]
        kinds = Counter(file.suffix for file in visible)
        return [str(file) for file in visible if kinds[file.suffix] <= _MOST_OF_A_KIND]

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

    async def _left_out(self, tree: str, ignored: Sequence[str]) -> LeftOut | None:
        store = self.store
        ignored = [path for path in ignored if self._is_workers(path)]
        modules = await store.submodules(tree) if has_submodules(self.checkout.folder) else {}
        if not ignored and not modules:
            return None
        old = await store.edit(await store.empty_tree(), await self._files_of(modules))
        async with boxed_git(store, self.box, None) as git:
            await git.run("read-tree", old)
            changed, new = await self._edits_within(git, list(modules))
            snapshot = await snapshot_paths(
                store, self.box, git, old, changed, [*new, *ignored], _MOST_MEGABYTES_LEFT_OUT
            )
        paths = [change.path for change in await store.changes(old, snapshot.tree)]
        paths += snapshot.too_large
        return LeftOut(old, snapshot.tree, paths, snapshot.too_large) if paths else None

    async def _edits_within(self, git: Git, folders: Sequence[str]) -> tuple[list[str], list[str]]:
        if not folders:
            return [], []
        changed, new = await list_changes(git, self.ignored, folders)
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
