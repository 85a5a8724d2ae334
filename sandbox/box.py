"""One confined process tree."""

import math
import os
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, BinaryIO

import attrs
import trio

from sandbox import caches, streams, view
from sandbox.environment import base_environment
from sandbox.hosts import HostRules
from sandbox.launch import Places
from sandbox.link import Link
from sandbox.nursery import open_helpers
from sandbox.paths import within
from sandbox.policy import Completed, Cutting, Policy, SandboxError
from sandbox.process import Process, open_process
from sandbox.removal import remove_tree

if TYPE_CHECKING:
    from sandbox.kinds import Sandbox

_NOTHING: Mapping[str, str] = MappingProxyType({})
Arguments = Sequence[str | os.PathLike[str]]


@asynccontextmanager
async def open_box(sandbox: "Sandbox", policy: Policy) -> AsyncIterator["Box"]:
    if policy.layers and not sandbox.overlays:
        raise SandboxError(
            "this sandbox cannot layer folders: install bubblewrap 0.11 or later, or copy them"
        )
    rules = HostRules.parse(policy.allow_hosts, public=policy.public_hosts)
    scratch = Path(tempfile.mkdtemp(prefix=f"box-{os.getpid()}-"))
    box = None
    try:
        async with open_helpers() as helpers:
            box = Box(sandbox, policy, rules, scratch, helpers)
            yield box
    finally:
        with trio.CancelScope(shield=True):
            try:
                if box:
                    await box._close()
            finally:
                await trio.to_thread.run_sync(remove_tree, scratch)


