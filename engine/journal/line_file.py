"""A file that only ever grows by whole lines."""

import os
from pathlib import Path

from engine.files import write_whole

_BLOCK = 4096


class LineFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o644)
        self.size = _end_of_last_line(self._file)
        os.ftruncate(self._file, self.size)  # drops a line that a crash tore

    def append(self, data: bytes) -> None:
        written = 0
        try:
            while written < len(data):
                written += os.write(self._file, data[written:])
        except OSError:
            os.ftruncate(self._file, self.size)
            raise
        self.size += written

    def restore(self) -> None:
        """If the file was removed, write it again from the descriptor, and go on in the new one."""
        if self._path.exists():
            return
        with open(self._file, "rb", closefd=False) as removed:
            removed.seek(0)
            write_whole(self._path, removed.read())
        with self._path.open("a+b") as restored:
            os.dup2(restored.fileno(), self._file, inheritable=False)

    def sync(self) -> None:
        os.fsync(self._file)

    def close(self) -> None:
        os.close(self._file)


def _end_of_last_line(file: int) -> int:
    """Return the offset just past the file's last newline, or 0 if it has none."""
    end = os.fstat(file).st_size
    while end:
        start = max(0, end - _BLOCK)
        newline = os.pread(file, end - start, start).rfind(b"\n")
        if newline >= 0:
            return start + newline + 1
        end = start
    return 0
