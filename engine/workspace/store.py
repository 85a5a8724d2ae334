"""The engine's own bare repository, where every tree is compared, edited and committed."""

import math
import os
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import IO

import attrs
import trio

from engine.recent import Recent
from engine.workspace.batch import Batch, TooLong
from engine.workspace.git import Git
from engine.workspace.objects import REGULAR as REGULAR
from engine.workspace.objects import SUBMODULE as SUBMODULE
from engine.workspace.objects import Edits as Edits
from engine.workspace.objects import Entry as Entry
from engine.workspace.objects import Objects
from sandbox import remove_tree

DEFAULT_AUTHOR = ("engine", "engine@localhost")
_COMPARE = ("diff-tree", "--stdin", "-r", "-z", "--no-renames", "--ignore-submodules=none")
PATCH = ("diff-tree", "-r", "-p", "-M", "--ignore-submodules=none")
_MOST_CHANGES_KEPT = 16
_NOT_IN_IDENTITY = str.maketrans("", "", "<>\n")


@attrs.frozen
class Change:
    path: str
    old: Entry | None
    new: Entry | None


def lay_out(git_dir: Path, object_format: str, *, bare: bool, extra: str = "") -> None:
    """What `git init` puts in a folder, without its process, its templates or its hooks."""
    for folder in ("objects", "objects/info", "refs"):
        (git_dir / folder).mkdir(exist_ok=True)
    (git_dir / "HEAD").write_text("ref: refs/heads/work\n")
    (git_dir / "config").write_text(
        f"[core]\nbare = {str(bare).lower()}\nquotePath = false\n"
        + ("" if object_format == "sha1" else "repositoryFormatVersion = 1\n")
        + ("" if object_format == "sha1" else f"[extensions]\nobjectFormat = {object_format}\n")
        + f"[gc]\nauto = 0\n[maintenance]\nauto = false\n{extra}"
    )


