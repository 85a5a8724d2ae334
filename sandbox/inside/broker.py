"""Makes, for a Landlock box, the system calls that Landlock cannot judge.

Landlock knows ports but not addresses, and sees neither a connection to a socket file nor a change
of mode, owner or times. Seccomp holds those calls and hands them here. The broker copies their
arguments, judges the copy and makes the call itself, so the caller cannot swap them afterwards.
"""

import _socket
import _thread
import errno
import posix

from sandbox.inside import processes, seccomp
from sandbox.inside.kernel import SYSCALLS, libc, pack, syscall

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _AT_EMPTY_PATH = -100, 0x100, 0x1000
_NAMES = {SYSCALLS[name]: name for name in seccomp.BROKERED if name in SYSCALLS}
_LOOPBACK_6 = (bytes(16), bytes(15) + b"\1")
_MAPPED_4 = bytes(10) + b"\xff\xff"


def _error(code: int) -> OSError:
    return OSError(code, posix.strerror(code))


def _signed(value: int) -> int:
    return (value + 2**31) % 2**32 - 2**31


class SystemCall:
    """One held system call, and the descriptors opened to answer it."""

    def __init__(self, calls: int, record: bytearray) -> None:
        def field(start: int, size: int) -> int:
            return int.from_bytes(record[start : start + size], "little")

        self._calls = calls
        self._id = field(0, 8)
        self._opened: list[int] = []
        self.thread = field(8, 4)
        self.name = _NAMES[field(16, 4)]
        self.arguments = [field(32 + 8 * index, 8) for index in range(6)]

    def answer(self, perform: "Callable[[SystemCall], None]") -> None:
        code = 0
        try:
            perform(self)
        except OSError as error:
            code = error.errno or errno.EACCES
        except (ValueError, OverflowError):
            code = errno.EINVAL
        for descriptor in self._opened:
            posix.close(descriptor)
        try:
            libc("ioctl", self._calls, _SEND, pack((8, self._id), (8, 0), (4, -code), (4, 0)))
        except OSError:
            return  # The caller has died.

    def hold(self, descriptor: int) -> int:
        """Keep a descriptor until the answer, having made sure that the caller still waits."""
        self._opened.append(descriptor)
        libc("ioctl", self._calls, _IS_VALID, pack((8, self._id)))
        return descriptor

    def read(self, address: int, size: int) -> bytes:
        memory = self.hold(posix.open(f"/proc/{self.thread}/mem", posix.O_RDONLY))
        try:
            return posix.pread(memory, size, address)
        except OSError:
            raise _error(errno.EFAULT) from None

    def open(self, folder: int, path: bytes, follow: bool = True) -> int:
        """What the caller means by `path` from `folder`, or by `folder` if the path is empty."""
        own = b"/proc/%d/" % self.thread
        for alias, meaning in ((b"/proc/self/", own), (b"/dev/fd/", own + b"fd/")):
            if path.startswith(alias):
                path = meaning + path.removeprefix(alias)
        start = None
        if not path.startswith(b"/"):
            link = b"cwd" if folder == _AT_FDCWD else b"fd/%d" % folder
            try:
                start = self.hold(posix.open(own + link, posix.O_PATH))
            except FileNotFoundError:
                raise _error(errno.EBADF) from None
            if not path:
                return start
        flags = posix.O_PATH | (0 if follow else posix.O_NOFOLLOW)
        return self.hold(posix.open(path, flags, dir_fd=start))

    def borrow(self, descriptor: int) -> int:
        status = processes.read_file(f"/proc/{self.thread}/status")
        process = int(status.partition(b"\nTgid:")[2].split()[0])
        handle = self.hold(syscall("pidfd_open", process, 0))
        return self.hold(syscall("pidfd_getfd", handle, descriptor, 0))

    def replace(self, descriptor: int, replacement: int) -> None:
        details = processes.read_file(f"/proc/{self.thread}/fdinfo/{descriptor}")
        flags = int(details.partition(b"flags:")[2].split()[0], 8)
        posix.set_blocking(replacement, not flags & posix.O_NONBLOCK)
        request = pack(
            (8, self._id), (4, 1), (4, replacement), (4, descriptor), (4, flags & posix.O_CLOEXEC)
        )
        libc("ioctl", self._calls, _ADD_DESCRIPTOR, request)


