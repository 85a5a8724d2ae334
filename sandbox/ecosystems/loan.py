"""What one box borrows of the user's tools, and the ways to put that in its HOME."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path, PurePosixPath

import attrs

from sandbox.paths import real
from sandbox.policy import Policy


@attrs.define(kw_only=True)
class Loan:
    """An earlier box may have left anything in a kept HOME. Its own files stay, and win."""

    environ: Mapping[str, str]  # the user's
    policy: Policy
    home: Path  # the box's, on the host
    mounts: bool
    read: list[Path] = attrs.Factory(list)
    env: dict[str, str] = attrs.Factory(dict)

    @property
    def installs(self) -> bool:
        """Whether the box is meant to download. It could not add to a read-only cache."""
        return self.policy.public_hosts or self.policy.env.get("CARGO_NET_OFFLINE") == "false"

    @property
    def project(self) -> Path:
        """The user's own folder, which the workspace stands for."""
        return Path(real(self.policy.appears_at or self.policy.workspace))

    @property
    def root(self) -> Path:
        """Where the box sees its workspace."""
        return self.project if self.mounts else Path(real(self.policy.workspace))

    @property
    def has_venv(self) -> bool:
        """Whether a `.venv` of the workspace is on the box's PATH."""
        venvs = [folder.parent for folder in self.policy.path if folder.parent.name == ".venv"]
        inside = [venv.relative_to(self.root) for venv in venvs if venv.is_relative_to(self.root)]
        return any(os.path.lexists(self.policy.workspace / venv) for venv in inside)

    def above(self, *names: str) -> Iterator[Path]:
        """The user's own files of these names above the project, the nearest last."""
        for file in (folder / name for folder in reversed(self.project.parents) for name in names):
            # In a folder such as /tmp, anyone could leave a link to a private file.
            with suppress(OSError):
                if file.lstat().st_uid in (0, os.geteuid()) and file.is_file():
                    yield file

    def link(self, at: str, theirs: Path) -> bool:
        """Lend a file or folder, read-only, at a place in HOME. Return whether that was free."""
        self.unlink(at)
        with suppress(OSError), self._folder_of(at) as (folder, name):
            os.symlink(theirs, name, dir_fd=folder)
            self.read.append(theirs)
            return True
        return False

    def unlink(self, at: str) -> None:
        """Take back what was lent to an earlier box with this HOME."""
        if os.path.islink(self.home / at):  # noqa: PTH114 (never raises)
            with suppress(OSError), self._folder_of(at) as (folder, name):
                os.unlink(name, dir_fd=folder)

    def write(self, at: str, text: str) -> None:
        with suppress(OSError), self._folder_of(at) as (folder, name):
            opener = partial(os.open, mode=0o600, dir_fd=folder)
            with open(name, "x", encoding="utf-8", errors="surrogateescape", opener=opener) as file:
                file.write(text)

    @contextmanager
    def _folder_of(self, at: str) -> Iterator[tuple[int, str]]:
        """Make and open the folder of a place in HOME, following no link that a box left."""
        *folders, name = PurePosixPath(at).parts
        outer = os.open(self.home, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for folder in folders:
                with suppress(FileExistsError):
                    os.mkdir(folder, dir_fd=outer)
                inner = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=outer)
                os.close(outer)
                outer = inner
            yield outer, name
        finally:
            os.close(outer)