class Box:
    """Its commands share HOME, the temporary folder and a network. It starts when first used."""

    def __init__(
        self,
        sandbox: "Sandbox",
        policy: Policy,
        rules: HostRules,
        scratch: Path,
        helpers: trio.Nursery,
    ) -> None:
        self.policy = policy
        self.host_home = policy.home or scratch / "home"
        """HOME as the engine sees it."""
        self._temporary = scratch / "tmp"
        self.host_home.mkdir(0o700, parents=True, exist_ok=True)
        self._places = sandbox._launcher.places(policy, self.host_home, self._temporary)
        self.root = self._places.root
        """The workspace as seen inside."""
        self.home = self._places.home
        """HOME as seen inside."""
        self._sandbox = sandbox
        self._rules = rules
        self._helpers = helpers
        self._starting = trio.Lock()
        self._link: Link | None = None
        self._closed = False
        self._env: dict[str, str] = {}
        self._view: view.View | None = None
        self._listeners: list[trio.socket.SocketType] = []

    async def run(
        self,
        argv: Arguments,
        *,
        stdin: bytes | Path = b"",
        stdout: Path | None = None,
        cwd: str | Path = ".",
        env: Mapping[str, str] = _NOTHING,
        timeout: float | None = None,
        limit: int = 1 << 20,
        cutter: Cutting | None = None,
        merge_stderr: bool = False,
    ) -> Completed:
        """Run a command until it exits. What it leaves in the background lasts as long as the box.

        A timeout or a cancellation kills all that it started. Of each stream `limit` bytes are
        kept, unless `stdout` names a host file to take it whole. Output that will be shown needs
        a `cutter`, or the cut may split a secret.
        """
        seconds = math.inf if timeout is None else max(timeout, 0)
        out, err = streams.Excerpt(limit, cutter), streams.Excerpt(limit, cutter)
        with ExitStack() as files:
            # Files go through pipes, since a command could reopen a descriptor with more rights.
            source: bytes | BinaryIO
            source = files.enter_context(stdin.open("rb")) if isinstance(stdin, Path) else stdin
            sink = files.enter_context(stdout.open("wb")).write if stdout else out.add
            async with self._command(argv, cwd, env, merge_stderr, release=True) as process:
                outputs = [(process.stdout, sink)]
                outputs += [] if merge_stderr else [(process.stderr, err.add)]
                async with open_helpers() as pumps:
                    if source:
                        pumps.start_soon(streams.feed, process.stdin, source)
                    else:
                        process.stdin.close()
                    for output in outputs:
                        pumps.start_soon(streams.collect, *output)
                    with trio.move_on_after(seconds) as timer:
                        await process.wait()
                    if timer.cancelled_caught:
                        await process.kill()
                exit_code = await process.wait()
                held = [pipe.fileno() for pipe, to in outputs if streams.collect_rest(pipe, to)]
                if held:
                    (await (await self._started()).request("drain", {}, held)).close()
        return Completed(
            exit_code=(exit_code or 137) if timer.cancelled_caught else exit_code,
            stdout=bytes(out),
            stderr=bytes(err),
            truncated=bool(out.dropped or err.dropped),
            stdout_truncated=bool(out.dropped),
            timed_out=timer.cancelled_caught,
            exceeded=process.exceeded,
        )

    def spawn(
        self, argv: Arguments, *, cwd: str | Path = ".", env: Mapping[str, str] = _NOTHING
    ) -> AbstractAsyncContextManager[Process]:
        """Start a command to talk to. Leaving the block kills it and all that it started."""
        return self._command(argv, cwd, env, merge_stderr=False, release=False)

    async def listen(self) -> trio.SocketListener:
        """A listener that the box reaches at 127.0.0.1, on its port. It closes with the box."""
        return await self._listen(await self._started(), 0)

    async def hand_over(self) -> bool:
        """Ready a used box for trusted commands, which saves starting one for them.

        They get a new HOME, and none of the policy's variables or PATH. False if it would not do:
        a process is left, a limit holds, or other paths of the host's show in the workspace.
        """
        policy, seen = self.policy, self._view
        if not (self._link and seen) or policy.memory or policy.processes:
            return False
        foreign = (*seen.read, *seen.write)
        if any(within(path, str(self.root)) for path in foreign) or any(
            within(path, seen.workspace) for path in seen.hidden
        ):
            return False
        try:
            if not await self._link.is_empty():
                return False
            self.host_home.chmod(0o700)
            self.host_home = Path(tempfile.mkdtemp(dir=self.host_home))
        except (OSError, SandboxError):  # Its commands may have wrecked it.
            return False
        self.home /= self.host_home.name
        places = Places(self.root, self.home, self.home)
        self._env = {**seen.env, **self._base_environment(attrs.evolve(policy, path=()), places)}
        return True

    @asynccontextmanager
    async def _command(
        self,
        argv: Arguments,
        cwd: str | Path,
        env: Mapping[str, str],
        merge_stderr: bool,
        release: bool,
    ) -> AsyncIterator[Process]:
        if isinstance(argv, str) or not argv:
            raise ValueError("a command is a list of a program and its arguments")
        link = await self._started()
        folder = self.root / cwd
        variables = {**self._env, "PWD": os.path.normpath(folder), **env}
        request = {
            "argv": [os.fsencode(argument) for argument in argv],
            "env": {os.fsencode(name): os.fsencode(value) for name, value in variables.items()},
            "cwd": os.fsencode(folder),
            "release": release,
        }
        async with open_process(link, request, merge_stderr) as process:
            yield process

    async def _started(self) -> Link:
        async with self._starting:
            if self._closed:
                raise SandboxError("the box is closed: use it inside its `async with` block")
            if self._link is None:
                try:
                    await self._start()
                except BaseException as error:
                    await self._stop()
                    if isinstance(error, OSError):
                        raise SandboxError(f"the sandbox did not start: {error}") from error
                    raise
            assert self._link is not None
            return self._link

    async def _start(self) -> None:
        sandbox, policy = self._sandbox, self.policy
        environ = sandbox._needs.environ
        lent = caches.lend(environ, policy, self.host_home, mounts=sandbox.mounts)
        ports = sorted({*policy.ports, *self._rules.loopback_ports})
        # A start that was cancelled may have left mount points and links here.
        remove_tree(self._temporary)
        self._temporary.mkdir()
        seen = view.resolve(policy, sandbox._needs, self.host_home, self._temporary, lent.read)
        self._link = link = Link(sandbox._launcher.launch(policy, seen, ports), policy)
        self._view, base = seen, self._base_environment(policy, self._places)
        await link.wait_ready()
        network = await self._connect_network(link, ports)
        self._env = {**seen.env, **lent.env, **base, **policy.env, **network}

    def _base_environment(self, policy: Policy, places: Places) -> dict[str, str]:
        environ, confined = self._sandbox._needs.environ, self._sandbox.kind != "none"
        return base_environment(environ, policy, places, confined=confined)

    async def _connect_network(self, link: Link, ports: list[int]) -> dict[str, str]:
        """Bridge the allowed ports and hosts in. Returns the variables that lead to the proxy."""
        if self._sandbox.kind == "none" or not (ports or self._rules):
            return {}
        from sandbox import egress

        if self._sandbox.private_network:
            for port in ports:
                self._helpers.start_soon(egress.forward, await self._listen(link, port), port)
        if not self._rules:
            return {}
        proxy = egress.Proxy(
            self._rules,
            {**self._sandbox._needs.environ, **self.policy.env},
            self.policy.on_refused,
            link.borrow_socket if self._sandbox.private_network else None,
        )
        listener = await self._listen(link, 0)
        self._helpers.start_soon(proxy.serve, listener)
        return proxy.variables(listener.socket.getsockname()[1])

    async def _listen(self, link: Link, port: int) -> trio.SocketListener:
        self._listeners.append(await link.borrow_socket(port))
        return trio.SocketListener(self._listeners[-1])

    async def _stop(self) -> None:
        link, self._link = self._link, None
        while self._listeners:
            self._listeners.pop().close()
        if link:
            await link.close()

    async def _close(self) -> None:
        self._closed = True
        await self._stop()
