"""Carries a supervisor's control socket, and each descriptor sent over it, through one byte stream.

A container may run in a virtual machine, where no descriptor can follow. So a relay runs at each
end of its standard input and output. For a descriptor that one of them is handed, the other makes
a pipe or a socket pair in its place. The two are then joined as a *link*.

A link sends at most `_WINDOW` bytes that have not been written out at the other end. So a reader
that stalls holds up its own writer, and no other link.
"""

import _socket
import fcntl
import posix
import select
import stat
import struct
import sys
import termios
import time
from collections import deque

from sandbox.inside import channel

_HEADER = struct.Struct("!BQI")  # The type of a frame, its link, and the size of its payload.
# OPEN's descriptor travels with the next DATA. END follows the last DATA. CREDIT counts bytes that
# were written out, and STOP says that no more can be.
_OPEN, _DATA, _END, _CREDIT, _STOP = range(5)
_SOCKET, _READ_END, _WRITE_END = b"s", b"r", b"w"
_CHUNK, _WINDOW = 64 * 1024, 256 * 1024
_CONTROL = 0
# A command that starts at that moment must not inherit a descriptor.
_RECEIVING = getattr(_socket, "MSG_CMSG_CLOEXEC", 0)


class Link:
    """A pipe's end, as one side of a link. It is closed once it neither reads nor writes."""

    def __init__(self, descriptor: int, *, reads: bool, writes: bool) -> None:
        posix.set_blocking(descriptor, False)
        self.descriptor = descriptor
        self.reads = reads
        self.writes = writes
        self.credit = _WINDOW
        # Data with its descriptors. Empty data marks the end.
        self.unwritten: deque[tuple[bytes, list[int]]] = deque()
        self.outputs: list[int] = []  # The links that came with this one, and end with it.
        self.is_discarded = False

    def read(self) -> tuple[bytes, list[int]]:
        return posix.read(self.descriptor, _CHUNK), []

    def write(self, data: bytes, descriptors: list[int]) -> int:
        return posix.write(self.descriptor, data)

    def end(self) -> None:
        """Tell the reader that there is no more. Closing does that for a pipe."""

    def close(self) -> None:
        posix.close(self.descriptor)


class SocketLink(Link):
    def __init__(self, sock: _socket.socket) -> None:
        super().__init__(sock.fileno(), reads=True, writes=True)
        self.socket = sock
        self._unacknowledged: deque[list[int]] = deque()

    def read(self) -> tuple[bytes, list[int]]:
        data, ancillary, _, _ = self.socket.recvmsg(_CHUNK, channel.ANCILLARY_SIZE, _RECEIVING)
        self._release(len(data) or len(self._unacknowledged))
        return data, channel.detach(ancillary)

    def write(self, data: bytes, descriptors: list[int]) -> int:
        """Once it has written anything, it owns the descriptors."""
        written = self.socket.sendmsg([data], channel.attach(descriptors))
        if descriptors:
            self._unacknowledged.append(descriptors)
        return written

    def end(self) -> None:
        self.socket.shutdown(_socket.SHUT_WR)

    def close(self) -> None:
        self._release(len(self._unacknowledged))
        self.socket.close()

    def _release(self, messages: int) -> None:
        for _ in range(min(messages, len(self._unacknowledged))):
            _close_all(self._unacknowledged.popleft())


class ListenerLink(SocketLink):
    """Reads as one byte for each connection, with that connection's descriptor."""

    def read(self) -> tuple[bytes, list[int]]:
        if not self.writes:  # The other end has closed it.
            return b"", []
        try:
            descriptor, _ = self.socket._accept()  # type: ignore[attr-defined]
        except OSError:
            time.sleep(0.001)  # It may be out of descriptors, for now.
            raise BlockingIOError from None
        return b"!", [descriptor]

    def write(self, data: bytes, descriptors: list[int]) -> int:
        return len(data)  # Acknowledgements, which were meant for the other relay.

    def end(self) -> None:
        self.socket.shutdown(_socket.SHUT_RDWR)  # It becomes readable, and is then closed.


