"""The cache between runs: folders that are found again by a key, and never change.

An entry appears and goes by one rename, so no crash leaves half of one. Whoever uses an entry has
a shared lock on its folder, and only one that nobody has locked is removed.
"""

import fcntl
import hashlib
import json
import os
import secrets
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs
import trio

from sandbox import remove_tree

DEFAULT_LIMIT = 10 * 10**9
_GOING = ".going"  # the suffix of what is being removed


def cache_key(kind: str, *inputs: object) -> str:
    """Return the key of a result. `inputs` are all that it depends on, as values for JSON."""
    text = json.dumps(inputs, sort_keys=True, default=os.fspath)
    return f"{kind}-{hashlib.sha256(text.encode()).hexdigest()[:32]}"


@attrs.frozen(eq=False)
class Cache:
    """The folders that it returns must only be read. They stay for as long as this object does."""

    folder: Path
    limit: int = DEFAULT_LIMIT  # in bytes

    async def find(self, key: str) -> Path | None:
        """Return the folder that was kept under this key, if it is there and whole."""
        return await trio.to_thread.run_sync(self._find, key)

    async def keep(self, key: str, made: Path) -> Path:
        """Move a finished folder into the cache, and return where it now is.

        It stays where it is if it is too large, if the key is taken, or if it cannot be moved.
        """
        return await trio.to_thread.run_sync(self._keep, key, made)

    def entries(self) -> list[Path]:
        """List them, the longest unused first."""
        used = {}
        for entry in self.folder.glob("*"):
            with suppress(FileNotFoundError):
                used[entry] = entry.stat().st_mtime
        return sorted(used, key=used.__getitem__)

    def remove(self, entry: Path, *, dry_run: bool = False) -> bool:
        """Remove an entry unless it is in use, and return whether it went."""
        with suppress(OSError), _locked(entry, fcntl.LOCK_EX):
            if not dry_run:
                remove_tree(entry.rename(self.folder / f"{secrets.token_hex(8)}{_GOING}"))
            return True
        return False

    def _find(self, key: str) -> Path | None:
        entry = self.folder / key
        with suppress(OSError), _locked(entry, fcntl.LOCK_SH) as lock:
            # A power cut, or a program that tidies caches, may have taken a part of it.
            if _noted_size(entry) == _measure(entry / "content"):
                os.utime(entry)
                self._hold(lock)
                return entry / "content"
        self.remove(entry)
        return None

    def _keep(self, key: str, made: Path) -> Path:
        entry, draft = self.folder / key, made.with_name(f"{made.name}.entry")
        with suppress(OSError):
            if (size := _measure(made)) > self.limit:
                return made
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            draft.mkdir()
            (draft / "size").write_text(str(size))
            with _locked(draft, fcntl.LOCK_SH) as lock:
                made = made.rename(draft / "content")
                draft.rename(entry)
                made = entry / "content"
                self._hold(lock)
            self._trim()
        return made

    def _hold(self, lock: int) -> None:
        weakref.finalize(self, os.close, os.dup(lock))

    def _trim(self) -> None:
        sizes = {entry: _noted_size(entry) for entry in self.entries()}
        total = sum(sizes.values())
        for entry, size in sizes.items():
            if (total > self.limit or entry.suffix == _GOING) and self.remove(entry):
                total -= size


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[int]:
    """Raise OSError in place of waiting."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, how | fcntl.LOCK_NB)
        if not os.path.samestat(os.fstat(descriptor), folder.stat()):
            raise FileNotFoundError(folder)
        yield descriptor
    finally:
        os.close(descriptor)


def _noted_size(entry: Path) -> int:
    with suppress(OSError, ValueError):
        return int((entry / "size").read_text())
    return 0


def _measure(top: Path) -> int:
    """Each file and folder counts for a block more than it holds, so that a lost one shows."""
    size, pending = 0, [str(top)]
    while pending:
        with os.scandir(pending.pop()) as found:
            for entry in found:
                size += 4096
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    size += entry.stat(follow_symlinks=False).st_size
    return size + 4096
