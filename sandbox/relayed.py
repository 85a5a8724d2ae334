"""The engine's end of a supervisor that it reaches through a relay."""

import contextlib
import errno
import socket
from typing import Any

import trio

from sandbox import streams
from sandbox.client import SupervisorClient, lost
from sandbox.inside import channel


class RelayedClient(SupervisorClient):
    """Each descriptor that it is given is a Unix socket, which stands in for the real one."""

    async def listen(self, port: int) -> trio.SocketListener:
        sock, bound = await self._borrow_socket({"port": port})
        return trio.SocketListener(_RelayedListener(sock, bound))

    async def connect(self, port: int) -> trio.socket.SocketType:
        sock, _ = await self._borrow_socket({"port": port, "connect": True})
        return sock

    async def collect_rest(self, outputs: list[streams.Output]) -> None:
        """The relay ends each pipe after what the command wrote, which may still be on its way."""
        for pipe, sink in outputs:
            await streams.collect(pipe, sink)
        # They also end if the relay dies, and then some of the output may be missing.
        with await self.request("ping", {}) as connection:
            try:
                is_alive = bool(await connection.recv(1))
            except ConnectionError:
                is_alive = False
        if not is_alive:
            raise lost()


class _RelayedListener(trio.socket.SocketType):
    """As much of a listening socket as a `trio.SocketListener` and its users ask for.

    So no port is opened on the host, where any other user could connect to it.
    """

    def __init__(self, connections: trio.socket.SocketType, port: int) -> None:
        self._connections = connections
        self._address = ("127.0.0.1", port)

    @property
    def type(self) -> socket.SocketKind:
        return socket.SOCK_STREAM

    def getsockopt(self, *arguments: Any) -> Any:
        raise OSError(errno.ENOPROTOOPT, "a relayed listener has no options")

    def getsockname(self) -> tuple[str, int]:
        return self._address

    async def accept(self) -> tuple[trio.socket.SocketType, tuple[str, int]]:
        data, ancillary, _, _ = await self._connections.recvmsg(1, channel.ANCILLARY_SIZE)
        with trio.CancelScope(shield=True), contextlib.suppress(OSError, trio.ClosedResourceError):
            await self._connections.send(data)  # The acknowledgement.
        for descriptor in channel.detach(ancillary):
            return trio.socket.socket(fileno=descriptor), self._address
        if data:
            raise OSError(errno.EMFILE, "no descriptor is left for a connection")
        raise OSError(errno.ENOTCONN, "the box has ended")

    def close(self) -> None:
        self._connections.close()
