"""What a box may do, and what its commands give back."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Literal, Protocol

import attrs

Limit = Literal["memory", "processes"]


class SandboxError(Exception):
    """The sandbox cannot do what was asked. The message names the cause and the remedy."""


class NamespacesBarred(SandboxError):
    """This machine does not let `program` make user namespaces."""

    def __init__(self, message: str, program: Path) -> None:
        super().__init__(message)
        self.program = program


class Cutting(Protocol):
    """Takes a part out of a text without leaving a piece of a secret in it."""

    @property
    def margin(self) -> int:
        """The characters beyond a cut that `part` looks at."""

    def part(self, text: str, start: int, end: int) -> str: ...


@attrs.frozen
class Layer:
    """`lower` is seen at `at` in the workspace. Writes go to `upper`, which outlasts the box."""

    lower: Path
    at: Path = attrs.field(converter=Path)
    upper: Path


@attrs.frozen
class Container:
    """The image that boxes are containers of."""

    image: str
    arguments: tuple[str, ...] = ()  # For `docker run`, after the sandbox's own.
    # Where boxes keep their own files. A virtual machine may not share the temporary folder.
    scratch: Path | None = None


@attrs.frozen(kw_only=True)
class Policy:
    workspace: Path  # A writable host folder, where commands start.
    appears_at: Path | None = None  # Where the workspace is seen inside, if the kind has mounts.
    read: tuple[Path, ...] = ()
    write: tuple[Path, ...] = ()
    hidden: tuple[Path, ...] = ()  # Never readable, but for the parts that the other fields name.
    layers: tuple[Layer, ...] = ()
    # Programs whose links, install folder and interpreter must be readable.
    programs: tuple[str, ...] = ()
    path: tuple[Path, ...] = ()  # Folders, as seen inside, to put first on PATH.
    env: Mapping[str, str] = attrs.field(factory=dict, repr=False)
    # A host folder to use as HOME, and to keep. By default a fresh one, which is removed.
    home: Path | None = None
    allow_hosts: tuple[str, ...] = ()
    public_hosts: bool = False
    # Ports of the host's loopback that are reachable at the same address inside.
    ports: tuple[int, ...] = ()
    memory: int | None = None
    processes: int | None = None
    # Told, once each, of the hosts that the proxy refuses, in the form that would allow them.
    on_refused: Callable[[str], None] | None = None


@attrs.frozen(kw_only=True)
class Completed:
    exit_code: int  # 128 + N after signal N; 127 or 126 if the command could not start.
    stdout: bytes = b""
    stderr: bytes = b""
    truncated: bool = False  # Whether the middle of either stream was left out.
    stdout_truncated: bool = False
    timed_out: bool = False
    exceeded: Limit | None = None
