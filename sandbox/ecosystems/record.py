"""The record of one ecosystem: where its tool keeps things, and how a project is installed."""

import glob
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import attrs

from sandbox.ecosystems.files import Folder, may_hold_credentials, text_of
from sandbox.ecosystems.loan import Loan


@attrs.frozen
class Files:
    """Some files or folders in a tool's folder."""

    folder: Folder
    patterns: str  # globs, with spaces between

    def find(self, environ: Mapping[str, str]) -> Iterator[tuple[str, Path]]:
        """Yield each one's place in a box's HOME, and the user's own."""
        theirs = self.folder.find(environ)
        if not os.path.isdir(theirs):  # noqa: PTH112 (never raises)
            return
        for pattern in self.patterns.split():
            for name in glob.glob(pattern, root_dir=theirs):  # noqa: PTH207 (never raises)
                yield f"{self.folder.usual}/{name}", theirs / name

    def read_harmless(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The texts, by their places in a box's HOME, but for any that may hold a credential."""
        texts = {at: text_of(theirs) for at, theirs in self.find(environ)}
        return {at: text for at, text in texts.items() if text and not may_hold_credentials(text)}


@attrs.frozen(kw_only=True)
class Install:
    """How `engine init` has a project's dependencies installed."""

    marks: tuple[str, ...] = ()  # a project that has one of these files uses the tool
    files: tuple[str, ...] = ()  # globs for all that `command` reads, the manifest first
    command: str = ""  # works with only `files` in the folder
    update: str = ""  # brings the lock file up to date with the manifest, and installs

    def is_used_in(self, folder: Path) -> bool:
        return any((folder / name).exists() for name in self.marks)


@attrs.frozen(kw_only=True)
class Ecosystem:
    name: str
    program: str  # the user has the tool if this is on PATH

    # Its programs. These folders are shown read-only, and named in their variables.
    homes: tuple[Folder, ...] = ()
    # Whole releases that it has fetched, such as of Python. They are lent to every box.
    releases: tuple[Files, ...] = ()

    # Its settings.
    variables: str | None = None  # a regular expression for those that every box gets
    version_file: str | None = None  # it holds for the folders below, so those above are shown
    settings: tuple[Files, ...] = ()  # copied, but for a file that may hold a credential

    # Its downloads. They are lent to a box that does not install, and has none of its own.
    downloads: tuple[Files, ...] = ()
    offline: Mapping[str, str] = attrs.Factory(dict)  # variables to set if any was lent

    lend: Callable[[Loan], None] | None = None  # whatever the fields above cannot say
    install: Install | None = None
