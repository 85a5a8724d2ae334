"""The files of a repository that an agent may obey, as the backends declare them."""

from collections.abc import Collection
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Self

from engine.globs import Globs
from workers import SetupError, backend_for, backend_names


class SettingsFiles:
    """Tells whether a path is an instruction or settings file. A folder's ends with a slash."""

    def __init__(self, names: Collection[str]) -> None:
        paths = [PurePosixPath(name.lstrip("/")) for name in names]
        self._globs = Globs(f"**/{path}" for path in paths)
        self._parents = {str(parent) for path in paths for parent in path.parents[:-1]}

    @classmethod
    def of_all_backends(cls) -> Self:
        """Gather every backend's files, since a judge's command may start any agent."""
        names: set[str] = set()
        for backend in backend_names():
            with suppress(SetupError):  # a plug-in that does not load is in no role
                names.update(backend_for(backend).settings_files)
        return cls(names)

    def __contains__(self, path: str) -> bool:
        if path in self._globs:
            return True
        # A link named `.github` would decide what `.github/copilot-instructions.md` says.
        is_folder = path.endswith("/")
        return not is_folder and any(map(PurePosixPath(path).match, self._parents))
