"""The user's repository. It is only read, but for fetched objects and a delivery."""

import os
from collections.abc import Collection
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.workspace.git import Git, GitError
from engine.workspace.settings import GitSettings, read_settings
from engine.workspace.store import Entry

# These would point git at whichever repository launched us, as from a hook.
_LOCATING = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_PREFIX",
    "GIT_QUARANTINE_PATH",
)


@attrs.frozen
class Repository:
    top: Path
    git: Git

    @classmethod
    async def holding(cls, folder: Path) -> "Repository | None":
        """The repository whose working tree holds the folder."""
        env = {name: value for name, value in os.environ.items() if name not in _LOCATING}
        env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}
        try:
            top = Path(await Git(env, folder).line("rev-parse", "--show-toplevel")).resolve()
        except GitError as error:
            if "dubious ownership" in error.stderr or "unsafe repository" in error.stderr:
                raise Refusal(
                    f"The repository at {folder} belongs to another user, so git will not read "
                    "it. Change its ownership, or trust it: "
                    "git config --global --add safe.directory PATH"
                ) from None
            if "not a git repository" in error.stderr:
                return None
            raise Refusal(f"git cannot read {folder}: {error.stderr}") from None
        return cls(top, Git(env, top))

    @classmethod
    async def at(cls, folder: Path) -> "Repository | None":
        """The repository of which the folder is the top."""
        return await cls.holding(folder) if (folder / ".git").exists() else None

    async def resolve(self, revision: str) -> str | None:
        found = await self.git.run(
            "rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}", ok=(0, 1)
        )
        return found.decode().strip() or None

    async def merge_base(self, one: str, other: str) -> str | None:
        return (await self.git.run("merge-base", one, other, ok=(0, 1))).decode().strip() or None

    async def read(self, commit: str, path: str) -> bytes | None:
        code, content, _ = await self.git.attempt("cat-file", "blob", f"{commit}:{path}")
        return content if code == 0 else None

    async def own_file(self, name: str) -> Path:
        """The place of a file of git's own, such as `shallow`."""
        return self.top / await self.git.line("rev-parse", "--git-path", name)

    async def object_folders(self) -> list[Path]:
        folders = [(await self.own_file("objects")).resolve()]
        for folder in folders:  # grows as alternates are found
            listed = folder / "info/alternates"
            for line in listed.read_text().splitlines() if listed.exists() else ():
                other = (folder / line).resolve()
                if line and not line.startswith("#") and other not in folders:
                    folders.append(other)
        return folders

    async def settings(self) -> GitSettings:
        return await read_settings(self.git, self.top, await self.own_file("info"))

    async def is_partial(self) -> bool:
        packs = [folder / "pack" for folder in await self.object_folders()]
        return any(any(folder.glob("*.promisor")) for folder in packs)

    async def uncommitted(self) -> list[str]:
        status = (
            "status",
            "--porcelain",
            "-z",
            "--no-renames",
            "-uall",
            "--ignore-submodules=dirty",
        )
        try:
            entries = await self.git.records(*status)
        except GitError:  # Git LFS may be required and absent, and then the files are its pointers
            without = ("filter.lfs.process=", "filter.lfs.clean=", "filter.lfs.required=false")
            entries = await self.git.records(*(w for key in without for w in ("-c", key)), *status)
        return list(dict.fromkeys(entry[3:] for entry in entries))

    async def skipped_files(self) -> dict[str, Entry]:
        """Return the files of the index that a sparse checkout leaves out."""
        found = {}
        for record in await self.git.records("ls-files", "-z", "-t", "--stage"):
            about, _, path = record.partition("\t")
            tag, mode, blob, _ = about.split()
            if tag == "S":
                found[path] = Entry(mode, blob)
        return found

    async def branch_fault(self, name: str) -> str | None:
        """Why a new branch cannot have this name."""
        code, _, _ = await self.git.attempt("check-ref-format", f"refs/heads/{name}")
        if code or name == "HEAD" or name.startswith("-"):
            return f"'{name}' is not a valid branch name"
        listed = await self.git.line("for-each-ref", "--format=%(refname:strip=2)", "refs/heads")
        for other in listed.splitlines():
            if other == name:
                return f"the branch '{name}' exists already"
            if other.startswith(name + "/") or name.startswith(other + "/"):
                return f"git cannot keep a branch '{name}' beside the branch '{other}'"
        if name in await self._checked_out():
            return f"the branch '{name}' is checked out"
        return None

    async def _checked_out(self) -> set[str]:
        prefix = "branch refs/heads/"
        lines = (await self.git.line("worktree", "list", "--porcelain")).splitlines()
        return {line.removeprefix(prefix) for line in lines if line.startswith(prefix)}

    async def ensure_has(self, commit: str | None, store: Path) -> None:
        """Fetch a commit's history back from the store, if `git gc` has taken any of it."""
        if commit is None or await self._is_whole(commit):
            return
        await self.git.run(
            *("-c", "protocol.version=2", "-c", "protocol.file.allow=always"),
            *("fetch", "-q", "--update-shallow", "--no-tags", "--no-write-fetch-head"),
            *("--no-auto-gc", "--no-recurse-submodules", store, commit),
        )

    async def _is_whole(self, commit: str) -> bool:
        """Whether all that the commit needs is here, as git itself asks after a fetch."""
        walk = ("rev-list", "--quiet", "--objects", "--missing=allow-promisor")
        code, _, _ = await self.git.attempt(*walk, commit, "--not", "--all")
        return code == 0

    async def deliver(self, pack: Path, commit: str, branch: str, ours: Collection[str]) -> str:
        """Point a branch at the commit, and return its name.

        A branch moves only from one of `ours`, and never under a working tree. Otherwise it has
        become the user's, and the commit gets the next free name.
        """
        await self.git.run("unpack-objects", "-q", stdin=pack)
        name, number = branch, 1
        while (current := await self.resolve(f"refs/heads/{name}")) != commit:
            movable = current in ours and name not in await self._checked_out()
            if movable or not await self.branch_fault(name):
                await self.git.run("update-ref", f"refs/heads/{name}", commit, current or "")
                break
            number += 1
            name = f"{branch.replace('/', '-') if current is None else branch}-{number}"
        return name
