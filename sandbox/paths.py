"""Questions about host paths. They are plain strings here, since every box asks hundreds."""

# ruff: noqa: PTH109, PTH114, PTH115, PTH118
import os
from collections.abc import Iterable


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def within_any(path: str, folders: Iterable[str]) -> bool:
    return any(within(path, folder) for folder in folders)


def outermost(paths: Iterable[str]) -> list[str]:
    """The paths that lie in no other of them."""
    kept: list[str] = []
    for path in sorted(set(paths), key=lambda path: path.split("/")):
        if not kept or not within(path, kept[-1]):
            kept.append(path)
    return kept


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
