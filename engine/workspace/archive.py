"""The commits that a run's folder carries: a pack for each while it runs, then one bundle."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

import attrs
import trio

from engine.errors import Refusal
from engine.files import publish, write_whole
from engine.workspace.origin import Origin
from engine.workspace.store import Store

BUNDLE = "attempts.bundle"


@attrs.frozen
class Archive:
    store: Store
    folder: Path
    origin: str | None  # the commit that any clone of the user's repository has
    _restored: set[str] = attrs.field(factory=set, init=False)

    @property
    def _packs(self) -> Path:
        return self.folder / "packs"

    async def keep(self, commit: str, parent: str | None) -> None:
        """Make the commit durable. Its parent must be kept already, or be the origin."""
        await self._pack(commit, [commit], parent)

    async def keep_all(self, commits: Sequence[str]) -> None:
        """Make the commits durable, with all that leads to them from the origin."""
        await self._pack("all", commits, self.origin)

    async def _pack(self, name: str, commits: Sequence[str], known: str | None) -> None:
        self._packs.mkdir(parents=True, exist_ok=True)
        draft = self._packs / f".{name}"
        await self.store.export(commits, [known] if known else [], draft)
        await trio.to_thread.run_sync(publish, draft, self._packs / f"{name}.pack")

    async def keep_masked(
        self, commit: str, parent: str, mask: Callable[[str], str], *, binary: bool = False
    ) -> None:
        """For a commit that holds a secret, or is not to be delivered: its masked patch alone."""
        patch = await masked_patch_of(self.store, commit, parent, mask, binary=binary)
        self.keep_patch(commit, patch)

    def keep_patch(self, commit: str, patch: str) -> None:
        self.masked_patch(commit).parent.mkdir(exist_ok=True)
        write_whole(self.masked_patch(commit), patch.encode())

    def masked_patch(self, commit: str) -> Path:
        return self.folder / masked_patch_name(commit)

    async def restore(self) -> None:
        if (self.folder / BUNDLE).exists():
            await self.store.git.run("bundle", "unbundle", self.folder / BUNDLE)
        for pack in self._packs.glob("*.pack"):
            if pack.name not in self._restored:  # a live run's reader comes again and again
                await self.store.git.run("unpack-objects", "-q", stdin=pack)
                self._restored.add(pack.name)

    async def seal(self, branches: Mapping[str, str]) -> None:
        """Replace the packs with a bundle of these branches, by name and commit."""
        branches = {name: commit for name, commit in branches.items() if commit != self.origin}
        if branches:
            updates = "".join(f"update refs/heads/{n} {c}\n" for n, c in branches.items())
            await self.store.git.run("update-ref", "--stdin", stdin=updates.encode())
            draft = self.folder / f".{BUNDLE}"
            known = [f"^{self.origin}"] if self.origin else []
            await self.store.git.run(
                "bundle", "create", "-q", "-", "--branches", *known, stdout=draft
            )
            await trio.to_thread.run_sync(publish, draft, self.folder / BUNDLE)
        if self._packs.exists():
            for pack in self._packs.iterdir():
                pack.unlink()
            self._packs.rmdir()


async def restore_run(origin: Origin, store: Store, folder: Path) -> None:
    """Take in the commits of a run's folder, and first those of the user's that they build on."""
    for commit in _prerequisites(folder / BUNDLE):
        await origin.fetch_files(store, commit)  # The bundle holds deltas against them.
        if not await store.has(commit):
            raise Refusal(
                f"The run's work builds on {commit[:12]}, which {origin.top} lacks. If this is a "
                "shallow clone, fetch more: git fetch --unshallow, or `fetch-depth: 0` for "
                "actions/checkout."
            )
    await Archive(store, folder, None).restore()


def _prerequisites(bundle: Path) -> list[str]:
    if not bundle.exists():
        return []
    with bundle.open("rb") as file:
        header = b"".join(takewhile(lambda line: line != b"\n", file))
    return [name.decode() for name in re.findall(rb"(?m)^-([0-9a-f]+)", header)]


def masked_patch_name(commit: str) -> str:
    return f"withheld/{commit}.patch"


async def masked_patch_of(
    store: Store, commit: str, parent: str, mask: Callable[[str], str], *, binary: bool = False
) -> str:
    options = ["--binary"] if binary else []
    patch = (await store.diff(parent, commit, *options)).decode(errors="replace")
    return mask(without_hunk_titles(patch))


def without_hunk_titles(patch: str) -> str:
    """Git cuts a hunk's title short, and half a secret would not be known for one."""
    return re.sub(r"(?m)^(@@ [-+\d, ]+ @@).+", r"\1", patch)
