"""One HTTP exchange with a provider. It knows nothing of budgets or retries."""

from __future__ import annotations

import functools
import hashlib
import ssl
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Literal, Protocol
from urllib.parse import urlsplit

import attrs
import httpx
import trio

from sandbox import open_helpers
from workers.errors import SessionFailed
from workers.events import Text
from workers.gateway.batches import Batches
from workers.gateway.receipts import Attempt, timestamp
from workers.gateway.resets import seconds_until_reset
from workers.models import Model
from workers.wire.base import Reader
from workers.wire.failures import Failure, Kind, classify, identifier

_CONNECT_SECONDS = 10
_CLOSING_SECONDS = 1  # for the end of a body, once the reply in it is whole
_MAX_ERROR_BODY = 64 * 1024
# A request that waited for a connection would seem idle. A model's `parallel` is the limit.
_LIMITS = httpx.Limits(max_connections=None)


class Sink(Protocol):
    """Takes a reply while it arrives."""

    committed: bool  # it has passed on something that it cannot take back, so no retry

    async def take(self, chunk: bytes, text: list[Text], *, whole: bool) -> None:
        """A piece of the body, the text in it, and whether the reply is whole with it."""

    def discard(self) -> None:
        """What it has taken so far is void."""


@attrs.frozen
class Patience:
    """Seconds to wait for the first data event, and for each one after it."""

    first: float
    later: float


@attrs.define
class Exchange:
    """One send. It is filled in as it goes, so that it can be charged however it ends."""

    url: str
    headers: Mapping[str, str] = attrs.field(repr=False)
    body: bytes
    reader: Reader
    reached: bool = False  # the provider may have begun work on it
    server_stopped: bool = False  # and has visibly stopped
    outcome: Literal["ok", "cancelled"] | Kind = "cancelled"
    status: int | None = None
    request_id: str = ""
    _at: str = attrs.field(factory=timestamp, init=False)
    _began: float = attrs.field(factory=trio.current_time, init=False)
    _first_byte: float | None = attrs.field(default=None, init=False)

    def note_response(self, response: httpx.Response) -> None:
        self.status, self._first_byte = response.status_code, self._elapsed()
        ids = (response.headers.get(name, "") for name in ("x-request-id", "request-id"))
        self.request_id = identifier(*ids)

    def record(self) -> Attempt:
        return Attempt(
            at=self._at,
            status=self.status,
            outcome=self.outcome,
            seconds=self._elapsed(),
            first_byte=self._first_byte,
            sha256=hashlib.sha256(self.body).hexdigest(),
            request_id=self.request_id,
        )

    def _elapsed(self) -> float:
        return round(trio.current_time() - self._began, 3)


