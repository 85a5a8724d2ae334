"""Questions about host paths. They are plain strings here, since every box asks hundreds."""

# ruff: noqa: PTH109, PTH115, PTH120
import functools
import os
from collections.abc import Iterable

_MOST_LINKS = 40


def within(path: str, folder: str) -> bool:
    return folder in lineage(path)


def within_any(path: str, folders: Iterable[str]) -> bool:
    return not lineage(path).keys().isdisjoint(folders)


@functools.lru_cache(4096)
def lineage(path: str) -> dict[str, None]:
    """An ordered set: the path, and then each folder above it."""
    found = [path]
    while (folder := os.path.dirname(found[-1])) != found[-1]:
        found.append(folder)
    return dict.fromkeys(found)


def outermost(paths: Iterable[str]) -> list[str]:
    """The paths that lie in no other of them."""
    given = set(paths)
    return sorted(path for path in given if len(given.intersection(lineage(path))) == 1)


def trace(path: str) -> tuple[str, dict[str, str]]:
    """Resolve a path. Returns where it leads, and the text of each link on the way, by place."""
    links: dict[str, str] = {}
    here, hops = "", 0
    ahead = (path if path[:1] == "/" else f"{os.getcwd()}/{path}").split("/")[::-1]
    while ahead:
        if (name := ahead.pop()) in ("", ".", ".."):
            here = here.rpartition("/")[0] if name == ".." else here
        elif hops < _MOST_LINKS and (target := _link_text(f"{here}/{name}")):
            hops += 1
            links[f"{here}/{name}"] = target
            ahead += target.split("/")[::-1]
            here = "" if target.startswith("/") else here
        else:
            here += f"/{name}"
    return here or "/", links


def real(path: str | os.PathLike[str]) -> str:
    """What `os.path.realpath` gives, in a third of its time."""
    return trace(os.fspath(path))[0]


def _link_text(path: str) -> str | None:
    try:
        return os.readlink(path)
    except (OSError, ValueError):
        return None


def listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []
