"""A box's ways out: forwarded ports, and an HTTP proxy for the hosts that it may reach."""

import base64
import contextlib
import http
import socket
import ssl
from collections.abc import Awaitable, Callable, Mapping
from urllib.parse import SplitResult, unquote, urlsplit

import h11
import trio

from sandbox.environment import proxy_variables
from sandbox.hosts import HostRules, is_loopback, join_host, split_host
from sandbox.nursery import open_helpers
from sandbox.policy import SandboxError
from sandbox.upstream import upstream_proxy

_CONNECT_SECONDS = 30
_MOST_CONNECTIONS = 128
_MOST_REFUSALS_TOLD = 100
_HOP_HEADERS = (b"connection", b"proxy-connection", b"proxy-authorization", b"keep-alive", b"host")
_BROKEN = (OSError, trio.BrokenResourceError, trio.ClosedResourceError, h11.ProtocolError)
_LOOPBACK = ["127.0.0.1", "::1"]

Stream = trio.abc.Stream
ConnectInside = Callable[[int], Awaitable[trio.socket.SocketType]]


class _Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


async def forward(listener: trio.SocketListener, port: int) -> None:
    """Join each connection to the same port of the host's loopback."""

    async def join(client: Stream) -> None:
        async with await _dial(_LOOPBACK, port) as server:
            await _splice(client, server)

    await _serve(listener, join)


class Proxy:
    def __init__(
        self,
        rules: HostRules,
        environ: Mapping[str, str],
        on_refused: Callable[[str], None] | None,
        connect_inside: ConnectInside | None,
    ) -> None:
        """`connect_inside` connects to a port of the box's loopback, if that is not the host's."""
        self._rules = rules
        self._environ = environ
        self._on_refused = on_refused
        self._connect_inside = connect_inside
        self._refused: set[str] = set()

    def variables(self, port: int) -> dict[str, str]:
        """What makes clients use this proxy, for all but the box's own loopback."""
        return proxy_variables(port, self._rules.direct_names)

    async def serve(self, listener: trio.SocketListener) -> None:
        await _serve(listener, self._handle)

    async def _handle(self, client: Stream) -> None:
        reader = h11.Connection(h11.SERVER)
        try:
            request = await _next_event(reader, client)
            if not isinstance(request, h11.Request):
                return
            host, port, path = _destination(request)
            scheme = "https" if request.method == b"CONNECT" else "http"
            server, upstream = await self._connect(scheme, host, port)
            async with server:
                if scheme == "http":
                    target = f"http://{join_host(host, port)}{path}" if upstream else path
                    own = [("host", join_host(host, None if port == 80 else port))]
                    own += [("connection", "close"), *_credentials(upstream)]
                    await _pass_request(request, reader, client, server, target, own)
                    return
                early = await _tunnel(server, upstream, host, port) if upstream else b""
                await client.send_all(b"HTTP/1.1 200 Connection established\r\n\r\n" + early)
                await server.send_all(reader.trailing_data[0])
                await _splice(client, server)
        except _Refusal as refusal:
            body = f"sandbox: {refusal}\n".encode()
            head = (
                f"HTTP/1.1 {refusal.status} {http.HTTPStatus(refusal.status).phrase}\r\n"
                f"Content-Type: text/plain\r\nContent-Length: {len(body)}\r\nConnection: close"
            )
            await client.send_all(head.encode() + b"\r\n\r\n" + body)

    async def _connect(
        self, scheme: str, host: str, port: int
    ) -> tuple[Stream, SplitResult | None]:
        """A stream to the host, or else to the user's own proxy, which is returned with it."""
        if not self._rules.admits(host, port):  # Before resolving: a look-up can carry data out.
            raise self._refuse(host, port, "is not an allowed host")
        try:
            upstream = upstream_proxy(self._environ, scheme, host, port)
        except SandboxError as error:
            raise _Refusal(502, str(error)) from None
        try:
            with trio.fail_after(_CONNECT_SECONDS):
                found = await _resolve(host, port)
                vetted = self._rules.vet(host, port, found)
                # A proxy picks among the addresses itself, and may know names that we do not.
                if (found and not vetted) or (upstream and vetted != found):
                    raise self._refuse(host, port, "has a private address, and is not listed")
                if upstream:
                    return await _dial_proxy(upstream), upstream
                return await self._dial_own(host, port) or await _dial(vetted, port), None
        except (OSError, trio.TooSlowError, trio.BrokenResourceError) as error:
            via = " through your proxy" if upstream else ""
            reason = str(error) or "no answer"
            raise _Refusal(502, f"cannot reach {join_host(host, port)}{via}: {reason}") from None

    async def _dial_own(self, host: str, port: int) -> Stream | None:
        """Loopback means the box's own first, as it would without a proxy."""
        if self._connect_inside is None or not is_loopback(host):
            return None
        with contextlib.suppress(OSError, SandboxError):
            return trio.SocketStream(await self._connect_inside(port))
        return None

    def _refuse(self, host: str, port: int, reason: str) -> _Refusal:
        entry = join_host(host, None if port in (80, 443) else port)
        if entry not in self._refused and len(self._refused) < _MOST_REFUSALS_TOLD:
            self._refused.add(entry)
            if self._on_refused:
                self._on_refused(entry)
        return _Refusal(403, f"{entry} {reason}")


