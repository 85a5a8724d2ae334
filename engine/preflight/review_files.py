"""Reads the files that make up a review's gate, where the change's author cannot have set them."""

from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.workspace.origin import Origin
from engine.workspace.repository import Repository


@attrs.frozen
class ReviewFiles:
    revision: str  # the branch that the change is to join
    warnings: list[str] = attrs.Factory(list)

    async def read(self, origin: Origin, path: Path) -> bytes:
        """Return a file of the repository as the revision has it, or else the untracked one."""
        repository, revision, name = origin.repository, self.revision, origin.relative(path) or ""
        commit = await repository.resolve(revision) if repository else None
        if repository is None or commit is None:
            raise Refusal(
                f"'{revision}' is not a commit of {origin.top}. Fetch it, or name another."
            )
        if (data := await repository.read(commit, name)) is not None:
            return data
        if not await _is_the_users_own(repository, name):
            raise Refusal(
                f"{path} is not in {revision}. A review reads it from there, so that the change "
                "cannot rewrite its own gate: merge the file first, or keep it untracked, or "
                "outside the repository."
            )
        self.warnings.append(f"{revision} has no {name}, so this review uses your untracked one.")
        return (origin.top / name).read_bytes()


async def _is_the_users_own(repository: Repository, name: str) -> bool:
    """Whether it is a plain file that git does not track. git lists none in a link or submodule."""
    file = repository.top / name
    if file.is_symlink() or not file.is_file() or await repository.read("HEAD", name) is not None:
        return False
    listed = await repository.git.records("--literal-pathspecs", "ls-files", "-zo", "--", name)
    return listed == [name]
