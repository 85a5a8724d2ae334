"""Replaces several of a folder's files: all of them, or none.

New content is first written beside its place, so a full disk or a closed folder shows before
anything has changed. Then each path is swapped by renaming, and what was there is kept until the
last swap is done. A record in the cache lets the next transaction undo one that was killed.
"""

import fcntl
import hashlib
import json
import os
import secrets
import shutil
import signal
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.files import file_name, sync, write_whole
from engine.journal.folder import cache_folder
from engine.text import listing

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@attrs.frozen
class _Swap:
    """One file, link or whole folder to replace. Its parent is a folder before and after."""

    path: Path = attrs.field(converter=Path)
    token: str
    before: str | None  # fingerprints
    after: str | None

    @property
    def draft(self) -> Path:
        return self.path.with_name(f".engine-{self.token}.new")

    @property
    def backup(self) -> Path:
        return self.path.with_name(f".engine-{self.token}.old")


class Transaction:
    def __init__(self, top: Path) -> None:
        self._top = top
        records = cache_folder() / "applying"
        self._begun = records / f"{file_name(str(top))}.begun"
        self._done = self._begun.with_suffix(".done")
        self._lock = self._begun.with_suffix(".lock")

    def replace(self, staged: Path, expected: Mapping[str, str | None]) -> None:
        """Make each path as it is in `staged`, which lacks those that are to go.

        `expected` has the paths, each with its fingerprint from when the caller read it.
        """
        roots = dict.fromkeys(self._root_of(path, staged) for path in expected)
        swaps = [
            self._plan(root, staged) for root in roots if roots.keys().isdisjoint(root.parents)
        ]
        # Deletions go last, so that a renamed file is under one of its names at every moment.
        swaps.sort(key=lambda swap: swap.after is None)
        with _signals_deferred():
            try:
                self._carry_out(swaps, staged, expected)
            except BaseException:
                self._roll_back(swaps)
                raise
            with suppress(OSError):  # the change is in, and `recover` tries again
                self._tidy(swaps)

    def recover(self) -> None:
        """Undo a transaction that was killed, or tidy up after one that was complete."""
        with _signals_deferred():
            if self._begun.exists():
                self._roll_back(_read_record(self._begun))
            if self._done.exists():
                with suppress(OSError):
                    self._tidy(_read_record(self._done))

    def leftovers(self) -> list[Path]:
        """The old files that a complete transaction could not remove."""
        swaps = _read_record(self._done) if self._done.exists() else []
        return [swap.backup for swap in swaps if os.path.lexists(swap.backup)]

    @contextmanager
    def locked(self) -> Iterator[None]:
        self._lock.parent.mkdir(exist_ok=True)
        with self._lock.open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise Refusal(f"Another `engine apply` is changing {self._top}.") from None
            yield

    def _root_of(self, path: str, staged: Path) -> Path:
        """The path itself, or the highest of its folders that has to be made."""
        if os.path.lexists(staged / path):
            for folder in reversed(Path(path).parents[:-1]):
                if not is_folder(self._top / folder):
                    return folder
        return Path(path)

    def _plan(self, root: Path, staged: Path) -> _Swap:
        old, new = self._top / root, staged / root
        if _is_file(old) and _is_file(new):
            new.chmod(_kept_mode(old.stat().st_mode, new.stat().st_mode))
        return _Swap(old, secrets.token_hex(6), fingerprint(old), fingerprint(new))

    def _carry_out(
        self, swaps: list[_Swap], staged: Path, expected: Mapping[str, str | None]
    ) -> None:
        record = json.dumps([attrs.asdict(swap) for swap in swaps], default=str)
        write_whole(self._begun, record.encode())
        for swap in swaps:
            if swap.after:
                with _blaming(swap.path):
                    _copy(staged / swap.path.relative_to(self._top), swap.draft)
        if edited := [p for p, seen in expected.items() if fingerprint(self._top / p) != seen]:
            raise Refusal(
                f"Nothing was changed, since {listing(edited)} changed meanwhile. Apply again."
            )
        for swap in swaps:
            with _blaming(swap.path):
                _swap(swap)
        for folder in {swap.path.parent for swap in swaps}:
            sync(folder)
        self._begun.replace(self._done)

    def _roll_back(self, swaps: list[_Swap]) -> None:
        stuck = []
        for swap in reversed(swaps):
            try:
                _undo(swap)
            except OSError as error:
                kept = f", and what was there is in {swap.backup}"
                kept = kept if os.path.lexists(swap.backup) else ""
                stuck.append(f"{swap.path}: {error.strerror or error}{kept}")
        if stuck:
            raise Refusal(
                "An `engine apply` was cut short, and could not be undone in full. Mend the cause, "
                "or take what you need from each .old file and delete it. Then apply again.\n"
                + "\n".join(stuck)
            )
        self._begun.unlink(missing_ok=True)

    def _tidy(self, swaps: list[_Swap]) -> None:
        for swap in swaps:
            _remove(swap.backup)
            if swap.after is None:
                self._remove_empty_folders(swap.path.parent)
        self._done.unlink()

    def _remove_empty_folders(self, folder: Path) -> None:
        with suppress(OSError):
            while folder not in (self._top, Path.cwd()):
                folder.rmdir()
                folder = folder.parent


