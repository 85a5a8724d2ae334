"""Starts a box's commands and reports their ends, until the engine hangs up."""

import _socket
import errno
import posix
import select
import time

from sandbox.inside import channel, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_SAMPLE_SECONDS = 0.05
_RESETTABLE_SIGNALS = (1, 2, 3, 13, 15, 25)  # HUP, INT, QUIT, PIPE, TERM, XFSZ


class RunningCommand:
    def __init__(self, connection: _socket.socket, pid: int, mark: int, release: bool) -> None:
        self.connection = connection
        self.pid = pid
        self.mark = mark
        self.release = release
        self.running = True
        self.exceeded = "-"
        self.refusals: dict[str, int] = {}  # The box's, as the command started.


class Supervisor:
    def __init__(
        self,
        control: _socket.socket,
        table: processes.ProcessTable,
        settings: "dict[str, Any]",
        announce: "Callable[[_socket.socket], None] | None" = None,
    ) -> None:
        """`announce` is told of each listener that is opened for the engine."""
        self._control = control
        self._table = table
        self._announce = announce
        self._acknowledges: bool = settings["acknowledges"]
        self._last_mark: int = settings["mark"]
        self._most_memory: int | None = settings["memory"]
        self._most_processes: int | None = settings["processes"]
        self._commands: list[RunningCommand] = []
        self._poll = select.poll()
        self._handlers: dict[int, Callable[[], None]] = {}
        self._serving = True

    def serve(self) -> None:
        children = processes.watch_children()
        self._watch(children, lambda: self._on_child(children))
        self._watch(self._control.fileno(), self._on_request)
        self._control.send(b"R")
        limited = self._most_memory is not None or self._most_processes is not None
        next_sample = 0.0
        while self._serving:
            # One event a turn: a handler may close the descriptor of the next.
            events = self._poll.poll(_SAMPLE_SECONDS * 1000 if limited else None)
            if events:
                descriptor = events[0][0]
                self._poll.unregister(descriptor)
                self._poll.register(descriptor, select.POLLIN)  # To the back of the queue.
                self._handlers[descriptor]()
            if limited and time.monotonic() >= next_sample:
                self._enforce_limits()
                next_sample = time.monotonic() + _SAMPLE_SECONDS

    def _watch(self, descriptor: int, handler: "Callable[[], None]") -> None:
        self._handlers[descriptor] = handler
        self._poll.register(descriptor, select.POLLIN)

    def _forget(self, descriptor: int) -> None:
        del self._handlers[descriptor]
        self._poll.unregister(descriptor)

    def _on_request(self) -> None:
        try:
            data, ancillary, _, _ = self._control.recvmsg(1, channel.ANCILLARY_SIZE)
        except ConnectionError:
            data = b""
        if not data:
            self._serving = False
            return
        if self._acknowledges:
            _say(self._control.fileno(), b"!")
        first, *descriptors = channel.detach(ancillary)
        connection = _socket.socket(fileno=first)
        connection.setblocking(True)
        try:
            verb, arguments = channel.read_frame(first)
            if verb == "spawn":
                self._spawn(connection, descriptors, **arguments)
                return
            if verb == "drain":
                self._drain(descriptors)
            elif verb == "ping":
                _say(first, b"!")
            else:
                self._lend_socket(connection, **arguments)
        except (EOFError, ConnectionError):
            pass  # The engine cancelled this request half way.
        finally:
            for descriptor in descriptors:
                posix.close(descriptor)
        connection.close()

    def _spawn(
        self,
        connection: _socket.socket,
        streams: list[int],
        argv: list[bytes],
        env: dict[bytes, bytes],
        cwd: bytes,
        release: bool,
    ) -> None:
        """With `release`, what the command leaves in the background outlives its connection.

        Given only two streams, it writes its errors to the second too.
        """
        streams = [*streams[:2], streams[-1]]
        self._last_mark += 1
        self._table.mark(self._last_mark, env)
        refusals, culprit = self._refusals(), cwd
        try:
            posix.chdir(cwd)
            culprit = argv[0]
            pid = posix.posix_spawn(
                _find(argv[0], env.get(b"PATH", b"")),
                argv,
                env,
                file_actions=[(posix.POSIX_SPAWN_DUP2, fd, n) for n, fd in enumerate(streams)],
                setpgroup=0,
                setsigdef=_RESETTABLE_SIGNALS,
                setsigmask=(),
            )
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or str(error)
            _say(streams[2], b"cannot start %s: %s\n" % (culprit[:500], reason.encode()))
            code = 127 if isinstance(error, FileNotFoundError) else 126
            _say(connection.fileno(), b"%d -\n" % code)
            connection.close()
            return
        if self._most_processes is not None:
            _lower_priority(pid)
        command = RunningCommand(connection, pid, self._last_mark, release)
        command.refusals = refusals
        self._commands.append(command)
        self._watch(connection.fileno(), lambda: self._on_hang_up(command))

    def _on_child(self, wakeup: int) -> None:
        posix.read(wakeup, 4096)
        self._report_ends()

    def _report_ends(self) -> None:
        ended, _ = processes.reap()
        for command in list(self._commands):
            if command.running and command.pid in ended:
                command.running = False
                code = ended[command.pid]
                if code and (limit := self._enforced_during(command)):
                    command.exceeded, code = limit, 128 + processes.SIGKILL
                    self._kill(command)
                status = f"{code} {command.exceeded}\n"
                _say(command.connection.fileno(), status.encode())
                if command.release:
                    self._dismiss(command)

    def _refusals(self) -> dict[str, int]:
        limits = {"memory": self._most_memory, "processes": self._most_processes}
        return {name: self._table.refusals(name) for name in limits if limits[name] is not None}

    def _enforced_during(self, command: RunningCommand) -> str | None:
        """The limit at which the kernel killed or refused a process while the command ran."""
        counts = self._refusals()
        return next((name for name in counts if counts[name] > command.refusals[name]), None)

    def _on_hang_up(self, command: RunningCommand) -> None:
        self._kill(command)
        deadline = time.monotonic() + 5
        self._report_ends()
        while command.running and time.monotonic() < deadline:
            time.sleep(0.001)
            self._report_ends()
        if command in self._commands:
            self._dismiss(command)

    def _kill(self, command: RunningCommand) -> None:
        if command.running:
            processes.kill(-command.pid)
            processes.kill(command.pid)
        self._table.kill(command.mark)

    def _dismiss(self, command: RunningCommand) -> None:
        self._commands.remove(command)
        self._forget(command.connection.fileno())
        command.connection.close()

    def _drain(self, pipes: list[int]) -> None:
        """Discard what a background process still prints, so that it neither blocks nor dies."""
        for pipe in pipes:
            self._discard_from(posix.dup(pipe))

    def _discard_from(self, pipe: int) -> None:
        def discard() -> None:
            try:
                if posix.read(pipe, 65536):
                    return
            except BlockingIOError:
                return
            self._forget(pipe)
            posix.close(pipe)

        self._watch(pipe, discard)

    def _lend_socket(
        self, connection: _socket.socket, port: int | None, connect: bool = False
    ) -> None:
        """Pass out a TCP socket of the box's network. It listens on `port`, or connects to it."""
        lent = _socket.socket()
        try:
            if connect:
                lent.settimeout(1)
                lent.connect(("127.0.0.1", port))
            elif port is not None:
                lent.bind(("127.0.0.1", port))
                lent.listen(128)
                if self._announce:
                    self._announce(lent)
            connection.sendmsg([b"%d" % lent.getsockname()[1]], channel.attach([lent.fileno()]))
            if self._acknowledges:
                connection.recv(1)
        except OSError as error:
            _say(connection.fileno(), str(error.strerror).encode())
        finally:
            lent.close()

    def _enforce_limits(self) -> None:
        resident = self._table.descendants()
        if self._most_processes is not None and len(resident) > self._most_processes:
            self._stop_greediest("processes", dict.fromkeys(resident, 1))
        elif self._most_memory is not None and sum(resident.values()) > self._most_memory:
            shares = {pid: self._table.fair_share(pid, size) for pid, size in resident.items()}
            if sum(shares.values()) > self._most_memory:
                self._stop_greediest("memory", shares)

    def _stop_greediest(self, limit: str, use: dict[int, int]) -> None:
        """Kill the tree of the command that uses most, and spare the box's other commands."""
        trees: dict[int, list[int]] = {}
        for pid in use:
            trees.setdefault(self._table.mark_of(pid), []).append(pid)
        mark = max(trees, key=lambda mark: sum(use[pid] for pid in trees[mark]))
        for command in self._commands:
            if command.mark == mark:
                command.exceeded = limit
                self._kill(command)
        self._table.kill(mark)


def _find(program: bytes, path: bytes) -> bytes:
    if b"/" in program:
        return program
    for folder in path.split(b":"):
        candidate = (folder or b".") + b"/" + program
        if posix.access(candidate, posix.X_OK) and not posix.access(candidate + b"/", posix.F_OK):
            return candidate
    raise FileNotFoundError(errno.ENOENT, "no such program on PATH")


def _lower_priority(group: int) -> None:
    """So that the supervisor gets its turn to count even among hundreds of busy processes."""
    try:
        posix.setpriority(posix.PRIO_PGRP, group, 10)
    except OSError:
        return


def _say(descriptor: int, message: bytes) -> None:
    try:
        posix.write(descriptor, message)
    except OSError:
        return  # Nobody listens any more.
