"""Boxes made with Landlock and seccomp, which need no program and no privilege."""

import functools
import glob
import os

import attrs

from sandbox.launch import SupervisorLaunch, WithoutMounts, identity, interpreter
from sandbox.paths import listing, within, within_any
from sandbox.policy import Policy, SandboxError
from sandbox.view import View

_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_KERNEL_FILES = ("/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/sys/kernel/mm")
# Programs do without these when they are absent, but some fail on a file they see and cannot read.
_HARMLESS_SETTINGS = """
    *-release *_version *_release issue timezone hostname host.conf gai.conf networks shells inputrc
    ld.so.conf* locale.* magic* */mime.types httpd/conf/mime.types gitattributes gnutls gcrypt
    ca-certificates.conf xattr.conf debuginfod
"""


@functools.cache
def _harmless_settings() -> list[str]:
    return [
        found
        for pattern in _HARMLESS_SETTINGS.split()
        for found in glob.glob(f"/etc/{pattern}")  # noqa: PTH207
    ]


def abi_version() -> int:
    from sandbox.inside import kernel

    if not kernel.SYSCALLS:
        raise SandboxError(f"it is not built for {kernel.MACHINE} processors")
    try:
        return kernel.syscall("landlock_create_ruleset", None, 0, 1)
    except OSError as error:
        raise SandboxError(
            f"the kernel does not offer it ({os.strerror(error.errno or 0)}): it needs Linux 5.13 "
            "or later with landlock in the lsm= boot parameter, and in a container a seccomp "
            "profile that allows it"
        ) from None


@attrs.frozen
class Landlock(WithoutMounts):
    abi: int
    private_network: bool

    def launch(self, policy: Policy, view: View, ports: list[int]) -> SupervisorLaunch:
        writable = _carve([view.workspace, view.home, view.temporary, *view.write], view.hidden)
        readable = _carve([*view.toolchains, *view.read], view.hidden)
        rules = [(path, "read") for path in (*readable, *_KERNEL_FILES, *_harmless_settings())]
        rules += [(path, "write") for path in (*writable, *_DEVICES)]
        in_shared_memory = any(within(p, "/dev/shm") for p in (*writable, *readable, *view.hidden))
        private_devices = self.private_network and not in_shared_memory
        if self.private_network:
            rules += [("/dev/ptmx", "write"), ("/dev/pts", "write")]
        if private_devices:
            rules.append(("/dev/shm", "write"))
            writable.append("/dev/shm")
        elif not in_shared_memory:
            # Semaphores live there, and Python's multiprocessing does not start without them.
            rules.append(("/dev/shm", "unlisted"))
        uid, gid = identity()
        return SupervisorLaunch(
            argv=[interpreter()],
            settings={
                "kind": "landlock",
                "abi": self.abi,
                "private_network": self.private_network,
                "private_devices": private_devices,
                "uid": uid,
                "gid": gid,
                "rules": rules,
                "writable": writable,
                "ports": ports,
            },
            modules=("kernel", "seccomp", "confine", "broker"),
        )

    def warnings(self) -> list[str]:
        found = [
            "Landlock is weaker than bubblewrap: commands can see the host's process list and "
            "which files exist, and they have no /tmp, only $TMPDIR"
        ]
        if not self.private_network:
            found.append(
                "user namespaces are barred, so sandboxes share the host's ports and /dev/shm: "
                "two that listen on one port clash, and UDP and pseudo-terminals do not work"
            )
            if os.geteuid() == 0:
                found.append("commands run as root with no capabilities; PostgreSQL refuses that")
        if self.abi < 6:
            found.append("before Linux 6.12, Landlock lets commands signal your other processes")
        if self.abi < 2:
            found.append("before Linux 5.19, Landlock refuses to rename a file to another folder")
        return found


def _carve(paths: list[str], hidden: list[str]) -> list[str]:
    """Landlock can only grant, so a folder that holds something hidden goes child by child."""
    granted = []
    for path in paths:
        inside = [secret for secret in hidden if within(secret, path)]
        if not inside:
            granted.append(path)
        else:
            children = [entry.path for entry in listing(path) if not entry.is_symlink()]
            granted += _carve(
                [child for child in children if not within_any(child, inside)], inside
            )
    return granted
