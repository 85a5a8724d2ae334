"""The engine's own bare repository, where every tree is compared, edited and committed."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import attrs
import trio

from engine.workspace.git import Git, terminated

REGULAR, SUBMODULE = "100644", "160000"
DEFAULT_AUTHOR = ("engine", "engine@localhost")


@attrs.frozen
class Entry:
    mode: str
    blob: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


@attrs.frozen
class Change:
    path: str
    old: Entry | None
    new: Entry | None


Edits = Mapping[str, Entry | None]


def lay_out(git_dir: Path, object_format: str, *, bare: bool, extra: str = "") -> None:
    """What `git init` makes, without its process, its templates or its hooks."""
    for folder in ("objects/info", "refs/heads", "info"):
        (git_dir / folder).mkdir(parents=True, exist_ok=True)
    (git_dir / "HEAD").write_text("ref: refs/heads/work\n")
    (git_dir / "config").write_text(
        f"[core]\nbare = {str(bare).lower()}\nquotePath = false\n"
        + ("" if object_format == "sha1" else "repositoryFormatVersion = 1\n")
        + ("" if object_format == "sha1" else f"[extensions]\nobjectFormat = {object_format}\n")
        + f"[gc]\nauto = 0\n[maintenance]\nauto = false\n{extra}"
    )


class Store:
    def __init__(self, path: Path, object_format: str = "sha1") -> None:
        self.path = path
        self.object_format = object_format
        self.author = DEFAULT_AUTHOR
        self.git = Git.isolated(path)
        self._trees: dict[str, str] = {}  # by commit
        lay_out(path, object_format, bare=True)

    @property
    def objects(self) -> Path:
        return self.path / "objects"

    async def link_objects(self, folders: Iterable[Path]) -> None:
        """Take in another repository's objects: as hard links, or else as copies."""
        for folder in folders:
            await trio.to_thread.run_sync(_link_objects, folder, self.objects)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.path, prefix="scratch-") as folder:
            yield Path(folder)

    async def has(self, commit: str) -> bool:
        code, _, _ = await self.git.attempt("cat-file", "-e", f"{commit}^{{tree}}")
        return code == 0

    async def tree_of(self, commit: str) -> str:
        if commit not in self._trees:
            self._trees[commit] = await self.git.line("rev-parse", f"{commit}^{{tree}}")
        return self._trees[commit]

    async def empty_tree(self) -> str:
        return await self.git.line("mktree")

    async def files(self, tree: str) -> dict[str, Entry]:
        found = {}
        for record in await self.git.records("ls-tree", "-r", "-z", tree):
            about, _, path = record.partition("\t")
            mode, _, blob = about.split()
            found[path] = Entry(mode, blob)
        return found

    async def changes(self, old: str, new: str) -> list[Change]:
        """Every path that differs. A rename is a deletion and an addition."""
        if old == new:
            return []
        records = await self.git.records(
            "diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new
        )
        found = []
        for about, path in zip(records[::2], records[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, status = about[1:].split()
            before = None if status == "A" else Entry(old_mode, old_blob)
            found.append(Change(path, before, None if status == "D" else Entry(new_mode, new_blob)))
        return found

    async def diff(self, old: str, new: str, *options: str, paths: Sequence[str] = ()) -> bytes:
        return await self.git.run(
            "diff-tree",
            "-r",
            "-p",
            "-M",
            "--ignore-submodules=none",
            *options,
            old,
            new,
            "--",
            *paths,
        )

    async def read(self, entry: Entry | None) -> bytes | None:
        if entry is None or entry.mode == SUBMODULE:
            return None
        return await self.git.run("cat-file", "blob", entry.blob)

    async def read_all(self, entries: Sequence[Entry]) -> list[bytes]:
        """The content of many files, from one process."""
        if not entries:
            return []
        asked = "".join(entry.blob + "\n" for entry in entries).encode()
        output, at, contents = await self.git.run("cat-file", "--batch", stdin=asked), 0, []
        for _ in entries:
            start = output.index(b"\n", at) + 1
            end = start + int(output[at:start].split()[2])
            contents.append(output[start:end])
            at = end + 1
        return contents

    async def write(self, content: bytes, mode: str = REGULAR) -> Entry:
        return Entry(mode, await self.git.line("hash-object", "-w", "--stdin", stdin=content))

    async def edit(self, tree: str, edits: Edits) -> str:
        """The tree with some paths replaced, or removed where the entry is None."""
        if not edits:
            return tree
        nothing = "0" * len(tree)
        removals = [f"0 {nothing}\t{path}" for path, entry in edits.items() if entry is None]
        additions = [f"{e.mode} {e.blob}\t{path}" for path, e in edits.items() if e is not None]
        with self.scratch() as scratch:
            git = self.git.with_env(GIT_INDEX_FILE=scratch / "index")
            await git.run("read-tree", tree)
            await git.run(
                "update-index", "-z", "--index-info", stdin=terminated(removals + additions)
            )
            return await git.line("write-tree")

    async def commit(
        self, tree: str, parent: str | None, message: str, *, dated: bool = True
    ) -> str:
        """Without a date, the same content always gives the same commit."""
        name, email = self.author if dated else DEFAULT_AUTHOR
        identity = {"NAME": name, "EMAIL": email} | ({} if dated else {"DATE": "@0 +0000"})
        git = self.git.with_env(
            **{f"GIT_{who}_{k}": v for who in ("AUTHOR", "COMMITTER") for k, v in identity.items()}
        )
        parents = ("-p", parent) if parent else ()
        text = message.replace("\0", "").encode(errors="replace")
        commit = await git.line("commit-tree", tree, *parents, stdin=text)
        self._trees[commit] = tree
        return commit

    async def export(self, wanted: Iterable[str], known: Iterable[str], to: Path) -> None:
        """Write a pack of all that `wanted` needs and `known` does not have."""
        revisions = "".join([*(f"{r}\n" for r in wanted), *(f"^{r}\n" for r in known)])
        await self.git.run(
            "pack-objects", "-q", "--revs", "--stdout", stdin=revisions.encode(), stdout=to
        )

    async def receive(self, pack: Path) -> None:
        """Take in a pack. Objects are hashed again, and a malformed tree is refused."""
        await self.git.run("unpack-objects", "-q", "--strict", stdin=pack)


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
