"""The server's side of one HTTP request. Each connection carries one."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

import attrs
import h11
import trio

_MAX_BODY = 32 * 2**20
_CLIENT_SECONDS = 120


class ClientGone(Exception):
    """The client left, fell silent, or does not speak HTTP."""


@attrs.frozen
class Head:
    method: str
    target: str
    headers: dict[str, str] = attrs.field(repr=False)


class Inbound:
    def __init__(self, stream: trio.abc.Stream) -> None:
        self._stream = stream
        self._http = h11.Connection(h11.SERVER)

    async def read_head(self) -> Head:
        request = await self._next_event()
        if not isinstance(request, h11.Request):
            raise ClientGone
        headers = {k.decode(): v.decode() for k, v in request.headers if v.isascii()}
        return Head(request.method.decode(), request.target.decode(), headers)

    async def read_body(self) -> bytearray | None:
        """None if it is too large."""
        if self._http.they_are_waiting_for_100_continue:
            await self._send(h11.InformationalResponse(status_code=100, headers=[]))
        body = bytearray()
        while isinstance(event := await self._next_event(), h11.Data):
            body += event.data
            if len(body) > _MAX_BODY:
                return None
        return body

    async def wait_until_gone(self) -> None:
        with suppress(trio.BrokenResourceError):
            while await self._stream.receive_some():
                pass

    async def begin(
        self, status: int, content_type: str, headers: Iterable[tuple[str, str]] = ()
    ) -> None:
        """The body is chunked, so a client can tell one that was never ended from a whole one."""
        fields = [("content-type", content_type), ("connection", "close"), *headers]
        await self._send(h11.Response(status_code=status, headers=fields))

    async def write(self, data: bytes) -> None:
        if data:
            await self._send(h11.Data(data=data))

    async def end(self) -> None:
        await self._send(h11.EndOfMessage())

    async def _next_event(self) -> object:
        with (
            suppress(h11.ProtocolError, trio.BrokenResourceError),
            trio.move_on_after(_CLIENT_SECONDS),
        ):
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(bytes(await self._stream.receive_some()))
            return event
        raise ClientGone

    async def _send(self, event: h11.Event) -> None:
        with (
            suppress(h11.ProtocolError, trio.BrokenResourceError),
            trio.move_on_after(_CLIENT_SECONDS),
        ):
            await self._stream.send_all(self._http.send(event) or b"")
            return
        raise ClientGone
