"""The server's side of one HTTP connection."""

from collections.abc import Iterable
from contextlib import suppress

import attrs
import h11
import trio

MAX_BODY = 32 * 2**20
_CLIENT_SECONDS = 120
_LINGER_SECONDS = 2


class ClientGone(Exception):
    """The client left, fell silent, or does not speak HTTP."""


@attrs.frozen
class Head:
    method: str
    target: str = attrs.field(repr=False)
    headers: dict[str, str] = attrs.field(repr=False)


class Inbound:
    def __init__(self, stream: trio.abc.Stream, *, keep_alive: bool) -> None:
        self._stream = stream
        self._http = h11.Connection(h11.SERVER)
        self._closing = [] if keep_alive else [("connection", "close")]
        self._unsent: list[h11.Event] = []

    async def read_head(self) -> Head:
        request = await self._next_event()
        if not isinstance(request, h11.Request):
            raise ClientGone
        headers = {k.decode(): v.decode() for k, v in request.headers if v.isascii()}
        return Head(request.method.decode(), request.target.decode(), headers)

    async def read_body(self) -> bytes:
        """Reading stops once it is longer than MAX_BODY."""
        if self._http.they_are_waiting_for_100_continue:
            self._unsent.append(h11.InformationalResponse(status_code=100, headers=[]))
            await self.write(b"")
        body = bytearray()
        while len(body) <= MAX_BODY and isinstance(event := await self._next_event(), h11.Data):
            body += event.data
        return bytes(body)

    async def discard_body(self) -> None:
        """Drop what is still coming, for a moment: closing on it could destroy the answer."""
        with trio.move_on_after(_LINGER_SECONDS):
            while self._http.their_state is h11.SEND_BODY:
                await self._next_event()

    async def wait_until_gone(self) -> None:
        """Also ends for a client that sends far ahead of its answers."""
        with suppress(trio.BrokenResourceError):
            while data := await self._stream.receive_some():
                self._http.receive_data(bytes(data))
                if len(self._http.trailing_data[0]) > 2**20:
                    return

    def begin(self, status: int, content_type: str, more: Iterable[tuple[str, str]] = ()) -> None:
        """The body is chunked, so a client can tell one that was never ended from a whole one."""
        headers = [("content-type", content_type), *self._closing, *more]
        self._unsent.append(h11.Response(status_code=status, headers=headers))

    async def write(self, data: bytes, *, last: bool = False) -> None:
        events, self._unsent = self._unsent, []
        if data:
            events.append(h11.Data(data=data))
        if last:
            events.append(h11.EndOfMessage())
        with (
            suppress(h11.ProtocolError, trio.BrokenResourceError),
            trio.move_on_after(_CLIENT_SECONDS),
        ):
            await self._stream.send_all(b"".join(self._http.send(e) or b"" for e in events))
            return
        raise ClientGone

    async def answer(self, status: int, body: bytes, more: Iterable[tuple[str, str]] = ()) -> None:
        """Whatever could be tried again, the gateway has tried."""
        self.begin(status, "application/json", [("x-should-retry", "false"), *more])
        await self.write(body, last=True)

    def go_on(self) -> bool:
        """Make ready for another request, if this one ended in good order."""
        if self._http.our_state is not h11.DONE or self._http.their_state is not h11.DONE:
            return False
        self._http.start_next_cycle()
        return True

    async def _next_event(self) -> object:
        with (
            suppress(h11.ProtocolError, trio.BrokenResourceError),
            trio.move_on_after(_CLIENT_SECONDS),
        ):
            while (event := self._http.next_event()) is h11.NEED_DATA:
                self._http.receive_data(bytes(await self._stream.receive_some()))
            return event
        raise ClientGone
