"""Where a run starts: the user's files, as a base commit in the store."""

import os
import shlex
from collections.abc import Awaitable, Callable, Collection, Sequence
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.text import listing, one_line
from engine.workspace.carry import VENV
from engine.workspace.filters import described, filters_on, may_have_filters, unfiltered
from engine.workspace.refs import read_refs
from engine.workspace.repository import Repository
from engine.workspace.snapshot import (
    ALWAYS_IGNORED,
    import_folder,
    import_paths,
    list_ignored,
    untracked,
)
from engine.workspace.store import Store


@attrs.frozen
class Origin:
    """The folder that a mission works on. A plain folder has no repository."""

    top: Path
    repository: Repository | None

    def relative(self, path: Path) -> str | None:
        """The path from the top, for one that lies inside."""
        for spelled in (Path(os.path.abspath(path)), path.parent.resolve() / path.name):  # noqa: PTH100
            if spelled.is_relative_to(self.top):
                return spelled.relative_to(self.top).as_posix()
        return None

    async def open_store(self, path: Path) -> Store:
        if (repository := self.repository) is None:
            return Store(path)
        object_format = await repository.git.line("rev-parse", "--show-object-format")
        store = Store(path, object_format, await repository.settings())
        store.refs = await read_refs(repository.git)  # first, so that the store has their objects
        await store.link_objects(await repository.object_folders())
        if (shallow := await repository.own_file("shallow")).exists():
            store.end_history_at(shallow.read_bytes())
        return store

    async def fetch_files(self, store: Store, commit: str) -> None:
        """Have a partial clone fetch the commit's files, as it would for a checkout of them all."""
        repository = self.repository
        if not (repository and await repository.is_partial()):
            return
        if not await store.lacks_files_of(commit):
            return
        # To count the lines, git fetches all that is missing in one request.
        count = ("diff-tree", "-r", "--shortstat", await store.empty_tree(), commit)
        _, _, errors = await repository.git.with_env(GIT_TERMINAL_PROMPT="0").attempt(*count)
        await store.link_objects(await repository.object_folders())
        if await store.lacks_files_of(commit):
            why = one_line(errors.decode(errors="replace").strip().partition("\n")[0])
            raise Refusal(
                f"This partial clone lacks files of {commit[:12]}, and git could not fetch them "
                f"({why}). Where its remote can be reached, run: git {' '.join(count)}"
            )

    async def fetch_history(self, store: Store, tips: Sequence[str], base: str) -> None:
        """Fetch the files of each commit that only the tips have, and of where they fork."""
        if not (self.repository and await self.repository.is_partial()):
            return
        oldest_first = ("rev-list", "--boundary", "--topo-order", "--reverse")
        for line in (await store.git.line(*oldest_first, *tips, "--not", base)).splitlines():
            await self.fetch_files(store, line.removeprefix("-"))

    async def ignored_files(self, store: Store, base: str) -> list[str]:
        """What `carry` chooses from. Many a `.gitignore` lacks `venv`."""
        ignored = (*ALWAYS_IGNORED, f"{VENV}/")
        if self.repository is None:
            return await untracked(store, self.top, base, ignored)
        return await list_ignored(self.repository.git, ignored)


@attrs.frozen
class Base:
    commit: str
    origin: str | None  # the user's own commit: the base itself, or its parent under --dirty
    trusted: str | None = None  # in a review, the tip of the branch that the change is to join
    reviewed: str | None = None


async def review_range(origin: Origin, store: Store, revision: str) -> Base:
    """HEAD against its merge base with the revision."""
    repository = origin.repository
    if repository is None:
        raise Refusal(f"{origin.top} is not the top of a git repository, which a review needs.")
    head, trusted = await repository.resolve("HEAD"), await repository.resolve(revision)
    if head is None or trusted is None:
        missing = "HEAD" if head is None else revision
        raise Refusal(f"'{missing}' is not a commit of {origin.top}. Fetch it, or name another.")
    if (base := await repository.merge_base(head, trusted)) is None:
        raise Refusal(
            f"HEAD and {revision} have no common history here. If this is a shallow clone, fetch "
            "more: git fetch --unshallow, or `fetch-depth: 0` for actions/checkout."
        )
    for commit in (base, head, trusted):
        await origin.fetch_files(store, commit)
    if await store.tree_of(base) == await store.tree_of(head):
        raise Refusal(f"HEAD changes nothing against {revision}, so there is nothing to review.")
    return Base(base, base, trusted, head)


