"""What each kind of sandbox provides: a way to start a box's first process."""

import functools
import os
import sys
from pathlib import Path
from typing import Any, Protocol

import attrs

from sandbox.policy import Policy
from sandbox.view import View

NOBODY = 65534


@attrs.frozen(kw_only=True)
class SupervisorLaunch:
    argv: list[str]  # Ends with the interpreter, to which the supervisor's own arguments are added.
    settings: dict[str, Any]
    modules: tuple[str, ...]  # What the kind needs from `sandbox.inside`, beyond the supervisor.
    # Inherited by the process, and closed here once it has started.
    descriptors: tuple[int, ...] = ()
    is_relayed: bool = False  # The process is not the supervisor, but passes requests on to it.
    acknowledges: bool = False  # See `sandbox.inside.channel`.


@attrs.frozen
class Places:
    """Where a box's own folders are, as seen inside."""

    root: Path
    home: Path
    temporary: Path


class Launcher(Protocol):
    def places(self, policy: Policy, home: Path, temporary: Path) -> Places: ...

    def launch(self, policy: Policy, view: View, ports: list[int]) -> SupervisorLaunch: ...


class WithoutMounts:
    def places(self, policy: Policy, home: Path, temporary: Path) -> Places:
        return Places(policy.workspace.resolve(), home.resolve(), temporary.resolve())


@attrs.frozen
class Unconfined(WithoutMounts):
    portable: bool = sys.platform != "linux"

    def launch(self, policy: Policy, view: View, ports: list[int]) -> SupervisorLaunch:
        psutil_folder = None
        if self.portable:
            import psutil

            psutil_folder = str(Path(psutil.__file__).parent.parent)
        return SupervisorLaunch(
            argv=[interpreter()],
            settings={"kind": "none", "psutil": psutil_folder},
            modules=() if self.portable else ("kernel",),
            acknowledges=self.portable,
        )


@functools.cache
def interpreter() -> str:
    """The Python behind the engine's own, whose virtual environment a box may not see."""
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


def identity() -> tuple[int, int]:
    """The user and group inside a user namespace: never root, which PostgreSQL refuses."""
    return (NOBODY, NOBODY) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
