"""Turns a policy into the command that starts a container."""

import csv
import io
import itertools
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

import attrs

from sandbox import mounts
from sandbox.client import BOOTSTRAP, portable_code, supervisor_settings
from sandbox.container.arguments import networks_in
from sandbox.container.runtime import Runtime
from sandbox.inside import channel
from sandbox.launch import Places, SupervisorLaunch, interpreter
from sandbox.policy import Policy, SandboxError
from sandbox.view import View

_ALWAYS = (
    *("--rm", "--interactive", "--detach-keys=", "--init=false", "--no-healthcheck"),
    *("--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges", "--workdir=/"),
    "--security-opt=label=disable",  # SELinux would bar the mounts, or have them labelled anew.
    "--log-driver=none",  # The stream holds prompts, and the output of held-out checks.
    "--shm-size=1g",
    *(f"--tmpfs={folder}:rw,exec,mode=1777" for folder in ("/tmp", "/var/tmp")),
)
# The supervisor's two threads, and the one process by which it sees that the limit is passed.
_SPARE_PROCESSES = 3


@attrs.frozen
class User:
    """Who a container's processes are. Which of them is the host's user depends on the runtime."""

    uid: int
    gid: int
    options: tuple[str, ...] = ()


@attrs.frozen
class Bind:
    source: str
    writable: bool = False


@attrs.frozen
class ContainerLauncher:
    runtime: Runtime
    image: str
    arguments: tuple[str, ...]  # The mission's own.
    user: User

    def places(self, policy: Policy, home: Path, temporary: Path) -> Places:
        return Places(Path(mounts.root_of(policy)), Path(mounts.HOME), Path("/tmp"))

    def launch(self, policy: Policy, view: View, ports: list[int]) -> SupervisorLaunch:
        name = f"engine-{os.getpid()}-{secrets.token_hex(6)}"
        binds = _binds(policy, view, self.user)
        options = [f"--name={name}", *_limits(policy), *itertools.starmap(_mount, binds.items())]
        code = portable_code(("kernel", "relay"))
        python = ["python3", "-I", "-S", "-B", "-c", BOOTSTRAP, "0", str(len(code))]
        inside = supervisor_settings(policy, acknowledges=True)
        program = str(self.runtime.program)
        return SupervisorLaunch(
            argv=[interpreter()],
            settings={
                "kind": "attendant",
                "run": [program, *self.run_arguments(options, python)],
                "remove": [program, "rm", "--force", "--volumes", name],
                "env": self.runtime.settings,
                "greeting": code + channel.frame({**inside, "kind": "container"}),
            },
            modules=("relay", "attendant"),
            is_relayed=True,
            acknowledges=True,
        )

    def run_arguments(self, options: Sequence[str], command: Sequence[str]) -> list[str]:
        user = [f"--user={self.user.uid}:{self.user.gid}", *self.user.options]
        # Neither program takes this one twice.
        network = [] if networks_in(self.arguments) else ["--network=none"]
        own = [*_ALWAYS, *network, *user, *options]
        return [
            "run",
            *own,
            *self.arguments,
            f"--entrypoint={command[0]}",
            self.image,
            *command[1:],
        ]


def _limits(policy: Policy) -> Iterator[str]:
    if policy.memory is not None:
        yield from (f"--memory={policy.memory}", f"--memory-swap={policy.memory}")
    if policy.processes is not None:
        yield f"--pids-limit={policy.processes + _SPARE_PROCESSES}"


def _binds(policy: Policy, view: View, user: User) -> dict[str, Bind]:
    """By their place inside. What is made for them goes into the box's temporary folder."""
    root, own = mounts.root_of(policy), Path(view.temporary)
    (own / "passwd").write_bytes(mounts.passwd(user.uid, user.gid))
    named = {path: Bind(path) for path in view.read}
    named |= {path: Bind(path, writable=True) for path in view.write}
    binds = {"/etc/passwd": Bind(str(own / "passwd")), **named}
    binds[mounts.HOME] = Bind(view.home, writable=True)
    binds[root] = Bind(view.workspace, writable=True)
    # No link can be made in an image, so a path that leads through one is shown twice.
    for path, real in zip((*policy.read, *policy.write), (*view.read, *view.write), strict=True):
        spelled = os.path.normpath(path.absolute())
        if mounts.innermost(spelled, binds) is None:
            binds[spelled] = named[real]

    # Not a tmpfs: Podman fills one with what it covers.
    covered = mounts.to_cover(view, {place: bind.source for place, bind in binds.items()})
    for number, (place, is_folder) in enumerate(covered.items()):
        binds[place] = Bind(str(_make(own / f"empty-{number}", is_folder=is_folder)))
    mounts.refuse_linked_mount_points(binds, view, root)
    _make_mount_points(binds)
    return binds


def _make_mount_points(binds: dict[str, Bind]) -> None:
    """A daemon would make the missing ones as root, in folders of the user's."""
    for place, bind in binds.items():
        if around := mounts.innermost(str(Path(place).parent), binds):
            point = Path(binds[around].source, os.path.relpath(place, around))
            if not os.path.lexists(point):
                _make(point, is_folder=Path(bind.source).is_dir())


def _make(path: Path, *, is_folder: bool) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    if is_folder:
        path.mkdir()
    else:
        path.touch()
    return path


def _mount(place: str, bind: Bind) -> str:
    """Both programs read the fields as CSV, so a path may hold a comma or a quote."""
    if place == "/":
        raise SandboxError("a container cannot be shown all of /: name the folders that it needs")
    fields = ["type=bind", f"source={bind.source}", f"target={place}"]
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(fields if bind.writable else [*fields, "readonly"])
    return f"--mount={line.getvalue()}"
