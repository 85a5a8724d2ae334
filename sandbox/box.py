"""What every kind of sandbox gives its callers: a `Sandbox` opens a `Box`, which runs commands."""

import abc
import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from types import MappingProxyType
from typing import Protocol, runtime_checkable

import attrs
import trio

from sandbox.policy import Completed, Cutting, Limit, Policy
from sandbox.toolchains import find_program

Arguments = Sequence[str | os.PathLike[str]]
NO_VARIABLES: Mapping[str, str] = MappingProxyType({})
OUTPUT_LIMIT = 1 << 20


@runtime_checkable
class Process(Protocol):
    """A running command, whose exit code the command's own processes cannot forge."""

    stdin: trio.lowlevel.FdStream
    stdout: trio.lowlevel.FdStream
    stderr: trio.lowlevel.FdStream
    exceeded: Limit | None  # The limit for which the command was killed, once it has ended.

    async def wait(self) -> int:
        """Return the command's exit code as soon as it ends, whatever its children still do."""

    async def kill(self) -> None:
        """Kill the command and all that it started. They are dead when this returns."""


@runtime_checkable
class Box(Protocol):
    """One confined process tree. Its commands share HOME, the temporary folder and a network."""

    policy: Policy
    root: Path  # The workspace, as seen inside.
    home: Path  # HOME, as seen inside.
    host_home: Path  # HOME, as the engine sees it.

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
        """Run a command until it exits. What it leaves in the background lasts as long as the box.

        A timeout or a cancellation kills all that it started. Of each stream `limit` bytes are
        kept, unless `stdout` names a host file to take it whole. Output that will be shown needs
        a `cutter`, or the cut may split a secret.
        """

    def spawn(
        self, argv: Arguments, *, cwd: str | Path = ".", env: Mapping[str, str] = NO_VARIABLES
    ) -> AbstractAsyncContextManager[Process]:
        """Start a command to talk to. Leaving the block kills it and all that it started."""

    async def listen(self) -> trio.SocketListener:
        """Open a listener that the box reaches at 127.0.0.1. It closes with the box."""

    def find_program(self, name: str) -> Path | None:
        """Where a program is installed, whatever the policy puts before it on PATH."""

    async def hand_over(self) -> bool:
        """Return False: trusted commands need a new box, never one that has been used."""
        return False


@attrs.frozen(kw_only=True)
class Sandbox(abc.ABC):
    """A kind of sandbox that has been seen to work on this machine, and what it can do here.

    Code that depends on the kind asks for a capability. The name is only for people to read.
    """

    kind: str
    confines: bool = True  # Commands read, write and reach only what the policy allows.
    mounts: bool = False  # A workspace can appear at another path.
    overlays: bool = False  # A policy may have layers.
    private_network: bool = False  # Each box has a loopback, and so ports, of its own.
    # The digest of the image that boxes run in, and the arguments that it is run with. None if
    # they run the host's programs.
    image: str | None = None
    shared: tuple[str, ...] = ()  # Mounts that every box can write, whatever its policy.
    warnings: tuple[str, ...] = ()  # Where it is weaker, and why a stronger kind was passed over.

    def shown(self, policy: Policy) -> list[Path]:
        """The host paths that a box could read, beside its own folders, if this kind confines."""
        return [*policy.read, *policy.write]

    def find_program(self, name: str) -> Path | None:
        """Where a box would find a program, but for the folders that its policy adds to PATH."""
        return find_program(name)

    @abc.abstractmethod
    def open(self, policy: Policy) -> AbstractAsyncContextManager[Box]:
        """Open a box for the length of the block. Leaving it ends every process in it."""
