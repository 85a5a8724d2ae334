"""The user's branches, remote-tracking refs and tags, as a value that checkouts are made from."""

import functools
import itertools
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

import attrs

from engine.workspace.git import Git

_KINDS = ("refs/heads/", "refs/remotes/", "refs/tags/")
_FIELDS = ("refname", "objectname", "symref", "HEAD", "upstream")


@attrs.frozen
class Refs:
    targets: Mapping[str, str] = attrs.Factory(dict)  # objects, by the ref's full name
    aliases: Mapping[str, str] = attrs.Factory(dict)  # symbolic refs, such as origin/HEAD
    current: str | None = None  # the branch that the user has checked out
    upstream: str | None = None  # of that branch

    @functools.cached_property
    def packed(self) -> bytes:
        """Return them as git's file `packed-refs`."""
        return os.fsencode("".join(f"{target} {name}\n" for name, target in self.targets.items()))

    @functools.cached_property
    def free_branch(self) -> str:
        """Return a name for a checkout's own branch, which hides none of the user's."""
        taken = {name.split("/")[2] for name in self.targets}
        names = itertools.chain(["work"], (f"work-{number}" for number in itertools.count(2)))
        return next(name for name in names if name not in taken)

    def without(self, names: Collection[str]) -> "Refs":
        targets = {name: target for name, target in self.targets.items() if name not in names}
        aliases = {name: other for name, other in self.aliases.items() if other in targets}
        upstream = self.upstream if self.upstream in targets else None
        return Refs(targets, aliases, self.current, upstream)

    def named_in(self, command: str) -> set[str]:
        """Return the refs that a shell command spells out, in full or in short."""
        words = set(re.split(r"""\.{2,3}|[\s;&|<>()='"`:~^]|@\{""", command))
        names = {name: name for name in self.targets} | dict(self.aliases)
        return {ref for name, ref in names.items() if name in words or short_name(name) in words}

    def write(self, git_dir: Path) -> None:
        if self.targets:
            (git_dir / "packed-refs").write_bytes(self.packed)
        for name, other in self.aliases.items():
            (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
            (git_dir / name).write_bytes(os.fsencode(f"ref: {other}\n"))


def short_name(ref: str) -> str:
    return ref.split("/", 2)[2]


async def read_refs(git: Git) -> Refs:
    fields = "%00".join(f"%({field})" for field in _FIELDS)
    listed = await git.line("for-each-ref", f"--format={fields}", *_KINDS)
    targets, aliases = {}, {}
    current = upstream = None
    for line in filter(None, listed.split("\n")):
        name, target, other, mark, follows = line.split("\0")
        if other:
            aliases[name] = other
        else:
            targets[name] = target
        if mark == "*":
            current, upstream = name, follows
    return Refs(targets, aliases, current, upstream).without(())
