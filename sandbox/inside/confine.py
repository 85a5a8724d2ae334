"""Confines this process and its descendants with Landlock and seccomp."""

import _socket
import errno
import posix

from sandbox.inside import kernel, seccomp
from sandbox.inside.kernel import libc, pack, syscall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1 << 0, 1 << 1, 1 << 2, 1 << 3
_REMOVE_FILE, _MAKE_FILE = 1 << 5, 1 << 8
_MAKE_DEVICES = 1 << 6 | 1 << 11
_TRUNCATE, _IOCTL_DEVICE = 1 << 14, 1 << 15
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEVICE
_RIGHTS = {
    "read": _EXECUTE | _READ_FILE | _READ_DIR,
    "write": ~_MAKE_DEVICES,
    "unlisted": _READ_FILE | _WRITE_FILE | _TRUNCATE | _MAKE_FILE | _REMOVE_FILE,
}
_CONNECT_TCP = 1 << 1
_SCOPE_SOCKETS_AND_SIGNALS = 0b11

_NEW_USER_MOUNT_IPC_NET = 0x10000000 | 0x00020000 | 0x08000000 | 0x40000000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5


def enter_namespaces(uid: int, gid: int, private_devices: bool) -> None:
    """Move to a network that has only its own loopback, as the given user."""
    maps = {
        "setgroups": "deny",
        "uid_map": f"{uid} {posix.geteuid()} 1",
        "gid_map": f"{gid} {posix.getegid()} 1",
    }
    libc("unshare", _NEW_USER_MOUNT_IPC_NET)
    for name, text in maps.items():
        descriptor = posix.open(f"/proc/self/{name}", posix.O_WRONLY)
        posix.write(descriptor, text.encode())
        posix.close(descriptor)
    handle = _socket.socket()
    libc("ioctl", handle.fileno(), _SIOCSIFFLAGS, b"lo".ljust(16, b"\0") + pack((24, _IFF_UP)))
    handle.close()
    libc("mount", b"devpts", b"/dev/pts", b"devpts", 0, b"newinstance,ptmxmode=0666")
    if private_devices:
        libc("mount", b"tmpfs", b"/dev/shm", b"tmpfs", 0, None)


def build_ruleset(settings: "dict[str, Any]") -> int:
    abi = settings["abi"]
    known = (1 << {1: 13, 2: 14, 3: 15, 4: 15}.get(abi, 16)) - 1
    # No port is allowed: the broker, outside the domain, makes each connection.
    network = _CONNECT_TCP if abi >= 4 else 0
    scope = _SCOPE_SOCKETS_AND_SIGNALS if abi >= 6 else 0
    attributes = pack((8, known), (8, network), (8, scope))
    ruleset = syscall("landlock_create_ruleset", attributes, len(attributes), 0)
    for path, access in settings["rules"]:
        try:
            descriptor = posix.open(path, posix.O_PATH)
        except (FileNotFoundError, PermissionError):
            continue
        rights = _RIGHTS[access] & known
        if posix.fstat(descriptor).st_mode & 0o170000 != 0o040000:
            rights &= _FILE_RIGHTS
        syscall("landlock_add_rule", ruleset, 1, pack((8, rights), (4, descriptor)), 0)
        posix.close(descriptor)
    return ruleset


def drop_privileges() -> None:
    """Give up every capability. With no new privileges, not even root regains them by exec."""
    kernel.prctl(kernel.PR_SET_NO_NEW_PRIVS, 1)
    syscall("capset", pack((4, 0x20080522), (4, 0)), bytearray(24))


def restrict(ruleset: int, settings: "dict[str, Any]", protected: list[int]) -> int:
    """Enter the domain. Returns the descriptor on which the brokered calls arrive."""
    syscall("landlock_restrict_self", ruleset, 0)
    posix.close(ruleset)
    program = bytearray(
        seccomp.landlock_filter(settings["abi"], settings["private_network"], protected)
    )
    header = pack((8, len(program) // 8), (8, kernel.address(program)))
    try:
        return syscall("seccomp", _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, header)
    except OSError as error:
        if error.errno != errno.EINVAL:
            raise
        return syscall("seccomp", _SET_FILTER, _NEW_LISTENER, header)  # Before Linux 5.19.
