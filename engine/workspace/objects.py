"""Git's objects: read through one running git, and written as loose files."""

import hashlib
import os
import re
import secrets
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import attrs

from engine.recent import Recent
from engine.workspace.batch import Batch
from engine.workspace.git import Git, GitError

REGULAR, SUBMODULE, FOLDER = "100644", "160000", "40000"


@attrs.frozen
class Entry:
    mode: str
    blob: str

    @property
    def is_file(self) -> bool:
        return self.mode.startswith("100")


Edits = Mapping[str, Entry | None]
_Listing = dict[bytes, tuple[bytes, bytes]]  # a tree as git keeps it: mode and hash, by name
_FOLDER = FOLDER.encode()
_ASKED_AT_ONCE = 50  # their names fit in the smallest pipe


def _absent(revision: str) -> GitError:
    return GitError("cat-file", os.fsencode(f"there is no object {revision}"))


class Objects:
    def __init__(self, git: Git, folder: Path, object_format: str) -> None:
        self._folder, self._format = folder, object_format
        self._reader = Batch(git, "cat-file", "--batch")
        self._written: Recent[str, bytes] = Recent(32)  # trees, which the next merge edits again
        size = hashlib.new(object_format).digest_size
        self._tree_entry = re.compile(rb"0*([0-7]+) ([^\0]+)\0(.{%d})" % size, re.DOTALL)

    def close(self) -> None:
        self._reader.close()

    async def find(self, revision: str) -> tuple[str, bytes] | None:
        """An object's name and content."""
        if "\n" in revision:
            return None
        async with self._reader.ask(f"{revision}\n") as answer:
            name, *about = (await answer.until(b"\n")).split()
            if not about or not about[-1].isdigit():
                return None
            return name.decode(), (await answer.exactly(int(about[-1]) + 1))[:-1]

    async def get(self, revision: str) -> tuple[str, bytes]:
        if (found := await self.find(revision)) is None:
            raise _absent(revision)
        return found

    async def spill(self, names: Sequence[str], to: IO[bytes]) -> dict[str, tuple[int, int]]:
        """Write objects of any size to a file, a newline around each. Returns where each lies."""
        spans = {}
        to.write(b"\n")
        for first in range(0, len(names), _ASKED_AT_ONCE):
            some = names[first : first + _ASKED_AT_ONCE]
            async with self._reader.ask("".join(f"{name}\n" for name in some)) as answer:
                for name in some:
                    if not (size := (await answer.until(b"\n")).split()[-1]).isdigit():
                        raise _absent(name)
                    spans[name] = (to.tell(), to.tell() + int(size))
                    await answer.copy(int(size) + 1, to)
        return spans

    def put(self, kind: str, content: bytes) -> str:
        whole = b"%s %d\0%b" % (kind.encode(), len(content), content)
        name = hashlib.new(self._format, whole).hexdigest()
        path = self._folder / name[:2] / name[2:]
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            draft = path.with_name(f"tmp_obj_{secrets.token_hex(4)}")
            draft.write_bytes(zlib.compress(whole, 1))
            draft.replace(path)
        return name

    async def edit(self, tree: str, edits: Edits) -> str:
        """Reads only the folders on the way to an edit. A new file or folder displaces others."""
        by_path = {tuple(os.fsencode(path).split(b"/")): entry for path, entry in edits.items()}
        # Folder by folder, without recursion: a tree may be deeper than Python's stack.
        listings: dict[tuple[bytes, ...], _Listing] = {(): await self._list(tree)}
        for folder in sorted({path[:n] for path in by_path for n in range(1, len(path))}):
            mode, name = listings[folder[:-1]].get(folder[-1], (b"", b""))
            listings[folder] = await self._list(name.hex()) if mode == _FOLDER else {}
        for path in sorted({*listings, *by_path} - {()}, reverse=True):  # the innermost first
            parent, name, entry = listings[path[:-1]], path[-1], by_path.get(path)
            was_folder = name in parent and parent[name][0] == _FOLDER
            if entry:
                parent[name] = (entry.mode.encode(), bytes.fromhex(entry.blob))
            elif listings.get(path):
                parent[name] = (_FOLDER, bytes.fromhex(self._put_tree(listings[path])))
            elif path in (listings if was_folder else by_path):
                parent.pop(name, None)
        return self._put_tree(listings[()])

    async def _list(self, tree: str) -> _Listing:
        content = self._written.get(tree) or (await self.get(f"{tree}^{{tree}}"))[1]
        return {name: (mode, raw) for mode, name, raw in self._tree_entry.findall(content)}

    def _put_tree(self, listing: _Listing) -> str:
        order = sorted(listing, key=lambda name: name + b"/" * (listing[name][0] == _FOLDER))
        entries = (b"%b %b\0%b" % (listing[name][0], name, listing[name][1]) for name in order)
        tree = self.put("tree", content := b"".join(entries))
        self._written[tree] = content
        return tree