class Relay:
    def __init__(
        self,
        control: _socket.socket,
        source: int,
        sink: int,
        *,
        is_inside: bool,
        first: bytes = b"",
    ) -> None:
        """`source` and `sink` lead to the other relay. `first` is sent before any frame."""
        for descriptor in (source, sink):
            posix.set_blocking(descriptor, False)
        self._source = source
        self._sink = sink
        self._links: dict[int, Link] = {_CONTROL: SocketLink(control)}
        self._last_number = int(is_inside)  # One end's are odd, and the other's even.
        self._incoming = bytearray()
        self._outgoing = bytearray(first)
        self._opened: dict[int, int] = {}  # By link, the descriptors that await their DATA.

    def run(self) -> None:
        """Relay until the control socket or the stream ends. Then close every link."""
        try:
            while self._turn():
                pass
        except BrokenPipeError:
            pass
        finally:
            for link in self._links.values():
                link.close()

    def _turn(self) -> bool:
        ready = self._wait()
        for number, link in list(self._links.items()):
            if link.descriptor in ready and link.reads and link.credit > 0:
                self._read(number, link)
        if self._source in ready and not self._receive():
            return False
        for number, link in list(self._links.items()):
            self._write(number, link)
            if not (link.reads or link.writes):
                self._links.pop(number).close()
        self._flush()
        return _CONTROL in self._links and self._links[_CONTROL].reads

    def _wait(self) -> set[int]:
        poll = select.poll()
        poll.register(self._source, select.POLLIN)
        if self._outgoing:
            poll.register(self._sink, select.POLLOUT)
        for link in self._links.values():
            events = select.POLLIN if link.reads and link.credit > 0 else 0
            events |= select.POLLOUT if link.unwritten else 0
            if events:
                poll.register(link.descriptor, events)
        return {descriptor for descriptor, _ in poll.poll()}

    def _read(self, number: int, link: Link) -> None:
        try:
            data, descriptors = link.read()
        except BlockingIOError:
            return
        except OSError:
            data, descriptors = b"", []
        link.reads = bool(data)
        if link.is_discarded:
            return
        if not data:
            for output in link.outputs:
                self._cut(output)
            self._send(_END, number)
            return
        for descriptor in descriptors:
            self._announce(descriptor)
        link.credit -= len(data)
        self._send(_DATA, number, data)

    def _cut(self, number: int) -> None:
        """End the output of a command that is over with what its pipe holds now.

        A background process may go on writing there. It must neither block nor die of that.
        """
        link = self._links.get(number)
        if link is None or not link.reads:
            return
        count = fcntl.ioctl(link.descriptor, termios.FIONREAD, bytes(4))
        if waiting := int.from_bytes(count, sys.byteorder):
            self._send(_DATA, number, posix.read(link.descriptor, waiting))
        self._send(_END, number)
        link.is_discarded, link.credit = True, _WINDOW

    def _announce(self, descriptor: int) -> None:
        """Make a link of a descriptor that this end was handed."""
        self._last_number += 2
        link: Link
        if stat.S_ISSOCK(posix.fstat(descriptor).st_mode):
            sock = _socket.socket(fileno=descriptor)
            is_tcp = sock.family == _socket.AF_INET
            listens = is_tcp and sock.getsockopt(_socket.SOL_SOCKET, _socket.SO_ACCEPTCONN)
            if is_tcp:
                sock.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
            form, link = _SOCKET, (ListenerLink if listens else SocketLink)(sock)
        else:
            writes = bool(fcntl.fcntl(descriptor, fcntl.F_GETFL) & posix.O_WRONLY)
            form = _WRITE_END if writes else _READ_END
            link = Link(descriptor, reads=not writes, writes=writes)
        self._links[self._last_number] = link
        self._send(_OPEN, self._last_number, form)

    def _receive(self) -> bool:
        """Act on the frames that have come. Return False once the stream has ended."""
        chunk = posix.read(self._source, _WINDOW)
        self._incoming += chunk
        while len(self._incoming) >= _HEADER.size:
            kind, number, size = _HEADER.unpack_from(self._incoming)
            end = _HEADER.size + size
            if kind > _STOP:
                raise OSError(
                    f"it printed {bytes(self._incoming[:200])!r} into the engine's stream"
                )
            if len(self._incoming) < end:
                break
            self._on_frame(kind, number, bytes(self._incoming[_HEADER.size : end]))
            del self._incoming[:end]
        return bool(chunk)

    def _on_frame(self, kind: int, number: int, payload: bytes) -> None:
        link = self._links.get(number)
        if kind == _OPEN:
            self._links[number], self._opened[number] = _stand_in(payload)
        elif kind in (_DATA, _END):
            opened, self._opened = self._opened, {}
            if link is None or not link.writes:
                _close_all(list(opened.values()))
                return
            if opened and number == _CONTROL:
                connection, *pipes = opened
                self._links[connection].outputs = pipes
            link.unwritten.append((payload, list(opened.values())))
        elif link and kind == _CREDIT:
            link.credit += int(payload)
        elif link and not link.is_discarded:
            link.reads = False

    def _write(self, number: int, link: Link) -> None:
        try:
            while link.unwritten:
                data, descriptors = link.unwritten[0]
                if not data:
                    link.writes = False
                    link.unwritten.clear()
                    link.end()
                    return
                written = link.write(data, descriptors)
                link.unwritten.popleft()
                if written < len(data):
                    link.unwritten.appendleft((data[written:], []))
                self._send(_CREDIT, number, b"%d" % written)
        except BlockingIOError:
            return
        except OSError:
            while link.unwritten:
                _close_all(link.unwritten.pop()[1])
            link.writes = False
            self._send(_STOP, number)

    def _send(self, kind: int, number: int, payload: bytes = b"") -> None:
        self._outgoing += _HEADER.pack(kind, number, len(payload)) + payload

    def _flush(self) -> None:
        try:
            while self._outgoing:
                del self._outgoing[: posix.write(self._sink, self._outgoing)]
        except BlockingIOError:
            return


def _stand_in(form: bytes) -> tuple[Link, int]:
    """A link, and the descriptor to hand on in place of one that the other end was handed."""
    if form == _SOCKET:
        ours, theirs = _socket.socketpair()
        return SocketLink(ours), theirs.detach()
    readable, writable = posix.pipe()
    if form == _READ_END:
        return Link(writable, reads=False, writes=True), readable
    return Link(readable, reads=True, writes=False), writable


def _close_all(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        posix.close(descriptor)
