"""The base's files, as the rules see them.

Only the base is read. If the change's text had a say, it could talk a file out of the definition.
"""

import functools
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import attrs
import trio

from engine.waivers.definition import names
from engine.workspace.blobs import open_blobs
from engine.workspace.store import LINK, Entry, Store

_BATCH = 500
_MOST_READ = 1 << 20  # of a file that is searched for names
_MOST_LINKS_IN_A_ROW = 8
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_GLOB_PART = re.compile(r"\*\*/?|\[[\w-]+\]|\{[^{}]*\}|.", re.DOTALL)
_MOST_WILDCARDS = 6  # Matching takes time that grows by a power of their number.


@attrs.frozen(slots=False)
class Tree:
    files: Collection[str]
    added: Collection[str]  # by the change: they can be named, and read as empty
    links: Collection[str]
    read: Callable[[Sequence[str]], list[str]]  # a link reads as its target
    _texts: dict[str, str] = attrs.field(factory=dict, init=False)

    def text(self, path: str) -> str:
        path = self.followed(path)
        if path not in self._texts:
            self._texts[path] = self.read([path])[0] if path in self.files else ""
        return self._texts[path]

    def texts(self, paths: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Read many files, without keeping them."""
        for start in range(0, len(paths), _BATCH):
            batch = paths[start : start + _BATCH]
            yield from zip(batch, self.read(batch), strict=True)

    def is_code(self, path: str) -> bool:
        return names.is_code(path) or (names.has_no_suffix(path) and self.text(path)[:2] == "#!")

    def has(self, path: str) -> bool:
        return path in self.files or path in self.added

    @functools.cached_property
    def folders(self) -> set[str]:
        return {folder for path in self.files for folder in folders_of(path)}

    def matching(self, pattern: str) -> list[str]:
        """Return the files that a path, a folder or a shell's glob stands for."""
        if self.has(pattern):
            return [pattern]
        if not is_glob(pattern) and pattern not in self.folders:
            return []
        if len(re.findall(r"\*+", pattern)) > _MOST_WILDCARDS:
            return []
        regex = re.compile(f"{_as_regex(pattern)}(?:/.*)?" if pattern else ".*")
        return [path for path in (*self.files, *self.added) if regex.fullmatch(path)]

    def followed(self, path: str) -> str:
        """Return where a link leads, or else the path itself."""
        for _ in range(_MOST_LINKS_IN_A_ROW):
            path = self._targets.get(path, path)
        return path

    def aliases(self, path: str) -> Iterator[tuple[str, str]]:
        """Yield each link that leads to the file or a folder of it, and the file's path by it."""
        for link in self.links:
            target = self.followed(link)
            if path == target or path.startswith(f"{target}/"):
                yield link, link + path.removeprefix(target)

    @functools.cached_property
    def _targets(self) -> dict[str, str]:
        found = self.texts(list(self.links))
        return {link: joined(posixpath.dirname(link), target) for link, target in found}


def stored_tree(store: Store, entries: Mapping[str, Entry], added: Collection[str] = ()) -> Tree:
    """Return a tree that reads from the store. Use it in a thread that trio started."""
    return Tree(
        files=entries,
        added=added,
        links={path for path, entry in entries.items() if entry.mode == LINK},
        read=lambda paths: trio.from_thread.run(_read, store, [entries[path] for path in paths]),
    )


async def _read(store: Store, entries: Sequence[Entry]) -> list[str]:
    async with open_blobs(store, entries) as blobs:
        return [blobs.head(entry, _MOST_READ).decode("utf-8-sig", "replace") for entry in entries]


def joined(folder: str, path: str) -> str:
    """Return a path from the repository's top, which is itself the empty path."""
    whole = posixpath.normpath(posixpath.join(folder, path))
    return "" if whole == "." else whole


def folders_of(path: str) -> Iterator[str]:
    """Yield the folders that hold a path, from the nearest to the top."""
    while path := posixpath.dirname(path).strip("/"):
        yield path
    yield ""


def is_glob(word: str) -> bool:
    return not set(word).isdisjoint("*?[{")


def _as_regex(glob: str) -> str:
    parts = []
    for part in _GLOB_PART.findall(glob):
        if part in _WILDCARDS:
            parts.append(_WILDCARDS[part])
        elif len(part) == 1:
            parts.append(re.escape(part))
        elif part.startswith("["):
            parts.append("[^/]")
        else:
            parts.append("(?:{})".format("|".join(map(re.escape, part[1:-1].split(",")))))
    return "".join(parts)
