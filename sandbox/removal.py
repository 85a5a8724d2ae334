"""Removes folders that a sandboxed process has written."""

import os
import stat
from pathlib import Path

_OPEN_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def remove_tree(path: Path | str, *, threads: int = 1) -> None:
    """Remove `path`, if it exists, whatever its depth and modes. Links are never followed.

    It blocks, and expects that nothing writes there any more. `threads` is accepted and unused.
    """
    path = Path(path)
    try:
        if not stat.S_ISDIR(path.lstat().st_mode):
            path.unlink()
            return
    except FileNotFoundError:
        return
    # One open folder at a time, climbing back by "..": no depth exhausts descriptors or the stack.
    here = _enter(str(path), None)
    try:
        pending = [_unlink_files(here)]
        while pending[-1] or len(pending) > 1:
            if pending[-1]:
                previous, here = here, _enter(pending[-1][-1], here)
                os.close(previous)
                pending.append(_unlink_files(here))
            else:
                previous, here = here, os.open("..", _OPEN_FOLDER, dir_fd=here)
                os.close(previous)
                pending.pop()
                os.rmdir(pending[-1].pop(), dir_fd=here)
    finally:
        os.close(here)
    path.rmdir()


def _enter(name: str, parent: int | None) -> int:
    if os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=parent)
    return os.open(name, _OPEN_FOLDER, dir_fd=parent)


def _unlink_files(folder: int) -> list[str]:
    """Remove all but the folders in a folder, and name those."""
    with os.scandir(folder) as entries:
        is_folder = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    for name in is_folder:
        if not is_folder[name]:
            os.unlink(name, dir_fd=folder)
    return [name for name in is_folder if is_folder[name]]
