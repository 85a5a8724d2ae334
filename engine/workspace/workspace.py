"""Lends checkouts that are ready to use, and reads back what was done in them."""

import os
import tempfile
import uuid
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Literal

import attrs
import trio

from engine.errors import Trouble
from engine.files import file_name
from engine.globs import literal
from engine.workspace.boxed_git import boxed_git, open_git_box
from engine.workspace.cache import Cache
from engine.workspace.carry import DEPENDENCIES, bring, is_in_dependencies, program_folders
from engine.workspace.checkout import Checkout, add_repository
from engine.workspace.copying import copy, discard, is_way_clear, mentions, relocate, transplant
from engine.workspace.git import GitError
from engine.workspace.holdout import Holdout
from engine.workspace.installer import Installer
from engine.workspace.merge import index_entries, merge_file
from engine.workspace.policies import SandboxPolicies, layer_of
from engine.workspace.room import ensure_room_in
from engine.workspace.setup_commands import try_setup_command
from engine.workspace.snapshot import ALWAYS_IGNORED, snapshot_checkout
from engine.workspace.spares import Spares
from engine.workspace.start_fault import StartFault
from engine.workspace.store import Entry, Store
from engine.workspace.work import Work, WorkReader
from missions import Command

# What prepares a checkout. Unless it is empty, it begins with any `dependencies.install`.
Setup = tuple[Command, ...]
SetupStep = Literal["dependencies", "setup"]


@attrs.define
class _Template:
    """A checkout in which `setup` has run. It is only ever copied."""

    lock: trio.Lock = attrs.Factory(trio.Lock)
    users: int = 0
    checkout: Checkout | None = None
    addresses: list[str] = attrs.Factory(list)


