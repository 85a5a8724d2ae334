"""One HTTP exchange with a provider. It knows nothing of budgets or retries."""

import functools
import hashlib
import os
import ssl
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from typing import Literal, Protocol
from urllib.parse import SplitResult, urlsplit

import attrs
import httpx
import trio

from sandbox import SandboxError, is_loopback, open_helpers, upstream_proxy
from workers.errors import SessionFailed
from workers.events import Text
from workers.gateway.client.chunks import ReadAhead, chunks_of
from workers.gateway.client.idle import IdleTimer, Timeouts
from workers.gateway.client.resets import seconds_until_reset
from workers.gateway.shared.receipts import Attempt, timestamp
from workers.models import Model
from workers.wire.base import Reader
from workers.wire.failures import Kind, SendFailure, classify, identifier
from workers.wire.registry import key_headers

_CONNECT_SECONDS = 10
_CLOSING_SECONDS = 1  # for the end of a body, once the reply in it is whole
_SHORT_BODY_SECONDS = 5
_GET_SECONDS = 15
_MAX_ERROR_BODY = 64 * 1024
_MAX_PAGE = 2**20
# A request that waited for a connection would seem idle. A model's `parallel` is the limit.
_LIMITS = httpx.Limits(max_connections=None)


class Sink(Protocol):
    """Takes a reply while it arrives."""

    committed: bool  # it has passed on something that it cannot take back, so no retry

    async def take(self, chunk: bytes, text: list[Text], *, whole: bool) -> None:
        """A piece of the body, the text in it, and whether the reply is whole with it."""

    def discard(self) -> None:
        """What it has taken so far is void."""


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
        self.status, self._first_byte = response.status_code, self.elapsed()
        ids = (response.headers.get(name, "") for name in ("x-request-id", "request-id"))
        self.request_id = identifier(*ids)

    def note_failure(self, failure: SendFailure) -> None:
        """Take the failure as the outcome, and add to it what only the exchange knows."""
        self.outcome = failure.kind
        failure.request_id = self.request_id
        failure.billed = self.reached
        failure.seconds = self.elapsed()

    def record(self) -> Attempt:
        return Attempt(
            at=self._at,
            status=self.status,
            outcome=self.outcome,
            seconds=self.elapsed(),
            first_byte=self._first_byte,
            sha256=hashlib.sha256(self.body).hexdigest(),
            request_id=self.request_id,
        )

    def elapsed(self) -> float:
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

    async def run(self, model: Model, exchange: Exchange, sink: Sink, timeouts: Timeouts) -> None:
        """Feed the response to the exchange's reader and to the sink. Raises SendFailure."""
        request = httpx.Request(
            "POST", exchange.url, headers=exchange.headers, content=exchange.body
        )
        idle = IdleTimer(timeouts)
        with self._borrow(model) as transport, idle.scope:
            try:
                exchange.reached = True
                response = await self._begin(model, transport, request)
            except SendFailure as failure:
                exchange.reached = exchange.server_stopped = failure.kind == "broken"
                raise
            try:
                exchange.note_response(response)
                if response.status_code != 200:
                    exchange.reached = response.status_code in (504, 524)  # a relay gave up
                    exchange.server_stopped = True
                    raise await _refusal(response)
                await _read_reply(response, exchange, sink, idle)
            finally:
                await _close(response)
        reader = exchange.reader
        if idle.scope.cancelled_caught and reader.finish is None and not reader.closed:
            raise SendFailure("idle", idle.complaint())

    async def get(
        self, model: Model, path: str, headers: Mapping[str, str], body: bytes | None = None
    ) -> bytes:
        """Return one of the provider's pages, by POST if there is a `body`. Raises SendFailure."""
        method = "GET" if body is None else "POST"
        request = httpx.Request(method, model.url(path), headers=headers, content=body)
        with self._borrow(model) as transport, trio.move_on_after(_GET_SECONDS):
            response = await self._begin(model, transport, request)
            try:
                if response.status_code != 200:
                    raise await _refusal(response)
                return await _start_of(response, _MAX_PAGE)
            finally:
                await _close(response)
        raise SendFailure("idle", f"no answer came in {_GET_SECONDS}s")

    async def _begin(
        self, model: Model, transport: httpx.AsyncBaseTransport, request: httpx.Request
    ) -> httpx.Response:
        request.extensions["timeout"] = {"connect": _CONNECT_SECONDS}
        try:
            return await transport.handle_async_request(request)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise _no_connection(model, self._proxy_for(model), error) from None
        except httpx.HTTPError as error:
            raise SendFailure("broken", f"no response came ({type(error).__name__})") from None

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
        proxy = None
        try:
            if address := self._proxy_for(model):
                proxy_trust = ssl_context(True) if address.scheme == "https" else None
                proxy = httpx.Proxy(address.geturl(), ssl_context=proxy_trust)
        except (SandboxError, httpx.InvalidURL):
            raise SessionFailed(
                "machine", "the proxy variables must name an http:// or https:// proxy"
            ) from None
        trust = ssl_context(model.secure)
        return httpx.AsyncHTTPTransport(verify=trust, proxy=proxy, limits=_LIMITS)

    def _proxy_for(self, model: Model) -> SplitResult | None:
        if model.local:
            return None
        url = urlsplit(model.base_url)
        port = url.port or (443 if model.secure else 80)
        return upstream_proxy(self._environ, url.scheme, url.hostname or "", port)


