"""Boxes in which a supervisor starts the commands.

Every built-in kind is of this form. They differ in their `Launcher`.
"""

import math
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from pathlib import Path
from typing import BinaryIO, TypeVar

import attrs
import trio

from sandbox import caches, streams, view
from sandbox.box import NO_VARIABLES, OUTPUT_LIMIT, Arguments, Box, Process, Sandbox
from sandbox.client import SupervisorClient
from sandbox.environment import base_environment, combined
from sandbox.hosts import HostRules
from sandbox.launch import Launcher, Places
from sandbox.nursery import open_helpers
from sandbox.policy import Completed, Cutting, Layer, Policy, SandboxError
from sandbox.process import KILLED, open_process
from sandbox.relayed import RelayedClient
from sandbox.removal import remove_tree
from sandbox.toolchains import Needs, find_program

_Sandbox = TypeVar("_Sandbox", bound="LocalSandbox")


@attrs.frozen(kw_only=True)
class LocalSandbox(Sandbox):
    launcher: Launcher = attrs.field(repr=False)
    needs: Needs = attrs.field(repr=False, eq=False)
    scratch: Path | None = None  # Where boxes keep their own files, if not in the temporary folder.

    def shown(self, policy: Policy) -> list[Path]:
        with tempfile.TemporaryDirectory() as scratch:
            home = Path(scratch)
            lent = caches.lend(self.needs.environ, policy, home, mounts=self.mounts)
            seen = view.resolve(policy, self.needs, home, home, lent.read)
        return [Path(path) for path in (*seen.toolchains, *seen.read, *seen.write)]

    def find_program(self, name: str) -> Path | None:
        return find_program(name, self.needs.environ)

    def furnish(
        self, policy: Policy, home: Path, temporary: Path, places: Places
    ) -> tuple[view.View, dict[str, str]]:
        """What a box sees of the host's files, and the variables that it starts with."""
        environ = self.needs.environ
        lent = caches.lend(environ, policy, home, mounts=self.mounts)
        seen = view.resolve(policy, self.needs, home, temporary, lent.read)
        base = base_environment(environ, policy, places, confined=self.confines)
        return seen, {**seen.env, **lent.env, **base}

    @asynccontextmanager
    async def open(self, policy: Policy) -> AsyncIterator[Box]:
        if policy.layers and not self.overlays:
            raise SandboxError(
                "this sandbox cannot layer folders: install bubblewrap 0.11 or later, or copy them"
            )
        rules = HostRules.parse(policy.allow_hosts, public=policy.public_hosts)
        scratch = Path(tempfile.mkdtemp(prefix=f"box-{os.getpid()}-", dir=self.scratch))
        box = None
        try:
            async with open_helpers() as helpers:
                box = LocalBox(self, policy, rules, scratch, helpers)
                yield box
        finally:
            with trio.CancelScope(shield=True):
                try:
                    if box:
                        await box._close()
                finally:
                    await trio.to_thread.run_sync(remove_tree, scratch)


