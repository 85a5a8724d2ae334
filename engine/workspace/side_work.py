"""Finds the work that a worker left in a stash, or on a branch that is not checked out."""

from collections.abc import Collection
from pathlib import Path

import attrs

from engine.workspace.git import Git
from engine.workspace.patches import parse_patch
from engine.workspace.store import Store

_STASH = "refs/stash"
_LARGEST_PATCH = 10 * 2**20


@attrs.frozen
class SideWork:
    paths: list[str]  # those that it changes, and the worker's checkout does not
    patch: str | None  # None if it is too large


async def find_side_work(
    store: Store, git: Git, git_dir: Path, changed: Collection[str]
) -> list[SideWork]:
    """`git` is a boxed one. Work that touches only `changed` paths counts as taken up again."""
    # This is how git reads a repository that it does not trust.
    _, listed, _ = await git.attempt("ls-remote", git_dir, "HEAD", _STASH, "refs/heads/*")
    lines = (line.partition("\t") for line in listed.decode(errors="replace").splitlines())
    tips = {name: commit for commit, _, name in lines}
    known = {tips.get("HEAD"), *store.refs.targets.values()}
    workers = git.with_env(GIT_ALTERNATE_OBJECT_DIRECTORIES=git_dir / "objects")
    found = []
    for commit in sorted({commit for commit in tips.values() if commit not in known}):
        show: tuple[str, ...] = ("diff", f"{tips.get('HEAD', commit)}...{commit}", "--")
        if commit == tips.get(_STASH):
            show = ("stash", "show", "--patch", "--include-untracked", commit)
        with store.scratch_file() as file:
            await workers.attempt(*show, stdout=file)
            with file.open("rb") as patch:
                paths = [each.path for each in parse_patch(patch, room=0)]
            if lost := [path for path in paths if path not in changed]:
                fits = file.stat().st_size <= _LARGEST_PATCH
                text = file.read_bytes().decode(errors="replace") if fits else None
                found.append(SideWork(lost, text))
    return found