def request_headers(model: Model, key: str | None, own: Mapping[str, str]) -> dict[str, str]:
    """Return a request's `own` headers with the usual ones. Those of the model's entry win."""
    return {
        "accept-encoding": "identity",
        "user-agent": "mission-engine",
        **key_headers(model, key),
        **own,
        **{name.lower(): value.strip() for name, value in model.headers.items()},
    }


async def get_page(model: Model, path: str, key: str | None, environ: Mapping[str, str]) -> bytes:
    """GET a path under the model's base URL, once, with its key, headers, proxy and certificates.

    Raises SendFailure, or SessionFailed where the machine's proxy or certificates cannot be used.
    """
    headers = request_headers(model, key, {"accept": "application/json"})
    async with aclosing(Upstream(environ)) as upstream:
        return await upstream.get(model, path, headers)


async def _read_reply(
    response: httpx.Response, exchange: Exchange, sink: Sink, idle: IdleTimer
) -> None:
    reader, body = exchange.reader, ReadAhead(response)
    idle.heard()
    try:
        async with open_helpers() as helpers:
            helpers.start_soon(body.run)
            while chunk := await body.take():
                seen = reader.data_events
                text = reader.feed(chunk)
                idle.stop()  # a slow sink is not an idle provider
                await sink.take(chunk, text, whole=reader.finish is not None)
                if reader.data_events > seen:
                    idle.got_data(_CLOSING_SECONDS if reader.closed else None)
                else:
                    idle.heard()
        idle.stop()
        exchange.server_stopped = True
        text = reader.feed_end()
        await sink.take(b"", text, whole=reader.finish is not None)
    except SendFailure as failure:
        exchange.server_stopped |= bool(failure.status)  # it sent an error event
        raise


async def _refusal(response: httpx.Response) -> SendFailure:
    body = await _start_of(response, _MAX_ERROR_BODY)
    failure = classify(response.status_code, body)
    failure.body_is_cut = len(body) > _MAX_ERROR_BODY
    failure.retry_after = seconds_until_reset(failure, response.headers)
    return failure


async def _start_of(response: httpx.Response, size: int) -> bytes:
    """Read a body until it ends, stalls or passes `size`."""
    body = b""
    with trio.move_on_after(_SHORT_BODY_SECONDS):
        async with aclosing(chunks_of(response)) as chunks:
            async for chunk in chunks:
                body += chunk
                if len(body) > size:
                    break
    return body


async def _close(response: httpx.Response) -> None:
    with trio.CancelScope(shield=True, relative_deadline=_CLOSING_SECONDS):
        await response.aclose()


def _no_connection(model: Model, proxy: SplitResult | None, error: Exception) -> SendFailure:
    address = model.base_url  # without its query, which may hold a key
    if untrusted := _certificate_error(error):
        why = untrusted.verify_message.rstrip(".")
        return SendFailure("certificate", f"the certificate of {address} is not trusted ({why})")
    if isinstance(error, httpx.ConnectError):
        if model.local:
            return SendFailure("offline", f"no connection to {address}; is its server running?")
        if proxy and is_loopback(proxy.hostname or ""):
            return SendFailure(
                "offline", f"no connection to the proxy for {address}; is it running?"
            )
    return SendFailure("unreachable", f"no connection to {address} ({error!r})")


def _certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error


@functools.cache
def ssl_context(secure: bool) -> ssl.SSLContext:
    """Load the trusted certificates. That is slow, so plain HTTP gets a context with none."""
    if not secure:
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context = httpx.create_ssl_context()
    except OSError as error:
        raise SessionFailed(
            "machine", f"the trusted certificates did not load ({error}); check SSL_CERT_FILE"
        ) from None
    if bundle := os.environ.get("REQUESTS_CA_BUNDLE"):
        with suppress(OSError):  # it was set for other programs, and may be stale
            context.load_verify_locations(bundle)
    return context
