"""What a mission's settings let a process in a checkout see and reach."""

import os
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

import attrs
import trio

from engine.files import file_name
from engine.workspace.carry import Carried, interpreters
from engine.workspace.checkout import Checkout
from engine.workspace.room import ensure_room_in
from engine.workspace.services import running
from engine.workspace.start_fault import StartFault
from engine.workspace.turns import Turns
from missions import Mission, Task
from sandbox import Box, Layer, Policy, Sandbox, programs_in, setup_access
from workers import Cutter


def layer_of(checkout: Checkout, path: str) -> Path:
    """Where a checkout's writes to a folder that is carried by overlay go."""
    return checkout.place / "layers" / file_name(path)


def _own_programs(mission: Mission) -> tuple[str, ...]:
    """Those that the mission's commands start. Any session may need to run these commands too."""
    owners: list[Mission | Task] = [mission, *mission.tasks]
    commands = [check.run for owner in owners for check in owner.checks if not check.holdout]
    commands += [owner.setup for owner in owners if owner.setup]
    dependencies = mission.dependencies
    commands += filter(None, (dependencies.install, dependencies.update))
    commands += [service.run for service in mission.services]
    return programs_in("\n".join(command.script for command in commands))


@attrs.frozen(eq=False)
class SandboxPolicies:
    sandbox: Sandbox
    mission: Mission
    top: Path  # the user's folder
    objects: Path  # the store's, which checkouts borrow
    private: tuple[Path, ...]  # the engine's own folders, and those of hidden files
    carried: Sequence[Carried]
    cutter: Cutter = attrs.field(kw_only=True)  # cuts a command's output without baring a secret
    # Is given the mission's key that would allow a host, and the host.
    on_refused: Callable[[str, str], None] = attrs.field(
        kw_only=True, default=lambda key, host: None
    )
    turns: Turns = attrs.field(init=False, factory=Turns)
    _python_path: list[str] = attrs.field(init=False, factory=list)
    _shared_network: trio.Lock = attrs.field(init=False, factory=trio.Lock)

    @property
    def python_path(self) -> tuple[str, ...]:
        """The project's folders that every sandbox has on PYTHONPATH."""
        return tuple(dict.fromkeys(self._python_path))

    def extend_python_path(self, folders: Iterable[str]) -> None:
        """Have Python import from these folders of each checkout, and not from an installed copy.

        Which ones need it is only learned by running the project's Python in a sandbox.
        """
        self._python_path.extend(folders)

    def root(self, checkout: Checkout) -> Path:
        """Where a process sees the checkout."""
        return self.top if self.sandbox.mounts else checkout.folder

    def mount_points(self) -> list[str]:
        """The paths of a checkout that the mission covers with the user's own."""
        settings = self.mission.sandbox
        shown = {path.resolve() for path in (*settings.read, *settings.write)}
        inside = [path for path in shown if self.sandbox.mounts and self.top in path.parents]
        return sorted(str(path.relative_to(self.top)) for path in inside)

    def variables(self, checkout: Checkout) -> dict[str, str]:
        """What the mission adds to a sandbox's environment."""
        env = {
            name: os.environ[name] if value is None else value
            for name, value in self.mission.sandbox.env.items()
            if value is not None or name in os.environ
        }
        if self.python_path:
            folders = [str(self.root(checkout) / path) for path in self.python_path]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, env.get("PYTHONPATH")]))
        return env

    def policy(
        self,
        checkout: Checkout,
        programs: Sequence[str] = (),
        *,
        read: Sequence[Path] = (),
        write: Sequence[Path] = (),
        path: Sequence[Path] = (),
    ) -> Policy:
        settings, root = self.mission.sandbox, self.root(checkout)
        return Policy(
            workspace=checkout.folder,
            appears_at=self.top,
            home=checkout.home,
            read=(self.objects, *settings.read, *read),
            write=(*settings.write, *write),
            hidden=(self.top, *self.private),
            layers=tuple(
                Layer(lower, Path(path), layer_of(checkout, path))
                for path, lower in checkout.layered.items()
            ),
            programs=(*programs, *_own_programs(self.mission), *interpreters(self.carried)),
            path=(*path, *(root / folder for folder in checkout.programs)),
            env=self.variables(checkout),
            allow_hosts=settings.allow_hosts,
            ports=settings.ports,
            memory=settings.memory,
            processes=settings.processes,
            on_refused=partial(self.on_refused, "allow_hosts"),
        )

    def setup_policy(self, checkout: Checkout) -> Policy:
        policy, hosts = self.policy(checkout), self.mission.sandbox.setup_hosts
        access = setup_access(os.environ)
        return attrs.evolve(
            policy,
            env={**access.env, **policy.env},
            read=(*policy.read, *access.read),
            allow_hosts=(*policy.allow_hosts, *(access.hosts if hosts is None else hosts)),
            public_hosts=hosts is None,
            on_refused=partial(self.on_refused, "setup_hosts"),
        )

    def isolated(self, policy: Policy) -> Policy:
        """Take away the network and the shared folders.

        Those are not left readable, since a socket or a pipe in one could still be written.
        """
        settings = self.mission.sandbox
        shared = [path.resolve() for path in settings.write]
        gone = [
            path
            for path in (*settings.read, *settings.write)
            if any(path.resolve().is_relative_to(folder) for folder in shared)
        ]
        return attrs.evolve(
            policy,
            read=tuple(path for path in policy.read if path not in gone),
            write=tuple(path for path in policy.write if path not in gone),
            hidden=(*policy.hidden, *shared),
            allow_hosts=(),
            ports=(),
        )

    @asynccontextmanager
    async def open(self, policy: Policy) -> AsyncIterator[tuple[Box, StartFault | None]]:
        """A sandbox with the services up. Also yields why one is not, if so."""
        services, fault = self.mission.services, None
        shared = not self.sandbox.private_network
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self.turns.shared())
            if services and shared:
                # One at a time, or a check could be answered by another checkout's server.
                await stack.enter_async_context(self._shared_network)
            box = await stack.enter_async_context(self.sandbox.open(policy))
            if services:
                fault = await stack.enter_async_context(
                    running(services, box, self.mission.workdir, self.cutter, shared_network=shared)
                )
            yield box, fault
            ensure_room_in(tempfile.gettempdir())  # Closing the box frees what it had there.
