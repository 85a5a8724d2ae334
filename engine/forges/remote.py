"""The git remote that pull requests come from, and which forge is behind it.

Every git here runs without hooks, and no push is forced.
"""

import re
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.forges.forge import Forge, PullRequest
from engine.forges.github import GitHub
from engine.forges.gitlab import GitLab
from engine.text import listing, tail
from engine.workspace.repository import Repository

# SCHEME://USER@HOST:PORT/PATH, or ssh's USER@HOST:PATH.
_ADDRESS = re.compile(r"(?:\w+://(?:[^/]*@)?([^/:]+)(?::\d+)?/|(?:[^/]*@)?([^/:]+):(?!//))(.+)")


@attrs.frozen
class Remote:
    repository: Repository
    name: str
    url: str
    forge: Forge

    @classmethod
    async def of(cls, repository: Repository) -> "Remote":
        """Return git's default for a push, else `origin`, else the only remote."""
        names = (await repository.git.line("remote")).split()
        usual = (await _setting(repository, "remote.pushDefault"), "origin")
        only = names[0] if len(names) == 1 else None
        name = next((name for name in usual if name in names), only)
        if name is None:
            has = f"the remotes {listing(names)}" if names else "no remote"
            raise Refusal(
                f"{repository.top} has {has}. Add one with `git remote add origin URL`, "
                "or choose one with `git config remote.pushDefault NAME`."
            )
        url = await _setting(repository, f"remote.{name}.url")
        return cls(repository, name, url, forge_at(url, repository.top, repository.git.env))

    async def pull_request_of(self, branch: str) -> PullRequest | None:
        """Return the open one. The CLI is asked even of a folder, since it may be set up for it."""
        try:
            return await self.forge.find(branch)
        except Refusal:
            if _ADDRESS.fullmatch(self.url) or "GH_REPO" in self.forge.env:
                raise
        raise Refusal(
            f"The remote {self.name} is a folder, and only GitHub and GitLab have pull requests. "
            f"To push the branch alone: {shlex.join(['git', 'push', self.name, branch])}"
        )

    async def fetch(self, branch: str) -> str | None:
        """Fetch the branch, and return its tip. Return None if the remote has no such branch."""
        ref = f"refs/heads/{branch}"
        listed = await self._talk("ls-remote", "--", self.name, ref)
        tips = [line.split()[0] for line in listed.splitlines() if line.endswith(f"\t{ref}")]
        if tips and not await self.repository.resolve(tips[0]):
            flags = ("--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
            await self._talk("fetch", *flags, "--", self.name, ref)
        return tips[0] if tips else None

    async def push(self, commit: str, branch: str) -> None:
        flags = ("--quiet", "--no-verify", "--no-follow-tags", "--recurse-submodules=no")
        await self._talk("push", *flags, "--", self.name, f"{commit}:refs/heads/{branch}")

    async def target_for(self, start: str, branch: str) -> str | None:
        """Return the remote's branch that work which began at `start` is most likely meant for."""
        prefix = f"refs/remotes/{self.name}/"
        format_ = "--format=%(refname) %(objectname)"
        listed = await self.repository.git.line(
            "for-each-ref", format_, "--contains", start, prefix
        )
        holding = dict(line.removeprefix(prefix).split() for line in listed.splitlines())
        current = await self.repository.git.line("branch", "--show-current")
        default = await self._default_branch()
        usual = [name for name in (current, default) if name in holding and name != branch]
        others = [
            name
            for name in holding
            if name not in ("HEAD", branch) and not name.startswith("engine/")
        ]
        return min(usual or others, key=lambda name: holding[name] != start, default=default)

    async def _default_branch(self) -> str | None:
        listed = await self._talk("ls-remote", "--symref", "--", self.name, "HEAD")
        found = re.match(r"ref: refs/heads/(\S+)\tHEAD", listed)
        return found[1] if found else None

    async def _talk(self, *arguments: str) -> str:
        """Run a git that reaches the remote. The forge's CLI signs in if git has no other way."""
        helper = f"credential.helper=!{self.forge.program} auth git-credential"
        has_helper = await _setting(self.repository, "credential.helper")
        code, output, errors = await self.repository.git.attempt(
            *(() if has_helper else ("-c", helper)), *arguments
        )
        if code:
            raise Refusal(
                f"`git {arguments[0]}` failed for the remote {self.name}. git cannot ask for a "
                "password here, so it needs an ssh agent or a credential helper. It said:\n"
                + tail(errors.decode(errors="replace").strip(), 2000)
            )
        return output.decode(errors="replace")


def forge_at(url: str, top: Path, env: Mapping[str, str]) -> Forge:
    """Choose by the host's name, then by the variables that are set, then by what is installed."""
    found = _ADDRESS.fullmatch(url)
    host = (found[1] or found[2]).lower() if found else ""
    path = found[3].strip("/").removesuffix(".git") if found else ""
    is_github = [
        ("github" in host, True),
        ("gitlab" in host, False),
        ("GH_HOST" in env or "GH_REPO" in env, True),
        ("GITLAB_HOST" in env, False),
        (shutil.which("glab") and not shutil.which("gh"), False),
    ]
    if not next((answer for holds, answer in is_github if holds), True):
        return GitLab(top, env)
    defaults = {"GH_REPO": path} if path.count("/") == 1 else {}
    if "." in host and "github.com" not in host:  # any other is github.com, or an alias for ssh
        defaults["GH_HOST"] = host
    env = {**defaults, **env}
    owner = path.partition("/")[0]
    is_fork = "GH_REPO" in defaults and env["GH_REPO"].lower() != path.lower()
    return GitHub(top, env, owner if is_fork else None)


async def _setting(repository: Repository, key: str) -> str:
    value = await repository.git.run("config", "--get", key, ok=(0, 1))
    return value.decode(errors="replace").strip()