class Workspace:
    def __init__(
        self,
        folder: Path,
        store: Store,
        policies: SandboxPolicies,
        on_setup: Callable[[str, Command, SetupStep], None],
        cache: Cache,
    ) -> None:
        """`on_setup` is called before each command of a `Setup`, with the commit it is for."""
        self.folder = folder
        self.task_dir = folder / "tasks"  # workers' checkouts, which may hold work
        self.temp_dir = folder / "passing"  # what no later engine needs
        self.store = store
        self.on_setup = on_setup
        self.policies = policies
        self.cache = cache
        install = policies.mission.dependencies.install
        self._installer = Installer(install, policies, cache, self.new_place) if install else None
        # These stay out of a change, whatever becomes of the `.gitignore` files.
        lent = [*(item.path for item in policies.carried), *policies.mount_points()]
        self._ignored = (*ALWAYS_IGNORED, *map(literal, lent))
        self._templates: OrderedDict[tuple[str, Setup], _Template] = OrderedDict()
        # A carried build cache must be older than the commit's files, so those are written anew.
        room = 0 if policies.mission.carry else policies.mission.limits.parallel + 1
        self.spares = Spares(self.temp_dir, store, policies.sandbox, room=room)

    def new_place(self) -> Path:
        return self.temp_dir / uuid.uuid4().hex[:12]

    @asynccontextmanager
    async def checkout(self, commit: str, setup: Setup) -> AsyncIterator[Checkout]:
        """A checkout that is thrown away after the block."""
        place, settled = self.new_place(), False
        try:
            yield await self.create(commit, setup, place)
            settled = True
        finally:
            await self.spares.take_back(place, settled=settled)

    @asynccontextmanager
    async def held_out(
        self, commit: str, setup: Setup, holdout: Holdout
    ) -> AsyncIterator[Checkout]:
        """A checkout with hidden files laid over it. No part of it is used again."""
        place, policies = self.new_place(), self.policies
        try:
            checkout = await self.create(commit, setup, place)
            if any(map(is_in_dependencies, holdout.files)):  # an overlay would cover those
                checkout = await self.without_layers(checkout)
            # Without mounts, other sandboxes can read this one's command lines and links.
            async with nullcontext() if policies.sandbox.mounts else policies.turns.alone():
                try:
                    await trio.to_thread.run_sync(holdout.lay_over, checkout.folder)
                    yield checkout
                finally:
                    await discard(place)
        finally:
            await self.spares.take_back(place, settled=False)

    async def create(self, commit: str, setup: Setup, place: Path) -> Checkout:
        """The commit's files, what is carried, and what `setup` makes of the two."""
        tree = await self.store.tree_of(commit)
        place.parent.mkdir(parents=True, exist_ok=True)
        if not setup:
            return await self._fresh(commit, tree, place)
        async with self._template(commit, tree, setup) as (made, addresses):
            await copy(made.place, place)
        await trio.to_thread.run_sync(relocate, place, addresses, made.place, place)
        checkout = attrs.evolve(made, place=place)
        add_repository(self.store, checkout, commit, self._ignored)
        return checkout

    async def without_layers(self, checkout: Checkout) -> Checkout:
        """Put copies in the place of its overlays, which two sandboxes cannot have open at once."""
        if not checkout.layered:
            return checkout
        policies, copies = self.policies, checkout.place / "copies"
        copies.mkdir()
        # Only a sandbox sees a layer whole. It must not take `cp` from one.
        policy = attrs.evolve(policies.policy(checkout, write=[copies]), path=())
        async with policies.sandbox.open(policy) as box:
            for path in checkout.layered:
                done = await box.run(["cp", "-RPp", box.root / path, copies / file_name(path)])
                if done.exit_code:
                    cause = done.stderr.decode(errors="replace").partition("\n")[0]
                    raise Trouble(f"cannot copy {path}: {cause}")
        for path in checkout.layered:
            await discard(checkout.folder / path)
            (copies / file_name(path)).rename(checkout.folder / path)
        return attrs.evolve(checkout, layered={})

    async def setup_fault(self, commit: str, setup: Setup) -> StartFault | None:
        if not setup:
            return None
        async with self._template(commit, await self.store.tree_of(commit), setup) as (made, _):
            return made.setup_fault

    async def with_parts_of(
        self,
        checkout: Checkout,
        donor: str,
        setup: Setup,
        chosen: Callable[[str], bool],
        *,
        home: bool,
    ) -> Checkout:
        """Give a checkout the chosen paths, and HOME, as `setup` leaves them on another commit."""
        place = checkout.place
        async with self._template(donor, await self.store.tree_of(donor), setup) as (made, known):
            copied = await transplant(made.folder, checkout.folder, chosen, (".git", *DEPENDENCIES))
            layers = [layer_of(made, path) for path in made.layered if chosen(f"{path}/")]
            folders = [made.home, *layers] if home else layers
            parts = [str(folder.relative_to(made.place)) for folder in folders]
            for part in parts:
                await discard(place / part)
                (place / part).parent.mkdir(exist_ok=True)
                await copy(made.place / part, place / part)
        starts = tuple(f"{p}/" for p in (*parts, *(f"{made.folder.name}/{c}" for c in copied)))
        addresses = [name for name in known if f"{name}/".startswith(starts)]
        await trio.to_thread.run_sync(relocate, place, addresses, made.place, place)
        layered = {p: lower for p, lower in checkout.layered.items() if not chosen(f"{p}/")}
        given = tuple(f"{path}/" for path in copied)
        layered |= {p: lower for p, lower in made.layered.items() if f"{p}/".startswith(given)}
        return attrs.evolve(checkout, layered=layered, prepared=await self._snapshot(checkout))

    async def snapshot_changes(self, checkout: Checkout) -> str:
        """Return the checkout's tree as it is now, less whatever `setup` wrote."""
        return await self._less_setup(checkout, await self._snapshot(checkout))

    async def read_work(self, checkout: Checkout, onto: str) -> Work:
        """Return the same of a worker's checkout, with what that tree cannot hold."""
        async with open_git_box(self.store, self.policies.sandbox, checkout.folder) as box:
            reader = WorkReader(self.store, box, checkout, self._ignored)
            return await reader.read(onto, partial(self._less_setup, checkout))

    async def _less_setup(self, checkout: Checkout, now: str) -> str:
        if checkout.prepared == checkout.tree:
            return now
        written = {c.path: c for c in await self.store.changes(checkout.tree, checkout.prepared)}
        edits: dict[str, Entry | None] = {}
        for change in await self.store.changes(checkout.prepared, now):
            if (by_setup := written.get(change.path)) is None:
                edits[change.path] = change.new
            elif by_setup.old is not None:
                merged = await merge_file(self.store, change, by_setup.old)
                edits[change.path] = merged or change.new
            elif self._installer and change.path in self._installer.files:  # a first lock file
                edits[change.path] = change.new
        return await self.store.edit(checkout.tree, edits)

    async def unmerged_paths(self, checkout: Checkout, paths: set[str]) -> set[str]:
        """Return those of the paths that are still unmerged in the worker's own index.

        An index that is gone or unreadable shows no decision, so then all are.
        """
        if not os.path.isfile(checkout.folder / ".git/index"):  # noqa: PTH113  it never raises
            return paths
        async with (
            open_git_box(self.store, self.policies.sandbox, checkout.folder) as box,
            boxed_git(self.store, box, None) as git,
        ):
            try:
                entries = await index_entries(git.with_env(GIT_INDEX_FILE=box.root / ".git/index"))
            except GitError:
                return paths
        return paths & {path for path, stage in entries if stage != 0}

    def ensure_room(self) -> None:
        """Raise Trouble if the disk is full, since a failure then says nothing of the work."""
        ensure_room_in(self.folder)
        ensure_room_in(tempfile.gettempdir())

    async def _snapshot(self, checkout: Checkout) -> str:
        store = self.store
        async with open_git_box(store, self.policies.sandbox, checkout.folder) as box:
            read = await snapshot_checkout(store, box, checkout.tree, checkout.index, self._ignored)
        return read.tree

    async def _fresh(
        self, commit: str, tree: str, place: Path, installer: Installer | None = None
    ) -> Checkout:
        checkout, policies = Checkout(place, tree, tree), self.policies
        await self.spares.fill(checkout, commit)
        checkout.home.mkdir()
        installed: dict[str, Path | None] = {}
        if installer:
            on_start = partial(self.on_setup, commit, installer.command, "dependencies")
            found = await installer.installation_for(checkout.folder, on_start)
            if isinstance(found, StartFault):
                checkout = attrs.evolve(checkout, setup_fault=found)
            else:
                installed = await found.lay_into(checkout, overlays=policies.sandbox.overlays)
        add_repository(self.store, checkout, commit, self._ignored)
        carried = [item for item in policies.carried if item.path not in installed]
        # Through a link of the commit's, PATH would lead to the commit's own programs.
        carried = [item for item in carried if is_way_clear(checkout.folder, item.path)]
        programs = program_folders(
            policies.mission.workdir,
            [*installed, *(item.path for item in carried)],
            is_committed=lambda path: os.path.lexists(checkout.folder / path),
        )
        programs += tuple(f"{item.path}/bin" for item in carried if item.is_venv)
        layered = {path: lower for path, lower in installed.items() if lower}
        layered |= await bring(carried, policies.top, checkout.folder)
        return attrs.evolve(
            checkout, layered=layered, programs=programs, installed=tuple(installed)
        )

    @asynccontextmanager
    async def _template(
        self, commit: str, tree: str, setup: Setup
    ) -> AsyncIterator[tuple[Checkout, list[str]]]:
        template = self._templates.setdefault((tree, setup), _Template())
        self._templates.move_to_end((tree, setup))
        template.users += 1
        try:
            async with template.lock:
                if template.checkout is None:
                    await self._evict()
                    made = await self._set_up(commit, tree, setup)
                    if not self.policies.sandbox.mounts:
                        template.addresses = await trio.to_thread.run_sync(
                            mentions, made.place, made.place
                        )
                    template.checkout = made
            yield template.checkout, template.addresses
        finally:
            template.users -= 1

    async def _evict(self) -> None:
        room = 2 * self.policies.mission.limits.parallel + 2
        idle = [key for key in list(self._templates)[:-room] if not self._templates[key].users]
        for template in [self._templates.pop(key) for key in idle]:
            if template.checkout:
                await self.spares.take_back(template.checkout.place)

    async def _set_up(self, commit: str, tree: str, setup: Setup) -> Checkout:
        checkout = await self._fresh(commit, tree, self.new_place(), self._installer)
        commands = setup[1:] if self._installer else setup
        fault = checkout.setup_fault or await self._run_setup(commit, checkout, commands)
        if fault:
            self.ensure_room()
        await discard(checkout.folder / ".git")
        for path in checkout.layered:  # the kernel leaves a folder there that only root can copy
            await discard(layer_of(checkout, path) / "work")
            layer_of(checkout, path).mkdir(parents=True, exist_ok=True)
        return attrs.evolve(checkout, prepared=await self._snapshot(checkout), setup_fault=fault)

    async def _run_setup(self, commit: str, checkout: Checkout, setup: Setup) -> StartFault | None:
        policies, policy = self.policies, self.policies.setup_policy(checkout)
        async with policies.turns.shared(), policies.sandbox.open(policy) as box:
            for command in setup:
                self.on_setup(commit, command, "setup")
                if fault := await try_setup_command(policies, box, command, ("setup",)):
                    return fault
        return None
