"""Finds, measures and kills the processes below this one.

Each command gets a mark that its descendants inherit, so that they are still known as its own
after they have left its process group and lost their parents.
"""

import posix
import resource
import sys
import time

SIGKILL = 9
_RLIMIT_LOCKS = 10
_MARK_VARIABLE = b"SANDBOX_COMMAND"
# A count's key, and its file in the second and the first version of control groups.
_COUNTERS = {
    "memory": ("oom_kill", "memory.events", "memory/memory.oom_control"),
    "processes": ("max", "pids.events", "pids/pids.events"),
}


def read_file(path: str) -> bytes:
    descriptor = posix.open(path, posix.O_RDONLY)
    try:
        return b"".join(iter(lambda: posix.read(descriptor, 65536), b""))
    finally:
        posix.close(descriptor)


class ProcessTable:
    """Linux's processes. The mark is a limit on file locks, which the kernel no longer uses."""

    def __init__(self) -> None:
        self._strangers: set[int] = set()

    def mark(self, mark: int, env: dict[bytes, bytes]) -> None:
        """Mark the processes that are started from now on with this environment."""
        _, hard = resource.getrlimit(_RLIMIT_LOCKS)
        if hard == resource.RLIM_INFINITY:
            resource.setrlimit(_RLIMIT_LOCKS, (mark, hard))

    def mark_of(self, pid: int) -> int:
        try:
            return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
        except OSError:
            return 0

    def descendants(self) -> dict[int, int]:
        """Each living descendant, with its resident memory in bytes."""
        return {pid: size for pid, size in self._scan().items() if size is not None}

    def _scan(self) -> dict[int, int | None]:
        """Each descendant's memory, with None for a zombie."""
        pids = {int(name) for name in posix.listdir("/proc") if name.isdigit()}
        self._strangers &= pids
        children: dict[int, list[int]] = {}
        resident: dict[int, int] = {}
        for pid in pids - self._strangers:
            try:
                fields = read_file(f"/proc/{pid}/stat").rpartition(b")")[2].split()
                parent, threads, pages = int(fields[1]), int(fields[17]), int(fields[21])
            except (OSError, IndexError):
                continue
            children.setdefault(parent, []).append(pid)
            if fields[0] != b"Z" or threads > 1:
                resident[pid] = pages * resource.getpagesize()
        own = _below(children, [posix.getpid()])
        # What is rooted elsewhere never moves here, and need not be read again.
        self._strangers.update(_below(children, [0, *self._strangers]))
        return {pid: resident.get(pid) for pid in own}

    def fair_share(self, pid: int, resident: int) -> int:
        """A process's memory with shared pages divided among their users. Slower to read."""
        try:
            rollup = read_file(f"/proc/{pid}/smaps_rollup")
            return int(rollup.partition(b"\nPss:")[2].split()[0]) * 1024
        except PermissionError:
            return resident
        except (OSError, IndexError):
            return 0

    def refusals(self, limit: str) -> int:
        """How often the kernel itself has enforced a limit of the box."""
        return 0

    def kill(self, mark: int | None = None) -> None:
        """Kill the descendants that bear a mark, or all of them, and wait until they are dead."""
        self._strangers.clear()  # Their numbers may have been given out again since.
        deadline = time.monotonic() + 5
        while time.monotonic() < deadline:
            found = self._scan()
            doomed = [pid for pid in found if mark in (None, self.mark_of(pid))]
            # A group dies at one stroke, however fast its members fork and exit.
            for group in {_group_of(pid) for pid in doomed} - {0, 1, posix.getpgrp()}:
                kill(-group)
            if all(found[pid] is None for pid in doomed):
                return
            for pid in doomed:
                kill(pid)
            time.sleep(0.001)


class ContainerProcessTable(ProcessTable):
    """The processes of a control group, whose limits the kernel holds."""

    def refusals(self, limit: str) -> int:
        key, *files = _COUNTERS[limit]
        for file in files:
            try:
                words = read_file(f"/sys/fs/cgroup/{file}").decode().split()
                return int(words[words.index(key) + 1])
            except (OSError, ValueError):
                continue
        return 0


class PortableProcessTable(ProcessTable):
    """The same through psutil, where there is no subreaper. The mark is a variable."""

    def __init__(self, psutil_folder: str, box: int) -> None:
        super().__init__()
        sys.path.append(psutil_folder)
        import psutil

        self._psutil = psutil
        self._box = box

    def mark(self, mark: int, env: dict[bytes, bytes]) -> None:
        env[_MARK_VARIABLE] = b"%d" % mark

    def mark_of(self, pid: int) -> int:
        try:
            return int(self._psutil.Process(pid).environ()[_MARK_VARIABLE.decode()])
        except (self._psutil.Error, OSError, KeyError, ValueError):
            return 0

    def _scan(self) -> dict[int, int | None]:
        children: dict[int, list[int]] = {}
        resident: dict[int, int] = {}
        self._psutil.process_iter.cache_clear()
        for process in self._psutil.process_iter(["ppid", "status", "memory_info"]):
            children.setdefault(process.info["ppid"], []).append(process.pid)
            if process.info["memory_info"] and process.info["status"] != "zombie":
                resident[process.pid] = process.info["memory_info"].rss
        orphans = [pid for pid in resident if self.mark_of(pid) >> 24 == self._box >> 24]
        own = {*orphans, *_below(children, [posix.getpid(), *orphans])}
        return {pid: resident.get(pid) for pid in own}

    def fair_share(self, pid: int, resident: int) -> int:
        return resident


def _below(children: dict[int, list[int]], roots: list[int]) -> list[int]:
    """Take the descendants of `roots` out of the map from parent to children."""
    found = [child for root in roots for child in children.pop(root, ())]
    for pid in found:
        found += children.pop(pid, ())
    return found


def _group_of(pid: int) -> int:
    try:
        return posix.getpgid(pid)
    except OSError:
        return 0


def kill(target: int) -> None:
    """Kill a process, or with a negative number a group, that may be gone already."""
    try:
        posix.kill(target, SIGKILL)
    except OSError:
        return


def end_namespace() -> None:
    """For PID 1. Its exit would kill the others too, but their CPU time would count for nobody."""
    kill(-1)
    try:
        while True:
            posix.wait()
    except ChildProcessError:
        return


def reap() -> tuple[dict[int, int], bool]:
    """The exit codes of children that have ended, as a shell gives them, and if any are left."""
    ended: dict[int, int] = {}
    while True:
        try:
            pid, status = posix.waitpid(-1, posix.WNOHANG)
        except ChildProcessError:
            return ended, False
        if pid == 0:
            return ended, True
        code = posix.waitstatus_to_exitcode(status)
        ended[pid] = code if code >= 0 else 128 - code


def watch_children() -> int:
    """A descriptor that becomes readable when a child ends."""
    import _signal  # type: ignore[import-not-found]

    readable, writable = posix.pipe()
    posix.set_blocking(writable, False)
    _signal.signal(_signal.SIGINT, _signal.SIG_IGN)
    _signal.signal(_signal.SIGCHLD, lambda *_: None)
    _signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    return readable