async def make_base(
    origin: Origin,
    store: Store,
    revision: str,
    *,
    dirty: bool,
    own_files: Collection[str],
    without_secrets: Callable[[str, str], Awaitable[str]],
    warn: Callable[[str], None],
) -> Base:
    """`without_secrets` takes a tree and the user's files on top of it, and leaves some out."""
    repository = origin.repository
    if repository is None:
        if revision != "HEAD":
            raise Refusal(
                f"{origin.top} is not the top of a git repository, so it has no '{revision}'."
            )
        files = await import_folder(store, origin.top, ALWAYS_IGNORED)
        tree = await without_secrets(await store.empty_tree(), files)
        return Base(await store.commit(tree, None, "The folder as it was", dated=False), None)

    found = await repository.resolve(revision)
    if found is None and revision != "HEAD":
        raise Refusal(f"'{revision}' is not a commit of {origin.top}. Fetch it, or name another.")
    if found:
        await origin.fetch_files(store, found)
    tree = await store.tree_of(found) if found else await store.empty_tree()
    noise = {name.rstrip("/") for name in ALWAYS_IGNORED}
    pending = [path for path in await repository.uncommitted() if noise.isdisjoint(path.split("/"))]
    if dirty and pending:
        if found != await repository.resolve("HEAD"):
            raise Refusal(
                "--dirty starts from your changes to HEAD. Leave out --dirty, or the base."
            )
        files = await import_paths(store, origin.top, tree, pending)
        tree = await without_secrets(tree, await _without_unfiltered(store, tree, files, warn))
        return Base(await store.commit(tree, found, "Uncommitted changes"), found)
    if left_out := [path for path in pending if path not in own_files]:
        warn(f"Uncommitted changes are left out (--dirty takes them in): {listing(left_out)}")
    return Base(found or await store.commit(tree, None, "Empty base", dated=False), found)


async def _without_unfiltered(
    store: Store, committed: str, tree: str, warn: Callable[[str], None]
) -> str:
    changes = await store.changes(committed, tree)
    if raw := await unfiltered(store, committed, tree, changes):
        names = listing(described(raw))
        warn(f"These files need a git filter, so they are left out until you commit them: {names}")
    return await store.edit(tree, {c.path: c.old for c in changes if c.path in raw})


async def take_in_dependents(
    top: Path, store: Store, commit: str, warn: Callable[[str], None]
) -> None:
    """See to what a tree only points at: submodules, and files that a filter stores."""
    if await may_have_filters(store, commit):
        filters = await filters_on(store, commit, list(await store.files(commit)))
        if filters:
            warn(
                "The engine runs no git filter, such as Git LFS or git-crypt. Checkouts have these "
                "files as they are committed (pointers, or encrypted), and a worker cannot change "
                f"them: {listing(described(filters))}"
            )
    for path, pinned in (await store.submodules(commit)).items():
        module = await Repository.at(top / path)
        if module is None:
            warn(f"The submodule {path} is empty. To fill it, run: git submodule update --init")
            continue
        await store.link_objects(await module.object_folders())
        if not await store.has(pinned):
            fetch = shlex.join(["git", "-C", str(top / path), "fetch", "origin", pinned])
            raise Refusal(
                f"The submodule {path} lacks its pinned commit {pinned[:12]}. `git submodule "
                f"update` fetches only the pin that you have checked out, so run: {fetch}"
            )
        await Origin(top / path, module).fetch_files(store, pinned)
        await take_in_dependents(top / path, store, pinned, warn)
