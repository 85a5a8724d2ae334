"""Boxes made of namespaces, by bubblewrap."""

import functools
import os
import stat
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import attrs

from sandbox.launch import Places, SupervisorLaunch, identity, interpreter
from sandbox.mounts import HOME, innermost, passwd, refuse_linked_mount_points, root_of, to_cover
from sandbox.paths import lineage, listing, real, within, within_any
from sandbox.policy import Layer, Policy, SandboxError
from sandbox.view import View

_SPARE_PYTHON = "/run/sandbox/python"
_MOST_COPIES, _LARGEST_COPY = 3, 256 * 1024
_ISOLATION = [
    *("--unshare-user", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-uts"),
    # Not --die-with-parent: it can strand a box that is still starting. The supervisor ends the
    # box when the engine's socket closes.
    *("--unshare-cgroup-try", "--cap-drop", "ALL", "--as-pid-1", "--chdir", "/"),
]


@attrs.frozen
class Mount:
    at: str
    options: list[str]  # bubblewrap's option and its arguments, but for the destination.
    source: str | None = None  # The host folder that shows through.


@attrs.frozen
class Bubblewrap:
    program: Path

    def places(self, policy: Policy, home: Path, temporary: Path) -> Places:
        return Places(Path(root_of(policy)), Path(HOME), Path("/tmp"))

    def launch(self, policy: Policy, view: View, ports: list[int]) -> SupervisorLaunch:
        root = root_of(policy)
        mounts = _mounts(view, root) + [_overlay(layer, root) for layer in policy.layers]
        python, options = interpreter(), _ISOLATION
        if within_any(python, [root, *view.hidden]):
            prefix = real(sys.base_prefix)
            mounts.append(Mount(_SPARE_PYTHON, ["--ro-bind", prefix]))
            options = [*options, "--setenv", "LD_LIBRARY_PATH", f"{_SPARE_PYTHON}/lib"]
            python = f"{_SPARE_PYTHON}/{os.path.relpath(python, prefix)}"
        masks = _masks(view, mounts)
        mounts += masks
        refuse_linked_mount_points((mount.at for mount in mounts), view, root)
        links = _missing_links(view.links, mounts)
        if not any(within(path, "/var/tmp") for path in (*links, *(m.at for m in mounts))):
            links.setdefault("/var/tmp", "/tmp")

        uid, gid = identity()
        argv = [str(self.program), *options, "--uid", str(uid), "--gid", str(gid)]
        with ExitStack() as opened:
            descriptors: list[int] = []

            def passed(descriptor: int) -> str:
                opened.callback(os.close, descriptor)
                descriptors.append(descriptor)
                return str(descriptor)

            if program := _filter():
                argv += ["--seccomp", passed(_in_memory(program))]
            mounts = _with_settings(mounts, passwd(uid, gid), passed)
            opened.pop_all()
        for mount in sorted(mounts, key=lambda mount: mount.at.count("/")):
            argv += [*mount.options, mount.at]
        for at, to in links.items():
            argv += ["--symlink", to, at]
        for folder in (*(mask.at for mask in masks if mask.options == ["--tmpfs"]), "/"):
            argv += ["--remount-ro", folder]
        return SupervisorLaunch(
            argv=[*argv, "--", python],
            settings={"kind": "bwrap"},
            modules=("kernel",),
            descriptors=tuple(descriptors),
        )


def _mounts(view: View, root: str) -> list[Mount]:
    """In the order that lets a later mount win over an earlier one at the same place."""
    shown = [path for path in view.toolchains if not within(path, root) and path != "/etc/passwd"]
    return [
        *(Mount(path, ["--ro-bind-try", path], path) for path in shown),
        Mount("/proc", ["--proc"]),
        Mount("/dev", ["--dev"]),
        Mount("/tmp", ["--bind", view.temporary]),
        *(Mount(path, ["--ro-bind", path], path) for path in view.read if path != root),
        *(Mount(path, ["--bind", path], path) for path in view.write if path != root),
        Mount(HOME, ["--bind", view.home], view.home),
        Mount(root, ["--bind", view.workspace], view.workspace),
    ]


def _with_settings(mounts: list[Mount], users: bytes, passed: Callable[[int], str]) -> list[Mount]:
    """Add the box's own passwd, and copy the small files of /etc: a mount costs five times more."""
    # Where any other mount meets /etc, a copy could land in a folder of the host's.
    others = (mount.at for mount in mounts if mount.options[0] != "--ro-bind-try")
    if any(at == "/" or within(at, "/etc") for at in others):
        return [*mounts, Mount("/etc/passwd", ["--ro-bind-data", passed(_in_memory(users))])]
    found = [Mount("/etc/passwd", ["--file", passed(_in_memory(users))])]
    for mount in mounts:
        files = _few_public_files(mount.at) if within(mount.at, "/etc") else []
        if not files:
            found.append(mount)
        for file in files:
            with suppress(FileNotFoundError):
                found.append(Mount(file, ["--file", passed(os.open(file, os.O_RDONLY))]))
    return found


@functools.cache
def _few_public_files(path: str) -> list[str]:
    """The files at or below a path, if they are few, small, and plain data that anyone may read."""
    try:
        status = os.lstat(path)
    except OSError:
        return []
    if stat.S_ISREG(status.st_mode):
        is_public_data = status.st_mode & 0o115 == 0o004  # anyone may read it, and nobody run it
        return [path] if is_public_data and status.st_size <= _LARGEST_COPY else []
    entries = listing(path) if stat.S_ISDIR(status.st_mode) and status.st_mode & 0o001 else []
    parts = [_few_public_files(entry.path) for entry in entries[: _MOST_COPIES + 1]]
    files = [file for part in parts for file in part]
    return files if all(parts) and len(files) <= _MOST_COPIES else []


def _overlay(layer: Layer, root: str) -> Mount:
    """The kernel needs a work folder beside the upper one, so `upper` holds both."""
    if layer.at.is_absolute() or ".." in layer.at.parts or not layer.at.parts:
        raise SandboxError(
            f"a layer must lie in the workspace: give a relative path, not {layer.at}"
        )
    changes, work = layer.upper.absolute() / "changes", layer.upper.absolute() / "work"
    for folder in (changes, work):
        folder.mkdir(parents=True, exist_ok=True)
    options = ["--overlay-src", str(layer.lower.absolute()), "--overlay", str(changes), str(work)]
    return Mount(f"{root}/{layer.at}", options)


def _masks(view: View, mounts: list[Mount]) -> list[Mount]:
    covered = to_cover(view, {mount.at: mount.source for mount in mounts})
    return [
        Mount(at, ["--tmpfs"] if is_folder else ["--ro-bind", "/dev/null"])
        for at, is_folder in covered.items()
    ]


def _missing_links(links: dict[str, str], mounts: list[Mount]) -> dict[str, str]:
    """Those that have to be made, because no mount brings them or takes their place."""
    places = {mount.at: mount for mount in mounts}
    taken = {folder for place in places for folder in lineage(place)}

    def is_brought(link: str) -> bool:
        if (place := innermost(link, places)) is None:
            return False
        around = places[place]
        return around.source is not None or around.options[0] not in ("--tmpfs", "--bind")

    return {at: to for at, to in links.items() if at not in taken and not is_brought(at)}


@functools.cache
def _filter() -> bytes | None:
    from sandbox.inside import kernel, seccomp

    return seccomp.bwrap_filter() if kernel.SYSCALLS else None


def _in_memory(content: bytes) -> int:
    readable, writable = os.pipe()
    os.write(writable, content)  # Far less than a pipe holds.
    os.close(writable)
    return readable