class Upstream:
    """Gives each exchange a transport to itself: httpx scans a shared pool quadratically."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._environ = environ
        self._transports: list[httpx.AsyncBaseTransport] = []
        self._unused: defaultdict[str, list[httpx.AsyncBaseTransport]] = defaultdict(list)

    async def aclose(self) -> None:
        with trio.CancelScope(shield=True, relative_deadline=_CLOSING_SECONDS):
            for transport in self._transports:
                await transport.aclose()

    async def run(self, model: Model, exchange: Exchange, sink: Sink, patience: Patience) -> None:
        """Feed the response to the exchange's reader and to the sink. Raises Failure."""
        request = httpx.Request(
            "POST",
            exchange.url,
            headers=exchange.headers,
            content=exchange.body,
            extensions={"timeout": {"connect": _CONNECT_SECONDS}},
        )
        with self._borrow(model) as transport, trio.move_on_after(patience.first) as idle:
            try:
                exchange.reached = True
                response = await transport.handle_async_request(request)
            except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
                exchange.reached = False
                raise _no_connection(model, error) from None
            except httpx.HTTPError as error:
                exchange.server_stopped = True
                raise Failure("broken", f"no response came ({type(error).__name__})") from None
            try:
                exchange.note_response(response)
                if response.status_code != 200:
                    exchange.reached = response.status_code in (504, 524)  # a relay gave up
                    exchange.server_stopped = True
                    raise await _refusal(response)
                await _read_reply(response, exchange, sink, idle, patience.later)
            finally:
                with trio.CancelScope(shield=True, relative_deadline=_CLOSING_SECONDS):
                    await response.aclose()
        if idle.cancelled_caught and exchange.reader.finish is None and not exchange.reader.closed:
            waited = patience.later if exchange.reader.data_events else patience.first
            raise Failure("idle", f"no data came for {waited:g}s (`idle_timeout`)")

    @contextmanager
    def _borrow(self, model: Model) -> Iterator[httpx.AsyncBaseTransport]:
        unused = self._unused[model.name if model.api == "embedded" else model.base_url]
        if unused:
            transport = unused.pop()  # the latest, whose connection is the likeliest to be open
        else:
            transport = self._new_transport(model)
            self._transports.append(transport)
        try:
            yield transport
        finally:
            unused.append(transport)

    def _new_transport(self, model: Model) -> httpx.AsyncBaseTransport:
        if model.api == "embedded":
            from workers.embedded import transport

            return transport(model)
        trust = ssl_context(model.secure)
        proxy = None if model.local else _proxy_for(model.base_url, self._environ)
        try:
            return httpx.AsyncHTTPTransport(verify=trust, proxy=proxy, limits=_LIMITS)
        except (ValueError, ImportError, httpx.InvalidURL):
            raise SessionFailed(
                "machine", "the proxy variables must name an http:// or https:// proxy"
            ) from None


async def _read_reply(
    response: httpx.Response, exchange: Exchange, sink: Sink, idle: trio.CancelScope, later: float
) -> None:
    reader, batches = exchange.reader, Batches(response)
    try:
        async with open_helpers() as helpers:
            helpers.start_soon(batches.fill)
            while chunk := await batches.take():
                seen, deadline = reader.data_events, idle.deadline
                text = reader.feed(chunk)
                idle.deadline = float("inf")  # a slow sink is not an idle provider
                await sink.take(chunk, text, whole=reader.finish is not None)
                if reader.data_events > seen:
                    deadline = trio.current_time() + (_CLOSING_SECONDS if reader.closed else later)
                idle.deadline = deadline
        idle.deadline = float("inf")
        exchange.server_stopped = True
        text = reader.feed_end()
        await sink.take(b"", text, whole=reader.finish is not None)
    except Failure as failure:
        exchange.server_stopped |= bool(failure.status)  # it sent an error event
        raise


async def _refusal(response: httpx.Response) -> Failure:
    body = b""
    with suppress(httpx.HTTPError), trio.move_on_after(5):
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > _MAX_ERROR_BODY:
                break
    failure = classify(response.status_code, body)
    failure.retry_after = seconds_until_reset(failure, response.headers)
    return failure


def _no_connection(model: Model, error: Exception) -> Failure:
    if model.local and isinstance(error, httpx.ConnectError):
        return Failure("offline", f"no connection to {model.base_url}; is its server running?")
    return Failure("unreachable", f"no connection to {model.base_url} ({error!r})")


@functools.cache
def ssl_context(secure: bool) -> ssl.SSLContext:
    """Loading the trusted certificates is slow, so plain HTTP gets a context that trusts none."""
    try:
        return httpx.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    except OSError as error:
        raise SessionFailed(
            "machine", f"the trusted certificates did not load ({error}); check SSL_CERT_FILE"
        ) from None


def _proxy_for(url: str, environ: Mapping[str, str]) -> str | None:
    def variable(prefix: str) -> str:
        return environ.get(f"{prefix}_proxy") or environ.get(f"{prefix.upper()}_PROXY", "")

    parts = urlsplit(url)
    exempt = [name.strip().lstrip(".").lower() for name in variable("no").split(",")]
    names = (f".{parts.hostname}", f".{parts.netloc}")
    if "*" in exempt or any(host.endswith(f".{name}") for host in names for name in exempt if name):
        return None
    proxy = variable(parts.scheme) or variable("all")
    return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None
