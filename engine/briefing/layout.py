"""A repository's folders and files, in a text of a given size."""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator

import attrs

from engine.recent import Recent
from engine.text import counted

_MOST_IN_A_LINE = 50
_PLAIN_NAME = re.compile(r"[\w.@+=/\[\]-]+")


@attrs.define
class _Folder:
    path: str
    total: int = 0  # files, at any depth
    files: list[str] = attrs.Factory(list)
    folders: dict[str, "_Folder"] = attrs.Factory(dict)


class Layout:
    """A line for each folder that fits: the way to the workdir first, then from the top down."""

    def __init__(self, paths: Iterable[str], workdir: str = ".") -> None:
        self._top = _Folder("")
        self._workdir = "" if workdir == "." else f"{workdir}/"
        self._texts: Recent[int, str] = Recent(16)  # by size
        for path in sorted(paths):
            self._add(path)

    @property
    def total(self) -> int:
        return self._top.total

    def text(self, size: int) -> str:
        """At most `size` characters. A folder without a line shows how many files it holds."""
        if (text := self._texts.get(size)) is None:
            text = self._texts[size] = self._write(size)
        return text

    def _write(self, size: int) -> str:
        lines: dict[str, str] = {}
        for folder in self._by_interest():
            # No one folder may crowd out all the others.
            line = _line(folder, size // 2 if folder.folders else size)
            if line is None:
                break
            lines[folder.path] = line
            size -= len(line) + 1
        return "\n".join(lines[path] for path in sorted(lines))

    def _add(self, path: str) -> None:
        *parents, name = path.split("/")
        folder = self._top
        folder.total += 1
        for parent in parents:
            if parent not in folder.folders:
                folder.folders[parent] = _Folder(f"{folder.path}{parent}/")
            folder = folder.folders[parent]
            folder.total += 1
        folder.files.append(name)

    def _by_interest(self) -> Iterator[_Folder]:
        first, later = deque([self._top]), deque[_Folder]()
        while first or later:
            folder = (first or later).popleft()
            yield folder
            for child in _children(folder):
                is_on_the_way = self._workdir.startswith(child.path)
                is_inside = child.path.startswith(self._workdir)
                is_hidden = "/." in f"/{child.path}"
                if is_on_the_way or (is_inside and not is_hidden):
                    first.append(child)
                else:
                    later.append(child)


def quoted(name: str) -> str:
    """A file's name, in quotes if it could be taken for two names or for a line of its own."""
    return name if _PLAIN_NAME.fullmatch(name) else json.dumps(name)


def _children(folder: _Folder) -> list[_Folder]:
    """The largest first. A folder that holds only another is passed through."""
    children = []
    for child in folder.folders.values():
        while not child.files and len(child.folders) == 1:
            [child] = child.folders.values()
        children.append(child)
    return sorted(children, key=lambda child: -child.total)


def _line(folder: _Folder, size: int) -> str | None:
    """None if not even one of its names fits."""
    children = _children(folder)
    files = sorted(folder.files, key=lambda name: name.startswith("."))
    # Many folders must not hide the files beside them, such as a README or a manifest.
    most_folders = _MOST_IN_A_LINE - min(len(files), _MOST_IN_A_LINE // 2)
    named = [
        f"{quoted(c.path.removeprefix(folder.path))}({c.total})" for c in children[:most_folders]
    ]
    names = [*named, *map(quoted, files[: _MOST_IN_A_LINE - len(named)])]
    for shown in range(len(names), 0, -1):
        folders_shown = min(shown, len(named))
        rest = _rest(len(children) - folders_shown, len(files) - (shown - folders_shown))
        line = " ".join([f"{quoted(folder.path or './')}:", *names[:shown], *rest])
        if len(line) < size:
            return line
    return None


def _rest(folders: int, files: int) -> list[str]:
    left_out = {"folder": folders, "file": files}
    return [f"+{counted(number, noun)}" for noun, number in left_out.items() if number]
