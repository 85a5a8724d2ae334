"""The files of a held-out check. They are read once, and kept in memory alone."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

import attrs

from sandbox import remove_tree

MOST_FILES = 10_000
MOST_MEGABYTES = 100


class UnfitHoldout(Exception):
    """The folder cannot serve. The message follows the folder's name, and gives the remedy."""


@attrs.frozen
class HiddenFile:
    content: bytes = attrs.field(repr=False)
    mode: int


@attrs.frozen
class Holdout:
    files: Mapping[str, HiddenFile] = attrs.field(repr=False)  # by their paths in a checkout

    @property
    def digest(self) -> str:
        whole = hashlib.sha256()
        for path, file in sorted(self.files.items()):
            whole.update(b"%o %d %s\0" % (file.mode, len(file.content), os.fsencode(path)))
            whole.update(file.content)
        return whole.hexdigest()

    def lay_over(self, root: Path) -> None:
        """Write the files. Untrusted code wrote `root`, so whatever is in their way is removed."""
        for name, file in self.files.items():
            for parent in reversed(PurePosixPath(name).parents):
                _make_real_folder(root / parent)
            path = root / name
            remove_tree(path)
            path.write_bytes(file.content)
            path.chmod(file.mode)


def read_holdout(folder: Path) -> Holdout:
    """Raise UnfitHoldout for a folder that is missing, empty, unreadable or too large."""
    files: dict[str, HiddenFile] = {}
    room = MOST_MEGABYTES * 10**6
    try:
        if not folder.is_dir():
            raise UnfitHoldout("is not a folder; name one, by its path from the mission file")
        for path in _files_in(folder):
            status = path.stat()
            room -= status.st_size
            if room < 0 or len(files) == MOST_FILES:
                limit = f"{MOST_FILES:,} files or {MOST_MEGABYTES} MB"
                raise UnfitHoldout(f"is past the limit of {limit}; keep only the tests there")
            mode = 0o755 if status.st_mode & 0o100 else 0o644
            files[path.relative_to(folder).as_posix()] = HiddenFile(path.read_bytes(), mode)
    except OSError as error:
        raise UnfitHoldout(f"cannot be read ({error}); mend its permissions") from None
    if not files:
        raise UnfitHoldout("holds no file; put the hidden tests there")
    return Holdout(files)


def _files_in(top: Path) -> Iterator[Path]:
    pending = [top]
    while pending:
        for path in pending.pop().iterdir():
            if path.name == ".git":  # The hidden tests may be a repository of their own.
                continue
            # A link could lead to a file that a sandbox can read.
            if path.is_symlink() or not (path.is_dir() or path.is_file()):
                raise UnfitHoldout(f"holds {path}, which is no plain file; put a copy in its place")
            if path.is_dir():
                pending.append(path)
            else:
                yield path


def _make_real_folder(path: Path) -> None:
    if path.is_symlink() or not path.is_dir():
        remove_tree(path)
        path.mkdir()
    path.chmod(path.stat().st_mode | 0o700)
