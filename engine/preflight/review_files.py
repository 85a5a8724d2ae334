"""Reads the files that make up a review's gate, where the change's author cannot have set them."""

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import attrs
import trio

from engine.errors import Refusal
from engine.workspace.origin import Origin
from engine.workspace.repository import Repository
from missions import Fault, Mission, MissionError, parse_mission, read_extended
from workers import backend_names


@attrs.frozen
class ReviewFiles:
    revision: str  # the branch that the change is to join
    warnings: list[str] = attrs.Factory(list)

    async def read_mission(
        self, file: Path, inputs: Mapping[str, str], origins: Sequence[Origin]
    ) -> tuple[bytes, Mission]:
        """Return a mission's bytes and value. Its files that lie in an origin come from `read`."""
        try:
            data = await self._read_anywhere(origins, file)
        except OSError as error:
            fault = Fault(str(file), 0, 0, f"cannot read the file: {error.strerror}")
            raise MissionError([fault]) from None
        read = partial(trio.from_thread.run, partial(self._read_anywhere, origins))
        load = partial(parse_mission, inputs=inputs, backends=backend_names, extended=read)
        mission = await trio.to_thread.run_sync(load, data, file)
        if mission.extended:
            for path in (file, *(each.path for each in mission.extended)):
                _ensure_no_link_above(origins, path)
        return data, mission

    async def _read_anywhere(self, origins: Sequence[Origin], path: Path) -> bytes:
        for spelled in (path, Path(os.path.realpath(path))):
            for origin in origins:
                if origin.relative(spelled):
                    return await self.read(origin, spelled)
        return read_extended(path)

    async def read(self, origin: Origin, path: Path) -> bytes:
        """Return a file of the repository as the revision has it, or else the untracked one."""
        repository, revision, name = origin.repository, self.revision, origin.relative(path) or ""
        commit = await repository.resolve(revision) if repository else None
        if repository is None or commit is None:
            raise Refusal(
                f"'{revision}' is not a commit of {origin.top}. Fetch it, or name another."
            )
        if (data := await _read_committed(repository, commit, name)) is not None:
            return data
        if not await _is_the_users_own(repository, name):
            raise Refusal(
                f"{path} is not in {revision}. A review reads it from there, so that the change "
                "cannot rewrite its own gate: merge the file first, or keep it untracked, or "
                "outside the repository."
            )
        self.warnings.append(f"{revision} has no {name}, so this review uses your untracked one.")
        return (origin.top / name).read_bytes()


async def _read_committed(repository: Repository, commit: str, name: str) -> bytes | None:
    """A file of a submodule is read from the commit that this one pins."""
    if (data := await repository.read(commit, name)) is not None:
        return data
    for folder in Path(name).parents[:-1]:
        code, pinned, _ = await repository.git.attempt(
            "rev-parse", "--verify", f"{commit}:{folder}"
        )
        if code == 0 and (module := await Repository.at(repository.top / folder)):
            inner = Path(name).relative_to(folder).as_posix()
            return await _read_committed(module, pinned.decode().strip(), inner)
    return None


def _ensure_no_link_above(origins: Sequence[Origin], path: Path) -> None:
    """Through a folder that the author made a link, `extends` would lead to other files."""
    for origin in origins:
        name = origin.relative(path)
        if name and (folder := (origin.top / name).parent).resolve() != folder:
            raise Refusal(
                f"{folder} is reached through a link, which the change could have set. A review "
                f"follows no link to a mission's file: name {path.name} by its real path."
            )


async def _is_the_users_own(repository: Repository, name: str) -> bool:
    """Whether it is a plain file that git does not track. git lists none in a link or submodule."""
    file = repository.top / name
    if file.is_symlink() or not file.is_file() or await repository.read("HEAD", name) is not None:
        return False
    listed = await repository.git.records("--literal-pathspecs", "ls-files", "-zo", "--", name)
    return listed == [name]