def _destination(request: h11.Request) -> tuple[str, int, str]:
    target = request.target.decode("latin-1")
    try:
        if request.method == b"CONNECT":
            authority, path, default_port = target, "", 443
        else:
            url = urlsplit(target)
            if url.scheme != "http":
                raise ValueError(target)
            authority, default_port = url.netloc, 80
            path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        host, port = split_host(authority)
        if "*" in host or len(host) > 253:
            raise ValueError(host)
    except ValueError:
        raise _Refusal(400, "this proxy takes CONNECT HOST:PORT, or an http:// URL") from None
    return host, port or default_port, path


async def _resolve(host: str, port: int) -> list[str]:
    try:
        found = await trio.socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (socket.gaierror, UnicodeError):
        return []
    return list(dict.fromkeys(str(address[0]) for *_, address in found))


async def _dial(addresses: list[str], port: int) -> Stream:
    failure = OSError("the name does not resolve")
    for address in addresses:
        with trio.move_on_after(_CONNECT_SECONDS / min(len(addresses), 6)):
            try:
                return await trio.open_tcp_stream(address, port)
            except OSError as error:
                failure = error
                continue
        failure = OSError("no answer")
    raise failure


async def _dial_proxy(proxy: SplitResult) -> Stream:
    host = proxy.hostname or ""
    if proxy.scheme == "http":
        return await trio.open_tcp_stream(host, proxy.port or 80)
    return await trio.open_ssl_over_tcp_stream(
        host, proxy.port or 443, https_compatible=True, ssl_context=ssl.create_default_context()
    )


def _credentials(proxy: SplitResult | None) -> list[tuple[str, str]]:
    if proxy is None or proxy.username is None:
        return []
    pair = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
    return [("proxy-authorization", f"Basic {base64.b64encode(pair.encode()).decode()}")]


async def _tunnel(server: Stream, proxy: SplitResult, host: str, port: int) -> bytes:
    """Ask the user's proxy for a tunnel. Returns what has come through it already."""
    target = join_host(host, port)
    talk = h11.Connection(h11.CLIENT)
    headers = [("host", target), *_credentials(proxy)]
    await server.send_all(talk.send(h11.Request(method="CONNECT", target=target, headers=headers)))
    talk.send(h11.EndOfMessage())
    reply = await _next_event(talk, server)
    if not isinstance(reply, h11.Response) or reply.status_code // 100 != 2:
        status = getattr(reply, "status_code", "no answer")
        raise _Refusal(502, f"your proxy refused a tunnel to {target} ({status})")
    return talk.trailing_data[0]


async def _pass_request(
    request: h11.Request,
    reader: h11.Connection,
    client: Stream,
    server: Stream,
    target: str,
    own_headers: list[tuple[str, str]],
) -> None:
    """Pass on this one request. Another on the same connection could name any host."""
    headers = [(name.encode(), value.encode()) for name, value in own_headers]
    headers += [pair for pair in request.headers.raw_items() if pair[0].lower() not in _HOP_HEADERS]
    writer = h11.Connection(h11.CLIENT)
    head = h11.Request(method=request.method, target=target, headers=headers)

    async def send_request() -> None:
        with contextlib.suppress(*_BROKEN):
            await server.send_all(writer.send(head))
            while isinstance(event := await _next_event(reader, client), h11.Data):
                await server.send_all(writer.send(event))
            await server.send_all(writer.send(h11.EndOfMessage()))

    async with open_helpers() as helpers:
        helpers.start_soon(send_request)
        await _pass_response(server, client)


async def _pass_response(server: Stream, client: Stream) -> None:
    """Copy a response, telling the client not to use the connection again."""
    data = b""
    while b"\r\n\r\n" not in data and len(data) < 65536 and (chunk := await server.receive_some()):
        data += chunk
    head, blank, rest = data.partition(b"\r\n\r\n")
    lines = [line for line in head.split(b"\r\n") if not line.lower().startswith(b"connection:")]
    await client.send_all(b"\r\n".join([*lines, b"Connection: close"]) + blank + rest)
    async for chunk in server:
        await client.send_all(chunk)


async def _next_event(connection: h11.Connection, stream: Stream) -> object:
    while (event := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(bytes(await stream.receive_some()))
    return event


async def _splice(one: Stream, other: Stream) -> None:
    async def copy(source: Stream, sink: Stream) -> None:
        with contextlib.suppress(*_BROKEN):
            async for chunk in source:
                await sink.send_all(chunk)
            if isinstance(sink, trio.abc.HalfCloseableStream):
                await sink.send_eof()
                return
        both.cancel_scope.cancel()

    async with trio.open_nursery() as both:
        both.start_soon(copy, one, other)
        both.start_soon(copy, other, one)


async def _serve(
    listener: trio.SocketListener, handle: Callable[[Stream], Awaitable[None]]
) -> None:
    """Serve a bounded number at once, so that a box cannot use up the engine's descriptors."""
    slots = trio.Semaphore(_MOST_CONNECTIONS)

    async def serve_one(client: Stream) -> None:
        with contextlib.suppress(*_BROKEN):
            async with client:
                await handle(client)
        slots.release()

    async with trio.open_nursery() as connections:
        while True:
            await slots.acquire()
            try:
                connections.start_soon(serve_one, await listener.accept())
            except trio.ClosedResourceError:
                return
            except OSError:  # Out of descriptors, for now.
                slots.release()
                await trio.sleep(0.1)
