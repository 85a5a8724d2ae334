"""The engine's own bare repository, where every tree is compared, edited and committed."""

import mmap
import os
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import attrs
import trio

from engine.recent import Recent
from engine.workspace.git import Git, GitError, terminated
from engine.workspace.refs import Refs
from engine.workspace.settings import GitSettings, quoted
from sandbox import remove_tree

REGULAR, LINK, SUBMODULE = "100644", "120000", "160000"
DEFAULT_AUTHOR = ("engine", "engine@localhost")
PATCH = ("diff-tree", "-r", "-p", "-M", "--ignore-submodules=none")
_COMPARE = ("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none")


@attrs.frozen
class Entry:
    """What a tree holds at one path."""

    mode: str
    blob: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


Edits = Mapping[str, Entry | None]


@attrs.frozen
class Change:
    path: str
    old: Entry | None
    new: Entry | None


class Store:
    def __init__(
        self, path: Path, object_format: str = "sha1", settings: GitSettings | None = None
    ) -> None:
        self.path = path
        self.object_format = object_format
        self.settings = settings or GitSettings()
        self.refs = Refs()  # those that checkouts get
        self.shallow = b""  # the commits whose parents the user's clone lacks
        self.git = Git.isolated(path)
        self._trees: Recent[str, str] = Recent(4096)  # by commit
        self._attributes: Recent[str, bytes] = Recent(16)  # by commit
        # A gate asks for these several times.
        self._listings: Recent[str, dict[str, Entry]] = Recent(2)
        self._changes: Recent[tuple[str, str], list[Change]] = Recent(16)
        path.mkdir(parents=True, exist_ok=True)
        # No attribute may keep a file's lines from the rules and the judges.
        self.lay_out(path, bare=True, attributes="* !diff\n")
        # Beside the objects, since every sandbox can read those.
        (self.objects / "info/ignore").write_bytes(self.settings.ignore)
        (self.objects / "info/attributes").write_bytes(self.settings.user_attributes)

    def lay_out(
        self, git_dir: Path, *, bare: bool = False, config: str = "", attributes: str = ""
    ) -> None:
        """Make a folder a repository with the user's settings, and with no templates or hooks."""
        for folder in ("objects", "objects/info", "refs", "info"):
            (git_dir / folder).mkdir(exist_ok=True)
        (git_dir / "HEAD").write_bytes(os.fsencode(f"ref: refs/heads/{self.refs.free_branch}\n"))
        core: dict[str, str | Path] = {
            "bare": str(bare).lower(),
            "quotePath": "false",
            "excludesFile": self.objects / "info/ignore",
            "attributesFile": self.objects / "info/attributes",
            **dict(self.settings.line_endings),
        }
        text = "[core]\n" + "".join(f"{key} = {quoted(value)}\n" for key, value in core.items())
        if self.object_format != "sha1":
            text += "repositoryFormatVersion = 1\n"
            text += f"[extensions]\nobjectFormat = {self.object_format}\n"
        text += f"[gc]\nauto = 0\n[maintenance]\nauto = false\n{config}"
        (git_dir / "config").write_bytes(os.fsencode(text))
        if overriding := self.settings.clone_attributes + attributes.encode():
            (git_dir / "info/attributes").write_bytes(overriding)

    def lend_to(self, git_dir: Path, config: str = "") -> None:
        """Make a folder a repository that borrows these objects."""
        self.lay_out(git_dir, config=config)
        (git_dir / "objects/info/alternates").write_bytes(os.fsencode(f"{self.objects}\n"))
        if self.shallow:
            (git_dir / "shallow").write_bytes(self.shallow)

    def end_history_at(self, shallow: bytes) -> None:
        """Take the content of a shallow clone's file `shallow`."""
        self.shallow = shallow
        if shallow:
            (self.path / "shallow").write_bytes(shallow)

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
        """Lend a name for one file, which is removed after the block."""
        file = self.path / f"scratch-{secrets.token_hex(6)}"
        try:
            yield file
        finally:
            file.unlink(missing_ok=True)

    async def has(self, commit: str) -> bool:
        return await self._find_tree(commit) is not None

    async def present(self, objects: Iterable[str]) -> set[str]:
        """Return those of the objects that are here."""
        request = "".join(f"{name}\n" for name in objects).encode()
        answer = await self.git.line("cat-file", "--batch-check=%(objectname)", stdin=request)
        return {line for line in answer.splitlines() if not line.endswith(" missing")}

    async def lacks_files_of(self, commit: str) -> bool:
        walk = ("rev-list", "--quiet", "--objects", f"{commit}^{{tree}}")
        code, _, _ = await self.git.attempt(*walk)
        return code != 0

    async def tree_of(self, commit: str) -> str:
        """Return a commit's tree. Given a tree, return that."""
        tree = self._trees.get(commit) or await self._find_tree(commit)
        if tree is None:
            raise _absent(commit)
        self._trees[commit] = tree
        return tree

    def note_tree(self, tree: str) -> str:
        """Take note of a tree that git has just written, so that it need not be asked again."""
        self._trees[tree] = tree
        return tree

    async def _find_tree(self, commit: str) -> str | None:
        request = os.fsencode(f"{commit}^{{tree}}\n")
        answer = await self.git.line("cat-file", "--batch-check=%(objectname)", stdin=request)
        return None if answer.endswith(" missing") else answer

    async def empty_tree(self) -> str:
        return await self.git.line("hash-object", "-w", "-t", "tree", "--stdin")

    async def files(self, tree: str) -> dict[str, Entry]:
        found = self._listings.get(tree)
        if found is None:
            found = self._listings[tree] = await self._list_files(tree)
        return dict(found)

    async def _list_files(self, tree: str) -> dict[str, Entry]:
        found = {}
        for record in await self.git.records("ls-tree", "-r", "-z", tree):
            about, _, path = record.partition("\t")
            mode, _, blob = about.split()
            found[path] = Entry(mode, blob)
        return found

    async def submodules(self, tree: str) -> dict[str, str]:
        """Return the commit that each submodule is pinned to, by its path."""
        return {path: e.blob for path, e in (await self.files(tree)).items() if e.mode == SUBMODULE}

    async def attributes_in(self, commit: str) -> bytes:
        """Return the text of all the commit's `.gitattributes` files."""
        if (text := self._attributes.get(commit)) is None:
            files = await self.files(commit)
            found = [entry for path, entry in files.items() if path.endswith(".gitattributes")]
            text = self._attributes[commit] = b"\n".join(await self.read_all(found))
        return text

    async def changes(self, old: str, new: str) -> list[Change]:
        """List the paths that differ. A rename is a deletion and an addition."""
        found = [] if old == new else self._changes.get((old, new))
        if found is None:
            found = self._changes[old, new] = await self._compare(old, new)
        return list(found)

    async def _compare(self, old: str, new: str) -> list[Change]:
        records = await self.git.records(*_COMPARE, "--end-of-options", old, new, "--")
        found = []
        for about, path in zip(records[::2], records[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, status = about[1:].split()
            before = None if status == "A" else Entry(old_mode, old_blob)
            found.append(Change(path, before, None if status == "D" else Entry(new_mode, new_blob)))
        return found

    async def grep(self, commit: str, pattern: str) -> list[str]:
        """List the text files that match an extended regular expression."""
        found = await self.git.run("grep", "-lzIE", "-e", pattern, commit, "--", ok=(0, 1))
        return [each.partition(":")[2] for each in os.fsdecode(found).split("\0")[:-1]]

    async def diff(self, old: str, new: str, *options: str) -> bytes:
        return await self.git.run(*PATCH, *options, old, new, "--")

    async def read(self, entry: Entry | None) -> bytes | None:
        if entry is None or entry.mode == SUBMODULE:
            return None
        return await self.git.run("cat-file", "blob", entry.blob)

    async def read_all(self, entries: Sequence[Entry]) -> list[bytes]:
        """Read many files with one git. A submodule reads as empty."""
        blobs = {entry.blob for entry in entries if entry.mode != SUBMODULE}
        if not blobs:
            return [b"" for _ in entries]
        async with self.mapped(blobs) as (data, spans):
            return [data[slice(*spans.get(entry.blob, (0, 0)))] for entry in entries]

    @asynccontextmanager
    async def mapped(
        self, blobs: Collection[str]
    ) -> AsyncIterator[tuple[mmap.mmap, dict[str, tuple[int, int]]]]:
        """Map one or more blobs of any size from disk, with where each starts and ends."""
        request = "".join(f"{blob}\n" for blob in blobs).encode()
        with self.scratch_file() as path:
            await self.git.run("cat-file", "--batch", "--buffer", stdin=request, stdout=path)
            with (
                path.open("rb") as file,
                mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
            ):
                spans = {}
                for blob in blobs:
                    size = data.readline().split()[-1]
                    if not size.isdigit():
                        raise _absent(blob)
                    spans[blob] = (data.tell(), data.tell() + int(size))
                    data.seek(int(size) + 1, os.SEEK_CUR)
                yield data, spans

    async def write(self, content: bytes, mode: str = REGULAR) -> Entry:
        return Entry(mode, await self.git.line("hash-object", "-w", "--stdin", stdin=content))

    async def edit(self, tree: str, edits: Edits) -> str:
        """Return the tree with some paths replaced, or removed where the entry is None.

        A new file or folder displaces what is in its way.
        """
        if not edits:
            return tree
        nothing = "0" * len(await self.tree_of(tree))
        removals = [f"0 {nothing}\t{path}" for path, entry in edits.items() if entry is None]
        writes = [f"{entry.mode} {entry.blob}\t{path}" for path, entry in edits.items() if entry]
        with self.scratch_file() as index:
            git = self.git.with_env(GIT_INDEX_FILE=index)
            await git.run("read-tree", tree)
            await git.run("update-index", "-z", "--index-info", stdin=terminated(removals + writes))
            return self.note_tree(await git.line("write-tree"))

    async def commit(
        self,
        tree: str,
        parent: str | None,
        message: str,
        *,
        dated: bool = True,
        merged: str | None = None,
    ) -> str:
        """Commit a tree. Without a date, the same content always gives the same commit."""
        name, email = (self.settings.author if dated else None) or DEFAULT_AUTHOR
        date = f"@{int(time.time())} {time.strftime('%z')}" if dated else "@0 +0000"
        git = self.git.with_env(
            GIT_AUTHOR_NAME=name,
            GIT_AUTHOR_EMAIL=email,
            GIT_AUTHOR_DATE=date,
            GIT_COMMITTER_NAME=name,
            GIT_COMMITTER_EMAIL=email,
            GIT_COMMITTER_DATE=date,
        )
        parents = [word for each in (parent, merged) if each for word in ("-p", each)]
        text = message.replace("\0", "").encode(errors="replace")
        commit = await git.line("commit-tree", f"{tree}^{{tree}}", *parents, stdin=text)
        if known := self._trees.get(tree):
            self._trees[commit] = known
        return commit

    async def export(
        self, wanted: Iterable[str], known: Iterable[str], to: Path, *options: str
    ) -> None:
        """Write a pack of all that `wanted` needs and `known` does not have."""
        revisions = "".join([*(f"{r}\n" for r in wanted), *(f"^{r}\n" for r in known)])
        await self.git.run(
            "pack-objects",
            "-q",
            "--revs",
            "--stdout",
            *options,
            stdin=revisions.encode(),
            stdout=to,
        )

    @asynccontextmanager
    async def exported(self, wanted: Iterable[str], known: Iterable[str]) -> AsyncIterator[Path]:
        """Export to a file that lasts as long as the block."""
        with self.scratch_file() as pack:
            await self.export(wanted, known, pack)
            yield pack

    @asynccontextmanager
    async def exported_history(self, commits: Iterable[str]) -> AsyncIterator[Path]:
        """Export the commits and the refs, with as much of their past as a partial clone has."""
        with self.scratch_file() as pack:
            wanted = [*commits, *self.refs.targets.values()]
            await self.export(wanted, [], pack, "--missing=allow-any")
            yield pack

    async def receive(self, pack: Path) -> None:
        """Take in a pack. Objects are hashed again, and a malformed tree is refused."""
        await self.git.run("unpack-objects", "-q", "--strict", stdin=pack)


def _absent(name: str) -> GitError:
    return GitError("cat-file", os.fsencode(f"there is no object {name}"))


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
