"""Questions about host paths. They are plain strings here, since every box asks hundreds."""

# ruff: noqa: PTH109, PTH114, PTH115, PTH118, PTH120
import functools
import os
from collections.abc import Iterable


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
    here = "/"
    ahead = os.path.join(os.getcwd() if path[:1] != "/" else "", path).split("/")[::-1]
    hops = 0
    while ahead:
        step = os.path.normpath(os.path.join(here, ahead.pop()))
        if hops < 40 and os.path.islink(step):
            hops += 1
            links[step] = target = os.readlink(step)
            ahead += target.split("/")[::-1]
            here = "/" if target.startswith("/") else here
        else:
            here = step
    return here, links


def listing(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except OSError:
        return []