class LocalBox(Box):
    """A box whose supervisor starts when it is first needed."""

    def __init__(
        self,
        sandbox: LocalSandbox,
        policy: Policy,
        rules: HostRules,
        scratch: Path,
        helpers: trio.Nursery,
    ) -> None:
        self.policy = policy
        self.host_home = policy.home or scratch / "home"
        self._temporary = scratch / "tmp"
        self.host_home.mkdir(0o700, parents=True, exist_ok=True)
        self._places = sandbox.launcher.places(policy, self.host_home, self._temporary)
        self.root = self._places.root
        self.home = self._places.home
        self._sandbox = sandbox
        self._rules = rules
        self._helpers = helpers
        self._starting = trio.Lock()
        self._supervisor: SupervisorClient | None = None
        self._closed = False
        self._env: dict[str, str] = {}
        self._listeners: list[trio.socket.SocketType] = []

    async def run(
        self,
        argv: Arguments,
        *,
        stdin: bytes | Path = b"",
        stdout: Path | None = None,
        cwd: str | Path = ".",
        env: Mapping[str, str] = NO_VARIABLES,
        timeout: float | None = None,
        limit: int = OUTPUT_LIMIT,
        cutter: Cutting | None = None,
        merge_stderr: bool = False,
    ) -> Completed:
        out, err = streams.Excerpt(limit, cutter), streams.Excerpt(limit, cutter)
        with ExitStack() as files:
            # Files go through pipes, since a command could reopen a descriptor with more rights.
            source: bytes | BinaryIO
            source = files.enter_context(stdin.open("rb")) if isinstance(stdin, Path) else stdin
            sink = files.enter_context(stdout.open("wb", buffering=0)).write if stdout else out.add
            async with self._command(argv, cwd, env, merge_stderr, release=True) as process:
                outputs: list[streams.Output] = [(process.stdout, sink)]
                if not merge_stderr:
                    outputs.append((process.stderr, err.add))
                timed_out = await _communicate(process, source, outputs, timeout)
                exit_code = await process.wait()
                await (await self._started()).collect_rest(outputs)
        if timed_out and exit_code == 0:
            exit_code = KILLED
        return Completed(
            exit_code=exit_code,
            stdout=bytes(out),
            stderr=bytes(err),
            truncated=bool(out.dropped or err.dropped),
            stdout_truncated=bool(out.dropped),
            timed_out=timed_out,
            exceeded=process.exceeded,
        )

    def spawn(
        self, argv: Arguments, *, cwd: str | Path = ".", env: Mapping[str, str] = NO_VARIABLES
    ) -> AbstractAsyncContextManager[Process]:
        return self._command(argv, cwd, env, merge_stderr=False, release=False)

    async def listen(self) -> trio.SocketListener:
        return await self._listen(await self._started(), 0)

    def find_program(self, name: str) -> Path | None:
        return self._sandbox.find_program(name)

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
        supervisor = await self._started()
        folder = self.root / cwd
        variables = {**self._env, "PWD": os.path.normpath(folder), **env}
        request = {
            "argv": [os.fsencode(argument) for argument in argv],
            "env": {os.fsencode(name): os.fsencode(value) for name, value in variables.items()},
            "cwd": os.fsencode(folder),
            "release": release,
        }
        async with open_process(supervisor, request, merge_stderr) as process:
            yield process

    async def _started(self) -> SupervisorClient:
        async with self._starting:
            if self._closed:
                raise SandboxError("the box is closed: use it inside its `async with` block")
            if self._supervisor is None:
                try:
                    await self._start()
                except BaseException as error:
                    await self._stop()
                    if isinstance(error, OSError):
                        raise SandboxError(f"the sandbox did not start: {error}") from error
                    raise
            assert self._supervisor is not None
            return self._supervisor

    async def _start(self) -> None:
        sandbox, policy = self._sandbox, self.policy
        ports = sorted({*policy.ports, *self._rules.loopback_ports})
        # A start that was cancelled may have left mount points and links here.
        remove_tree(self._temporary)
        self._temporary.mkdir()
        seen, env = sandbox.furnish(policy, self.host_home, self._temporary, self._places)
        launch = sandbox.launcher.launch(policy, seen, ports)
        supervisor = (RelayedClient if launch.is_relayed else SupervisorClient)(launch, policy)
        self._supervisor = supervisor
        await supervisor.wait_ready()
        network = await self._connect_network(supervisor, ports)
        self._env = combined(env, policy.env, network)

    async def _connect_network(
        self, supervisor: SupervisorClient, ports: list[int]
    ) -> dict[str, str]:
        """Bridge the allowed ports and hosts in. Returns the variables that lead to the proxy."""
        if not self._sandbox.confines or not (ports or self._rules):
            return {}
        from sandbox import egress

        if self._sandbox.private_network:
            for port in ports:
                self._helpers.start_soon(egress.forward, await self._listen(supervisor, port), port)
        if not self._rules:
            return {}
        proxy = egress.Proxy(
            self._rules,
            {**self._sandbox.needs.environ, **self.policy.env},
            self.policy.on_refused,
            supervisor.connect if self._sandbox.private_network else None,
        )
        listener = await self._listen(supervisor, 0)
        self._helpers.start_soon(proxy.serve, listener)
        return proxy.variables(listener.socket.getsockname()[1])

    async def _listen(self, supervisor: SupervisorClient, port: int) -> trio.SocketListener:
        listener = await supervisor.listen(port)
        self._listeners.append(listener.socket)
        return listener

    async def _stop(self) -> None:
        supervisor, self._supervisor = self._supervisor, None
        while self._listeners:
            self._listeners.pop().close()
        if supervisor:
            await supervisor.close()

    async def _close(self) -> None:
        self._closed = True
        await self._stop()


async def verified(sandbox: _Sandbox) -> _Sandbox:
    """Return the sandbox once a real box has made a file, through a layer if it has those."""
    folder = Path(tempfile.mkdtemp(prefix=f"probe-{os.getpid()}-", dir=sandbox.scratch))
    try:
        workspace, lower = folder / "workspace", folder / "lower"
        (workspace / "layer").mkdir(parents=True)
        lower.mkdir()
        layers = (Layer(lower, Path("layer"), folder / "upper"),) if sandbox.overlays else ()
        async with sandbox.open(Policy(workspace=workspace, layers=layers)) as box:
            script = ": > layer/file && chmod 600 layer/file && : > own"
            done = await box.run(["/bin/sh", "-c", script], timeout=60)
        if done.exit_code != 0:
            reason = done.stderr.decode(errors="replace").strip() or f"exit {done.exit_code}"
            raise SandboxError(f"a test command failed in it ({reason})")
        made = workspace / "own"
        if not made.exists() or made.stat().st_uid != workspace.stat().st_uid:
            raise SandboxError("a file that was made in it did not arrive as yours")
        return sandbox
    finally:
        remove_tree(folder)


async def _communicate(
    process: Process, source: bytes | BinaryIO, outputs: list[streams.Output], timeout: float | None
) -> bool:
    """Feed a command and collect its output until it ends. Return whether it ran out of time."""
    seconds = math.inf if timeout is None else max(timeout, 0)
    async with open_helpers() as pumps:
        if source:
            pumps.start_soon(streams.feed, process.stdin, source)
        else:
            process.stdin.close()
        for pipe, sink in outputs:
            pumps.start_soon(streams.collect, pipe, sink)
        with trio.move_on_after(seconds) as timer:
            await process.wait()
        if timer.cancelled_caught:
            await process.kill()
    return timer.cancelled_caught
