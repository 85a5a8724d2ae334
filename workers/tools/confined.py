"""Opens files of a checkout from outside its sandbox, and never anything else.

A sandboxed process can swap any name for a link at any moment. So no path is ever handed to
the kernel whole: each step is opened from the last one's descriptor, without following links,
and links are read and resolved here.
"""

from __future__ import annotations

import errno
import os
import posixpath
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import attrs

from sandbox import Box
from workers.tools.results import ToolError

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_MAX_LINKS = 40
_MAX_DEPTH = 100
_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.EIO)


@attrs.frozen
class FolderEntry:
    """A name in an open folder of the checkout. It was no link when it was found."""

    folder: int
    name: str
    path: str  # from the top of the checkout, with links resolved


@attrs.frozen
class ConfinedFolder:
    host: Path
    inside: PurePosixPath  # where the sandbox shows it

    @classmethod
    def of(cls, box: Box) -> ConfinedFolder:
        return cls(box.policy.workspace, PurePosixPath(box.root))

    @contextmanager
    def locate(self, path: str, *, make_folders: bool = False) -> Iterator[FolderEntry]:
        """Errors of the path, in here or in the block, leave as ToolError."""
        try:
            with ExitStack() as descriptors:
                yield self._walk(path, make_folders, descriptors)
        except OSError as error:
            if error.errno in _MACHINE_FAULTS:
                raise
            raise ToolError(f"{path}: {error.strerror}") from None

    @contextmanager
    def open(self, path: str, flags: int) -> Iterator[BinaryIO]:
        """A regular file. With O_CREAT the folders above it are made too."""
        with self.locate(path, make_folders=bool(flags & os.O_CREAT)) as entry:
            with suppress(FileNotFoundError):  # merely opening a device can have effects
                _require_file(path, os.stat(entry.name, dir_fd=entry.folder, follow_symlinks=False))
            safe = flags | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
            descriptor = os.open(entry.name, safe, 0o666, dir_fd=entry.folder)
            try:
                _require_file(path, os.fstat(descriptor))
                mode = "r+b" if flags & os.O_RDWR else "rb"
                with os.fdopen(descriptor, mode, closefd=False) as file:
                    yield file  # type: ignore[misc]
            finally:
                os.close(descriptor)

    def resolve(self, path: str) -> str:
        """From the top of the checkout, with links resolved. Its folders need not exist yet."""
        ahead = PurePosixPath(path)
        for folder in (ahead, *ahead.parents):
            with suppress(ToolError), self.locate(str(folder)) as entry:
                return posixpath.normpath(entry.path / ahead.relative_to(folder))
        raise _outside(path)

    def _walk(self, path: str, make_folders: bool, descriptors: ExitStack) -> FolderEntry:
        def enter(name: str | Path, parent: int | None, flags: int = _FOLDER) -> int:
            descriptor = os.open(name, flags, dir_fd=parent)
            descriptors.callback(os.close, descriptor)
            return descriptor

        if "\0" in path or len(path) > 4096:
            raise ToolError("that is not a possible path")
        folders = [enter(self.host, None, os.O_RDONLY | os.O_DIRECTORY)]
        names: list[str] = []
        ahead = self._steps(path, path)
        links = 0
        while ahead:
            name = ahead.pop()
            if name == "/":
                del folders[1:], names[:]
            elif name == "..":
                if not names:
                    raise _outside(path)
                del folders[-1], names[-1]
            elif (target := _link_target(name, folders[-1])) is not None:
                links += 1
                if links > _MAX_LINKS:
                    raise ToolError(f"{path}: too many symbolic links")
                ahead += self._steps(target, path)
            elif not ahead:
                return FolderEntry(folders[-1], name, "/".join([*names, name]))
            else:
                if len(ahead) + len(names) > _MAX_DEPTH:
                    raise ToolError(f"{path}: too many folders deep")
                if make_folders and ".." not in ahead:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folders[-1])
                folders.append(enter(name, folders[-1]))
                names.append(name)
        return FolderEntry(folders[-1], ".", "/".join(names) or ".")

    def _steps(self, target: str, asked: str) -> list[str]:
        """The names to walk, last first. "/" stands for the top of the checkout."""
        path = PurePosixPath(target)
        if not path.is_absolute():
            return list(path.parts[::-1])
        if not path.is_relative_to(self.inside):
            raise _outside(asked)
        return [*path.relative_to(self.inside).parts[::-1], "/"]


def _link_target(name: str, folder: int) -> str | None:
    try:
        return os.readlink(name, dir_fd=folder)
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOENT):
            return None
        raise


def _require_file(path: str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path} is a folder; use list_files")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is not a regular file")


def _outside(path: str) -> ToolError:
    return ToolError(f"{path} leads outside the checkout; give a path relative to its top")
