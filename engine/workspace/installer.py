"""Runs `dependencies.install`, once for each form of its files."""

import hashlib
import mmap
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

import attrs
import trio

from engine.globs import Globs
from engine.text import listing
from engine.workspace.cache import Cache, cache_key
from engine.workspace.carry import is_in_dependencies, program_folders
from engine.workspace.checkout import Checkout
from engine.workspace.copying import discard, is_way_clear, walk
from engine.workspace.credentials import setup_credentials, setup_variables
from engine.workspace.installation import Installation
from engine.workspace.policies import SandboxPolicies
from engine.workspace.setup_commands import try_setup_command
from engine.workspace.start_fault import StartFault
from missions import Command
from sandbox import remove_tree

# Second copies of what was installed, which each checkout would have to copy again.
_DOWNLOADS = (".npm/_cacache", ".npm/_logs", ".cache/pip", ".cache/uv")
# A version manager's shim stays the same when its choice changes, so interpreters are asked too.
_DESCRIBE_TOOLCHAIN = """
uname -sm
cat /etc/os-release
for name in python3 python node ruby php; do "$name" --version; done
for name in python3 python node uv pip poetry npm pnpm yarn go cargo java "$@"; do
    file=$(command -v "$name") && [ -f "$file" ] && [ -x "$file" ] || continue
    echo "$file" && cksum < "$file"
done
"""


class Installer:
    def __init__(
        self,
        command: Command,
        policies: SandboxPolicies,
        cache: Cache,
        new_place: Callable[[], Path],
    ) -> None:
        self.files = Globs(policies.mission.dependencies.files)
        self.command = command
        self._policies, self._cache, self._new_place = policies, cache, new_place
        # Both by the digest of the files.
        self._locks: dict[str, trio.Lock] = defaultdict(trio.Lock)
        self._installations: dict[str, Installation] = {}

    async def installation_for(
        self, folder: Path, on_start: Callable[[], None]
    ) -> Installation | StartFault:
        """Return the installation for a folder that holds a commit's files and nothing else.

        A failure is not remembered, since it may be the network's.
        """
        paths = await trio.to_thread.run_sync(self._select, folder)
        digest = await trio.to_thread.run_sync(_digest, folder, paths)
        async with self._locks[digest]:
            if digest in self._installations:
                return self._installations[digest]
            programs = program_folders(self._policies.mission.workdir)
            draft = Checkout(self._new_place(), "", "", programs=programs)
            try:
                await trio.to_thread.run_sync(self._fill, draft, folder, paths)
                key = await self._key(draft, digest)
                if (place := await self._cache.find(key)) is None:
                    on_start()
                    if fault := await self._install(draft, paths):
                        return fault
                    place = await self._keep(key, draft, paths)
                self._installations[digest] = Installation.at(place)
                return self._installations[digest]
            finally:
                made = self._installations.get(digest)
                if made is None or made.place != draft.place:
                    await discard(draft.place)

    def _select(self, folder: Path) -> list[str]:
        paths = (str(path.relative_to(folder)) for path in walk(folder))
        wanted = (path for path in paths if path in self.files and not is_in_dependencies(path))
        return sorted(path for path in wanted if ".git" not in path.split("/"))

    def _fill(self, draft: Checkout, folder: Path, paths: Sequence[str]) -> None:
        draft.folder.mkdir(parents=True)
        draft.home.mkdir()
        for path in paths:
            (draft.folder / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(folder / path, draft.folder / path, follow_symlinks=False)
        workdir = self._policies.mission.workdir
        if is_way_clear(draft.folder, f"{workdir}/file"):
            (draft.folder / workdir).mkdir(parents=True, exist_ok=True)

    async def _key(self, draft: Checkout, digest: str) -> str:
        """Credentials are no part of it, so that a new token needs no new install."""
        policies, command = self._policies, self.command
        mission, sandbox = policies.mission, policies.sandbox
        words = dict.fromkeys(re.findall(r"(?<![\w./-])[\w/][\w./+-]*", command.text))
        async with policies.turns.shared(), sandbox.open(policies.policy(draft)) as box:
            argv = ["sh", "-c", _DESCRIBE_TOOLCHAIN, "sh", *words]
            done = await box.run(argv, cwd=mission.workdir, timeout=120)
        variables = setup_variables(mission)
        for secret in self._secrets():
            variables = {name: value.replace(secret, "") for name, value in variables.items()}
        return cache_key(
            "dependencies",
            digest,
            (command.script, dict(command.env), variables),
            done.stdout.decode(errors="replace"),
            (sandbox.kind, sandbox.image, mission.sandbox.read, mission.sandbox.write),
            (policies.top, mission.workdir),
        )

    async def _install(self, draft: Checkout, paths: Sequence[str]) -> StartFault | None:
        policies, keys = self._policies, ("dependencies", "install")
        async with (
            policies.turns.shared(),
            policies.sandbox.open(policies.setup_policy(draft)) as box,
        ):
            fault = await try_setup_command(policies, box, self.command, keys)
        if fault is None:
            return None
        held = policies.cutter.mask(listing(paths, 20)) or "none"
        reminder = f"It sees only the files that `dependencies.files` matches: {held}."
        return attrs.evolve(fault, output=f"{(fault.output or '').rstrip()}\n{reminder}".lstrip())

    async def _keep(self, key: str, draft: Checkout, paths: Sequence[str]) -> Path:
        """Return where the result is. One that holds a secret serves this run alone."""

        def finish() -> bool:
            for root, unwanted in ((draft.folder, paths), (draft.home, _DOWNLOADS)):
                for path in unwanted:
                    if is_way_clear(root, path):
                        remove_tree(root / path)
            Installation.finish(draft.place, mounts=self._policies.sandbox.mounts)
            return _holds_any(draft.place, [os.fsencode(each) for each in self._secrets()])

        holds_secret = await trio.to_thread.run_sync(finish)
        return draft.place if holds_secret else await self._cache.keep(key, draft.place)

    def _secrets(self) -> list[str]:
        mission = self._policies.mission
        masked = (os.environ.get(name) for name in mission.gateway.mask)
        return [*setup_credentials(mission), *filter(None, masked)]


def _digest(folder: Path, paths: Sequence[str]) -> str:
    """Digest the files as written: attributes and filters can make them differ from git's."""
    whole = hashlib.sha256()
    for path in paths:
        file = folder / path
        if file.is_symlink():
            whole.update(os.fsencode(f"{path}\0link\0{file.readlink()}\0"))
            continue
        with file.open("rb") as content:
            digest = hashlib.file_digest(content, "sha256").hexdigest()
        whole.update(os.fsencode(f"{path}\0{file.stat().st_mode & 0o100}\0{digest}\0"))
    return whole.hexdigest()


def _holds_any(top: Path, secrets: Collection[bytes]) -> bool:
    for path in walk(top) if secrets else ():
        if path.is_symlink() or not path.is_file():
            continue
        with (
            suppress(ValueError),  # it is empty
            path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            if any(content.find(secret) >= 0 for secret in secrets):
                return True
    return False
