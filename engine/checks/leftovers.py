"""What a check's tests may leave on the disk, for later tests to meet."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

import attrs
import trio

from engine.workspace.checkout import Checkout
from sandbox import Box

# Runners and their toolchains write to these themselves.
_CACHES = re.compile(
    r"\.git|__pycache__|\.(?:pytest|mypy|ruff)_cache|\.hypothesis|\.cache|\.vite(?:-temp|st)?"
    r"|\.coverage.*|coverage|htmlcov|target|Cargo\.lock|\.npm|\.cargo|\.rustup|telemetry"
)
_TEMPORARY = re.compile(r"pytest-of-.*|jest(?:_\w+)?|(?:node|v8)-compile-cache.*|uv-\w+\.lock")


@attrs.frozen
class Disk:
    """A checkout's files, its HOME and its temporary folder, without the runners' caches."""

    files: dict[Path, int]  # with their change times
    empty_folders: set[Path]
    temporary: set[str]  # the names at its top

    @classmethod
    async def read(cls, checkout: Checkout, box: Box) -> Self:
        listed = await box.run(["sh", "-c", 'ls -A "$TMPDIR"'])
        names = os.fsdecode(listed.stdout).splitlines()
        temporary = {name for name in names if not _TEMPORARY.fullmatch(name)}
        folders = (checkout.folder, checkout.place / "layers", box.host_home)
        return cls(*await trio.to_thread.run_sync(_contents, folders), temporary)

    def is_kept_in(self, later: Self) -> bool:
        """A folder that was empty may since have got a cache."""
        is_same = (self.files, self.temporary) == (later.files, later.temporary)
        return is_same and later.empty_folders <= self.empty_folders


def _contents(folders: Iterable[Path]) -> tuple[dict[Path, int], set[Path]]:
    files, empty_folders = {}, set()
    for top in folders:
        for parent, inner, names in os.walk(top):
            if not inner and not names:
                empty_folders.add(Path(parent))
            inner[:] = [name for name in inner if not _CACHES.fullmatch(name)]
            for path in (Path(parent, name) for name in names if not _CACHES.fullmatch(name)):
                with suppress(OSError):  # A process that the tests left may still be at work.
                    files[path] = path.lstat().st_ctime_ns
    return files, empty_folders
