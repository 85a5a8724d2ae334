"""System call filters: for what neither namespaces nor Landlock cover."""

import errno

from sandbox.inside.kernel import MACHINE, SYSCALLS, pack

_AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_ALLOW, _ASK_BROKER, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_WORD = 0xFFFFFFFF

_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK = 1, 2, 10, 16
_SOCK_STREAM, _SOCK_SEQPACKET, _SOCK_TYPE, _TCP = 1, 5, 0xF, 6
_MSG_FASTOPEN = 0x20000000
_O_TRUNC, _O_ACCMODE = 0o1000, 0o3

BROKERED = (
    *("connect", "utimensat"),
    *("chmod", "fchmod", "fchmodat", "fchmodat2"),
    *("chown", "lchown", "fchown", "fchownat"),
)

# A test is (offset of a word in the call's record, mask, value that the masked word must have).
Test = tuple[int, int, int]
# A rule is (system call, tests that must all hold, action). The first rule that matches decides.
Rule = tuple[str, list[Test], int]


def _argument(index: int, value: int, mask: int = _WORD) -> Test:
    return 16 + 8 * index, mask, value & _WORD


def _is_null(index: int) -> list[Test]:
    return [(16 + 8 * index, _WORD, 0), (20 + 8 * index, _WORD, 0)]


def _refuse(code: int, *calls: str) -> list[Rule]:
    return [(call, [], _FAIL | code) for call in calls]


def _common_rules() -> list[Rule]:
    """The user's keyring and such sockets as vsock belong to no namespace."""
    return [
        *_refuse(errno.ENOSYS, "keyctl", "add_key", "request_key"),
        # A ring makes system calls that no filter sees.
        *_refuse(errno.ENOSYS, "io_uring_setup"),
        *_refuse(errno.EAFNOSUPPORT, "socket"),
    ]


def bwrap_filter() -> bytes:
    families = (_AF_UNIX, _AF_INET, _AF_INET6, _AF_NETLINK)
    sockets: list[Rule] = [("socket", [_argument(0, family)], _ALLOW) for family in families]
    return _assemble(sockets + _common_rules())


def landlock_filter(abi: int, private_network: bool, protected: list[int]) -> bytes:
    """`protected` are the processes, and the groups they lead, that the box may not signal."""
    rules = _socket_rules(private_network)
    rules += [(call, [], _ASK_BROKER) for call in BROKERED]
    rules += _refuse(errno.ENOSYS, "utime", "utimes", "futimesat", "file_setattr")
    for verb in ("set", "remove"):
        calls = (f"{verb}xattr", f"l{verb}xattr", f"f{verb}xattr", f"{verb}xattrat")
        rules += _refuse(errno.EOPNOTSUPP, *calls)
    if abi < 3:  # Landlock does not see truncation yet.
        rules += _refuse(errno.EACCES, "truncate") + _refuse(errno.ENOSYS, "openat2")
        for call, index in (("open", 1), ("openat", 2)):
            read_only = _argument(index, _O_TRUNC, _O_TRUNC | _O_ACCMODE)
            rules.append((call, [read_only], _FAIL | errno.EACCES))

    denied = _FAIL | errno.EPERM
    groups = [-pid for pid in protected]
    rules += [("kill", [_argument(0, target)], denied) for target in (-1, *groups)]
    for call in ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo", "pidfd_open"):
        rules += [(call, [_argument(0, pid)], denied) for pid in protected]
    # A limit on processor time, set on another process, would kill it.
    rules += [("prlimit64", [_argument(0, 0)], _ALLOW), ("prlimit64", _is_null(2), _ALLOW)]
    rules += _refuse(errno.EPERM, "prlimit64")
    return _assemble(rules + _common_rules())


def _socket_rules(private_network: bool) -> list[Rule]:
    """Admit only sockets that must call `connect` to reach the host, since the broker sees that."""
    denied = _FAIL | errno.EACCES
    rules: list[Rule] = [("socket", [_argument(0, _AF_NETLINK), _argument(2, 0)], _ALLOW)]
    for call in ("socket", "socketpair"):
        for kind in (_SOCK_STREAM, _SOCK_SEQPACKET):
            rules.append((call, [_argument(0, _AF_UNIX), _argument(1, kind, _SOCK_TYPE)], _ALLOW))
        rules.append((call, [_argument(0, _AF_UNIX)], denied))
    for family in (_argument(0, _AF_INET), _argument(0, _AF_INET6)):
        if private_network:
            rules.append(("socket", [family], _ALLOW))
            continue
        stream = _argument(1, _SOCK_STREAM, _SOCK_TYPE)
        rules += [("socket", [family, stream, _argument(2, tcp)], _ALLOW) for tcp in (0, _TCP)]
        rules.append(("socket", [family], denied))
    for call, index in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
        fast_open = _argument(index, _MSG_FASTOPEN, _MSG_FASTOPEN)
        rules.append((call, [fast_open], _FAIL | errno.EOPNOTSUPP))
    return rules


def _instruction(code: int, value: int, if_true: int = 0, if_false: int = 0) -> bytearray:
    return pack((2, code), (1, if_true), (1, if_false), (4, value))


def _assemble(rules: list[Rule]) -> bytes:
    """Classic BPF. Calls of another instruction set have other numbers, and are all refused."""
    foreign = _instruction(_RETURN, _FAIL | errno.ENOSYS)
    program = [
        _instruction(_LOAD, 4),
        _instruction(_IF_EQUAL, _AUDIT_ARCH[MACHINE], if_true=1),
        foreign,
        _instruction(_LOAD, 0),
        _instruction(_IF_AT_LEAST, 0x40000000, if_false=1),
        foreign,
    ]
    for call, tests, action in rules:
        if call not in SYSCALLS:
            continue
        block = [_instruction(_RETURN, action)]
        for offset, mask, value in reversed([(0, _WORD, SYSCALLS[call]), *tests]):
            masking = [] if mask == _WORD else [_instruction(_AND, mask)]
            comparison = _instruction(_IF_EQUAL, value, if_false=len(block))
            block = [_instruction(_LOAD, offset), *masking, comparison, *block]
        program += block
    return b"".join([*program, _instruction(_RETURN, _ALLOW)])