def fingerprint(path: Path) -> str | None:
    """A digest of a file, a link or a whole folder. None where there is nothing."""
    if not os.path.lexists(path):
        return None
    if path.is_symlink():
        return f"link {path.readlink()}"
    if path.is_dir():
        inside = sorted((child.name, fingerprint(child)) for child in path.iterdir())
        return f"folder {hashlib.sha256(ascii(inside).encode()).hexdigest()}"
    if not path.is_file():
        return "special"
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return f"file {path.stat().st_mode & stat.S_IXUSR} {digest}"


def is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _is_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _kept_mode(old: int, new: int) -> int:
    """The user's permissions, made executable or not as the new file is."""
    if old & stat.S_IXUSR == new & stat.S_IXUSR:
        return stat.S_IMODE(old)
    if new & stat.S_IXUSR:
        return stat.S_IMODE(old) | (old & 0o444) >> 2  # whoever may read it may run it
    return stat.S_IMODE(old) & ~0o111


def _copy(source: Path, target: Path) -> None:
    """Copy a file, a link or a folder, durably."""
    if source.is_symlink():
        target.symlink_to(source.readlink())
        return
    if source.is_dir():
        target.mkdir()
        for child in source.iterdir():
            _copy(child, target / child.name)
    else:
        target.touch(0o600, exist_ok=False)  # the file may be a private one
        shutil.copy(source, target)
    sync(target)


def _swap(swap: _Swap) -> None:
    if _is_file(swap.path) and _is_file(swap.draft):
        # With a second name for the old file, the path is never empty, even after a kill.
        with suppress(OSError):
            swap.backup.hardlink_to(swap.path)
    if swap.before and not os.path.lexists(swap.backup):
        swap.path.rename(swap.backup)
    if swap.after:
        swap.draft.replace(swap.path)


def _undo(swap: _Swap) -> None:
    """Take a swap back from whatever step it reached, sparing what was written since."""
    now = fingerprint(swap.path)
    if now == swap.before:
        _remove(swap.backup)
    elif os.path.lexists(swap.backup):
        if now not in (None, swap.after):
            raise FileExistsError("it has been changed since")
        if now and not (_is_file(swap.path) and _is_file(swap.backup)):
            swap.path.rename(swap.draft)
        swap.backup.replace(swap.path)
    elif swap.before is None and now == swap.after:
        swap.path.replace(swap.draft)
    _remove(swap.draft)


def _remove(path: Path) -> None:
    if is_folder(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()


def _read_record(path: Path) -> list[_Swap]:
    return [_Swap(**fields) for fields in json.loads(path.read_bytes())]


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    """Have an error name the user's path, in place of a draft's."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """A signal that comes during the block takes effect after it."""
    received: list[int] = []
    handlers = {n: signal.signal(n, lambda got, _: received.append(got)) for n in _STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for got in received:
            signal.raise_signal(got)
