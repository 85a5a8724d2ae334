"""Finds what has been touched in a folder, by change times: no process can set those."""

# Paths are strings here, since a folder may hold a hundred thousand.
# ruff: noqa: PTH106, PTH108
import marshal
import mmap
import os
import stat
import time
from contextlib import suppress
from pathlib import Path

import attrs

from sandbox import remove_tree

_LONGEST_TICK = 3


@attrs.frozen
class Stamp:
    """How one folder stood."""

    changed: int
    rights: tuple[object, ...]
    files: bytes  # the `_identity` of all but its folders, marshalled to a fifth of the size
    folders: tuple[str, ...]


Stamps = dict[str, Stamp]  # by path from the root, each folder before those in it


def take_stamps(root: Path, earlier: Stamps) -> Stamps:
    """A folder whose entries were not replaced keeps its earlier stamp, and is not listed."""
    stamps, pending = {}, [""]
    while pending:
        path = pending.pop()
        place = f"{root}{path}"
        changed, stamp = os.lstat(place).st_ctime_ns, earlier.get(path)
        if stamp is None or stamp.changed != changed:
            files, folders = _listing(place)
            packed = marshal.dumps([_identity(file) for file in files])
            stamp = Stamp(changed, _rights(place), packed, folders)
        stamps[path] = stamp
        pending += (f"{path}/{name}" for name in stamp.folders)
    _wait_for_tick(root.parent)
    return stamps


def remove_touched(root: Path, stamps: Stamps) -> None:
    """Leave only what is as it was stamped. Nothing may be writing there. No link is followed."""
    visited, pending = [], [""]
    while pending:
        path = pending.pop()
        place, stamp = f"{root}{path}", stamps.get(path)
        if stamp is None or _rights(place) != stamp.rights:
            remove_tree(place)
            continue
        files, folders = _listing(place)
        stamped = set(marshal.loads(stamp.files))
        for file in files:
            if _identity(file) not in stamped:
                os.unlink(file.path)
        visited.append(place)
        pending += (f"{path}/{name}" for name in folders)
    for place in reversed(visited):
        with suppress(OSError):  # only an empty one goes
            os.rmdir(place)


def stamps_can_be_trusted(scratch: Path) -> bool:
    """Some file systems, tmpfs among them, keep no time for a write through a memory map."""
    if not hasattr(os, "listxattr"):
        return False
    (trial := scratch / "trial").write_bytes(b"a")
    try:
        with trial.open("r+b") as file:
            before = trial.stat().st_ctime_ns
            _wait_for_tick(scratch)
            with mmap.mmap(file.fileno(), 0) as mapped:
                mapped[0] += 1
        _rights(str(scratch))
    except OSError:
        return False
    return trial.stat().st_ctime_ns != before


def _listing(place: str) -> tuple[list[os.DirEntry[str]], tuple[str, ...]]:
    with os.scandir(place) as found:
        entries = list(found)
    files = [entry for entry in entries if not entry.is_dir(follow_symlinks=False)]
    return files, tuple(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))


def _identity(file: os.DirEntry[str]) -> tuple[str, int, int]:
    status = file.stat(follow_symlinks=False)
    return file.name, status.st_ino, status.st_ctime_ns


def _rights(place: str) -> tuple[object, ...]:
    status = os.lstat(place)
    # Access lists are among the attributes, which only a folder that can be read will show.
    readable = stat.S_ISDIR(status.st_mode) and status.st_mode & stat.S_IRUSR
    extended = {
        name: os.getxattr(place, name) for name in (os.listxattr(place) if readable else ())
    }
    return status.st_mode, status.st_uid, status.st_gid, extended


def _wait_for_tick(folder: Path) -> None:
    """The file system's clock is coarse, and a write within the same tick would not show."""
    os.utime(folder)
    began, deadline = folder.stat().st_ctime_ns, time.monotonic() + _LONGEST_TICK
    while folder.stat().st_ctime_ns == began:
        if time.monotonic() > deadline:
            raise OSError(f"the clock of the file system of {folder} stands still")
        time.sleep(0.001)
        os.utime(folder)
