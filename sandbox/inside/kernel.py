"""Linux system calls that Python has no function for."""

import _ctypes
import posix

# name: (x86_64, aarch64), where None means that the processor has no such call.
_NUMBERS: dict[str, tuple[int | None, int | None]] = {
    "add_key": (248, 217),
    "capset": (126, 91),
    "chmod": (90, None),
    "chown": (92, None),
    "connect": (42, 203),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "fchown": (93, 55),
    "fchownat": (260, 54),
    "file_setattr": (469, 469),
    "fremovexattr": (199, 16),
    "fsetxattr": (190, 7),
    "futimesat": (261, None),
    "io_uring_setup": (425, 425),
    "keyctl": (250, 219),
    "kill": (62, 129),
    "landlock_add_rule": (445, 445),
    "landlock_create_ruleset": (444, 444),
    "landlock_restrict_self": (446, 446),
    "lchown": (94, None),
    "lremovexattr": (198, 15),
    "lsetxattr": (189, 6),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "pidfd_getfd": (438, 438),
    "pidfd_open": (434, 434),
    "prlimit64": (302, 261),
    "removexattr": (197, 14),
    "removexattrat": (466, 466),
    "request_key": (249, 218),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "seccomp": (317, 277),
    "sendmmsg": (307, 269),
    "sendmsg": (46, 211),
    "sendto": (44, 206),
    "setxattr": (188, 5),
    "setxattrat": (463, 463),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "tgkill": (234, 131),
    "tkill": (200, 130),
    "truncate": (76, 45),
    "utime": (132, None),
    "utimensat": (280, 88),
    "utimes": (235, None),
}
MACHINE = posix.uname().machine
_COLUMN = {"x86_64": 0, "aarch64": 1}.get(MACHINE)
SYSCALLS = {
    name: number
    for name, numbers in _NUMBERS.items()
    if _COLUMN is not None and (number := numbers[_COLUMN]) is not None
}

PR_SET_DUMPABLE = 4
PR_SET_NAME = 15
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38


class _Long(_ctypes._SimpleCData):  # type: ignore[type-arg]
    _type_ = "l"


class _Function(_ctypes.CFuncPtr):
    _flags_ = _ctypes.FUNCFLAG_CDECL | _ctypes.FUNCFLAG_USE_ERRNO
    _restype_ = _Long


class _Libc:
    _handle = _ctypes.dlopen(None)  # type: ignore[arg-type]


def libc(name: str, *arguments: int | bytes | bytearray | None) -> int:
    """Call a function of the C library. Buffers go by address, and -1 raises OSError."""
    values = [
        _Long(address(value) if isinstance(value, bytearray) else value)
        if isinstance(value, (int, bytearray))
        else value
        for value in arguments
    ]
    result: int = _Function((name, _Libc))(*values)  # type: ignore[arg-type]
    # Most of these return an int, which leaves the upper half of the register undefined.
    if result & 0xFFFFFFFF == 0xFFFFFFFF:
        code = _ctypes.get_errno()
        raise OSError(code, f"{name}: {posix.strerror(code)}")
    return result & 0xFFFFFFFF


def syscall(name: str, *arguments: int | bytes | bytearray | None) -> int:
    return libc("syscall", SYSCALLS[name], *arguments)


def prctl(option: int, value: int | bytes) -> None:
    libc("prctl", option, value, 0, 0, 0)


def address(buffer: bytearray) -> int:
    """Where a buffer of at least eight bytes lies in memory."""
    return _ctypes.addressof(_Long.from_buffer(buffer))


def pack(*fields: tuple[int, int]) -> bytearray:
    """A C structure from (size in bytes, value) pairs."""
    return bytearray().join(
        (value % (1 << 8 * size)).to_bytes(size, "little") for size, value in fields
    )