class Store:
    def __init__(
        self, path: Path, object_format: str = "sha1", author: tuple[str, str] = DEFAULT_AUTHOR
    ) -> None:
        self.path = path
        self.object_format = object_format
        self.author = author
        self.git = Git.isolated(path)
        self._objects = Objects(self.git, self.objects, object_format)
        self._comparer = Batch(self.git, *_COMPARE)
        self._patcher = Batch(self.git, *PATCH, "--stdin")
        self._trees: Recent[str, str] = Recent(4096)  # by commit
        self._changes: Recent[tuple[str, str], list[Change]] = Recent(1024)  # by their trees
        path.mkdir(parents=True, exist_ok=True)
        lay_out(path, object_format, bare=True)

    def close(self) -> None:
        """End the git processes that wait for requests. They would end with the store anyway."""
        self._objects.close()
        self._comparer.close()
        self._patcher.close()

    @property
    def objects(self) -> Path:
        return self.path / "objects"

    async def link_objects(self, folders: Iterable[Path]) -> None:
        """Take in another repository's objects: as hard links, or else as copies."""
        for folder in folders:
            await trio.to_thread.run_sync(_link_objects, folder, self.objects)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        (folder := self.path / f"scratch-{secrets.token_hex(6)}").mkdir(0o700)
        try:
            yield folder
        finally:
            remove_tree(folder)

    @contextmanager
    def scratch_file(self) -> Iterator[Path]:
        """A name for one file, which costs less than a folder."""
        file = self.path / f"scratch-{secrets.token_hex(6)}"
        try:
            yield file
        finally:
            file.unlink(missing_ok=True)

    async def has(self, commit: str) -> bool:
        return await self._objects.find(f"{commit}^{{tree}}") is not None

    async def tree_of(self, commit: str) -> str:
        """A tree is its own."""
        if (tree := self._trees.get(commit)) is None:
            tree, _ = await self._objects.get(f"{commit}^{{tree}}")
            self._trees[commit] = tree
        return tree

    async def empty_tree(self) -> str:
        return self._objects.put("tree", b"")

    async def files(self, tree: str) -> dict[str, Entry]:
        found = {}
        for record in await self.git.records("ls-tree", "-r", "-z", tree):
            about, _, path = record.partition("\t")
            mode, _, blob = about.split()
            found[path] = Entry(mode, blob)
        return found

    async def changes(self, old: str, new: str) -> list[Change]:
        """Every path that differs. A rename is a deletion and an addition."""
        old, new = await self.tree_of(old), await self.tree_of(new)
        if old == new:
            return []
        if (changes := self._changes.get((old, new))) is None:
            changes = await self._compare(old, new)
            if len(changes) <= _MOST_CHANGES_KEPT:
                self._changes[old, new] = changes
        return list(changes)

    async def _compare(self, old: str, new: str) -> list[Change]:
        records = os.fsdecode(await _ask_about(self._comparer, old, new)).split("\0")[:-1]
        found = []
        for about, path in zip(records[::2], records[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, status = about[1:].split()
            before = None if status == "A" else Entry(old_mode, old_blob)
            found.append(Change(path, before, None if status == "D" else Entry(new_mode, new_blob)))
        return found

    async def patch(self, old: str, new: str, most: int) -> bytes | None:
        """The plain `diff`, with no process started. None if it has more than `most` bytes."""
        old, new = await self.tree_of(old), await self.tree_of(new)
        try:
            patch = b"" if old == new else await _ask_about(self._patcher, old, new, most)
        except TooLong:
            return None
        return patch if len(patch) <= most else None

    async def diff(self, old: str, new: str, *options: str) -> bytes:
        return await self.git.run(*PATCH, *options, old, new, "--")

    async def read(self, entry: Entry | None) -> bytes | None:
        if entry is None or entry.mode == SUBMODULE:
            return None
        return (await self._objects.get(entry.blob))[1]

    async def read_all(self, entries: Sequence[Entry]) -> list[bytes]:
        return [await self.read(entry) or b"" for entry in entries]

    async def spill(self, blobs: Sequence[str], to: IO[bytes]) -> dict[str, tuple[int, int]]:
        return await self._objects.spill(blobs, to)

    async def write(self, content: bytes, mode: str = REGULAR) -> Entry:
        return Entry(mode, self._objects.put("blob", content))

    async def edit(self, tree: str, edits: Edits) -> str:
        """The tree with some paths replaced, or removed where the entry is None."""
        if edits:
            tree = await self._objects.edit(tree, edits)
            self._trees[tree] = tree
        return tree

    async def commit(
        self, tree: str, parent: str | None, message: str, *, dated: bool = True
    ) -> str:
        """Without a date, the same content always gives the same commit."""
        author = self.author if dated else DEFAULT_AUTHOR
        name, email = (part.translate(_NOT_IN_IDENTITY).strip() for part in author)
        date = f"{int(time.time())} {time.strftime('%z')}" if dated else "0 +0000"
        tree = await self.tree_of(tree)  # so no commit names a tree that is not here
        lines = [f"tree {tree}", *([f"parent {parent}"] if parent else [])]
        lines += [f"{who} {name} <{email}> {date}" for who in ("author", "committer")]
        text = "\n".join([*lines, "", message.replace("\0", "")])
        commit = self._objects.put("commit", text.encode(errors="replace"))
        self._trees[commit] = tree
        return commit

    async def export(self, wanted: Iterable[str], known: Iterable[str], to: Path) -> None:
        """Write a pack of all that `wanted` needs and `known` does not have."""
        revisions = "".join([*(f"{r}\n" for r in wanted), *(f"^{r}\n" for r in known)])
        await self.git.run(
            "pack-objects", "-q", "--revs", "--stdout", stdin=revisions.encode(), stdout=to
        )

    @asynccontextmanager
    async def exported(self, wanted: Iterable[str], known: Iterable[str]) -> AsyncIterator[Path]:
        """The same, in a file that lasts as long as the block."""
        with self.scratch_file() as pack:
            await self.export(wanted, known, pack)
            yield pack

    async def receive(self, pack: Path) -> None:
        """Take in a pack. Objects are hashed again, and a malformed tree is refused."""
        await self.git.run("unpack-objects", "-q", "--strict", stdin=pack)


async def _ask_about(differ: Batch, old: str, new: str, most: float = math.inf) -> bytes:
    # Git repeats the pair if it has both trees, and any line that names no object.
    pair, end = f"{old} {new}\n", f"the end {secrets.token_hex(16)}\n"
    async with differ.ask(pair + end) as answer:
        printed = await answer.until(end.encode(), most + len(pair))
        if not printed.startswith(pair.encode()):
            raise answer.failure()
    return printed[len(pair) :]


def _link_objects(source: Path, target: Path) -> None:
    for folder in os.scandir(source):
        if folder.name != "pack" and len(folder.name) != 2:
            continue
        (target / folder.name).mkdir(exist_ok=True)
        for file in os.scandir(folder.path):
            if folder.name == "pack" and not file.name.endswith((".pack", ".idx")):
                continue
            copy = target / folder.name / file.name
            try:
                os.link(file.path, copy)
            except (FileExistsError, FileNotFoundError):
                continue
            except OSError:
                if not copy.exists():
                    shutil.copyfile(file.path, draft := target / "incoming")
                    draft.replace(copy)