class Broker:
    def __init__(self, calls: int, supervisor: _socket.socket, settings: "dict[str, Any]") -> None:
        self._calls = calls
        self._supervisor = supervisor
        supervisor.setblocking(False)
        self._writable: tuple[str, ...] = tuple(f"{path}/" for path in settings["writable"])
        self._ports: list[int] = settings["ports"]
        self._private_network: bool = settings["private_network"]
        self._own_sockets: set[bytes] = set()

    def answer(self) -> None:
        record = bytearray(80)
        try:
            libc("ioctl", self._calls, _RECEIVE, record)
        except OSError:
            return  # The caller has died.
        call = SystemCall(self._calls, record)
        if call.name != "connect":
            call.answer(self._change_file)
            return
        self._learn_listeners()
        try:
            _thread.start_new_thread(call.answer, (self._connect,))  # It may block.
        except RuntimeError:
            call.answer(self._connect)

    def _learn_listeners(self) -> None:
        """The supervisor announces each listener that it opens for the engine."""
        try:
            while inode := self._supervisor.recv(32):
                self._own_sockets.add(inode)
        except OSError:
            return

    def _require_writable(self, descriptor: int) -> str:
        """A race-free name for an open file, if the box may write there."""
        name = f"/proc/self/fd/{descriptor}"
        place = posix.readlink(name)
        if place.startswith("/") and not f"{place}/".startswith(self._writable):
            raise _error(errno.EACCES)
        return name

    def _change_file(self, call: SystemCall) -> None:
        values = list(call.arguments)
        by_descriptor = call.name in ("fchmod", "fchown")
        folder = _AT_FDCWD if call.name in ("chmod", "chown", "lchown") else _signed(values.pop(0))
        address = 0 if by_descriptor else values.pop(0)
        flags = _AT_SYMLINK_NOFOLLOW if call.name == "lchown" else 0
        if call.name in ("fchmodat2", "utimensat", "fchownat"):
            flags = values[2 if call.name == "fchownat" else 1]
        path = call.read(address, 4096).partition(b"\0")[0] if address else b""
        if address and not path and not flags & _AT_EMPTY_PATH:
            raise _error(errno.ENOENT)
        target = self._require_writable(call.open(folder, path, not flags & _AT_SYMLINK_NOFOLLOW))
        if "chmod" in call.name:
            posix.chmod(target, values[0] & 0o7777)
        elif "chown" in call.name:
            posix.chown(target, _signed(values[0]), _signed(values[1]))
        else:
            times = call.read(values[0], 32).ljust(32, b"\0") if values[0] else None
            syscall("utimensat", _AT_FDCWD, target.encode(), times, 0)

    def _connect(self, call: SystemCall) -> None:
        descriptor, size = _signed(call.arguments[0]), _signed(call.arguments[2])
        if not 2 <= size <= 128:
            raise _error(errno.EINVAL)
        address = call.read(call.arguments[1], size)
        family = int.from_bytes(address[:2], "little")
        if family == _socket.AF_UNIX:
            address = self._vet_unix(call, address)
        elif family in (_socket.AF_INET, _socket.AF_INET6) and not self._private_network:
            self._vet_tcp(family, address)
        try:
            theirs = call.borrow(descriptor)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOSYS):
                raise
            # Containers often bar borrowing. A new socket does, at the cost of the old's options.
            ours = call.hold(_socket.socket(family).detach())
            libc("connect", ours, address, len(address))
            call.replace(descriptor, ours)
        else:
            libc("connect", theirs, address, len(address))

    def _vet_unix(self, call: SystemCall, address: bytes) -> bytes:
        name = address[2:]
        if path := name.partition(b"\0")[0]:
            return address[:2] + self._require_writable(call.open(_AT_FDCWD, path)).encode()
        if not self._private_network:
            listed = name.replace(b"\0", b"@")
            rows = [row for row in _rows("unix") if row[7:] == [listed] and int(row[3], 16)]
            self._require_own({row[6] for row in rows})
        return address

    def _vet_tcp(self, family: int, address: bytes) -> None:
        port = int.from_bytes(address[2:4], "big")
        host = address[4:8] if family == _socket.AF_INET else address[8:24].removeprefix(_MAPPED_4)
        if not (host in _LOOPBACK_6 or host == bytes(4) or (len(host) == 4 and host[0] == 127)):
            raise _error(errno.ENETUNREACH)
        if port not in self._ports:
            rows = _rows("tcp") + _rows("tcp6")
            suffix = b":%04X" % port
            self._require_own({r[9] for r in rows if r[3] == b"0A" and r[1].endswith(suffix)})

    def _require_own(self, listeners: set[bytes]) -> None:
        """Refuse unless something listens, and all that does is the box's own."""
        if not listeners <= self._own_sockets:
            self._own_sockets |= listeners & _sockets_below()
        if not listeners or not listeners <= self._own_sockets:
            raise _error(errno.ECONNREFUSED)


def _rows(table: str) -> list[list[bytes]]:
    try:
        text = processes.read_file(f"/proc/net/{table}")
    except FileNotFoundError:
        return []
    return [line.split(None, 7 if table == "unix" else -1) for line in text.splitlines()[1:]]


def _sockets_below() -> set[bytes]:
    """The inodes of the sockets that the box's processes hold."""
    inodes = set()
    for pid in processes.ProcessTable().descendants():
        folder = b"/proc/%d/fd/" % pid
        try:
            names = posix.listdir(folder)
        except OSError:
            continue
        for name in names:
            try:
                link = posix.readlink(folder + name)
            except OSError:
                continue
            if link.startswith(b"socket:["):
                inodes.add(link[8:-1])
    return inodes
