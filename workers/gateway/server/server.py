"""Takes requests over HTTP in all four protocols, and lets through what a token is good for."""

import abc
import hashlib
import re
import zlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs

import attrs
import trio

from sandbox import open_helpers
from workers.gateway.client.client import GatewayClient
from workers.gateway.core import Gateway
from workers.gateway.secrets.masking import OPENING
from workers.gateway.server.inbound import MAX_BODY, ClientGone, Head, Inbound
from workers.gateway.server.relay import Relay
from workers.gateway.shared.receipts import Objection, Receipt
from workers.models import Model
from workers.tokens import estimate_tokens
from workers.wire.base import Request
from workers.wire.jsontext import TooDeep, encode, parse_object
from workers.wire.media import with_stand_ins
from workers.wire.registry import WIRES
from workers.wire.tool_results import rewrite_results

APIS = ("chat", "responses", "anthropic", "gemini")
_VERSION = re.compile(r"^/v1(?:beta|alpha)?(?=/)")
_QUERIES = ("alt=sse", "beta=true")
_TOKEN_HEADERS = ("authorization", "x-api-key", "x-goog-api-key")
# With these the provider adds input of its own, which no reservation could cover.
_STORED_INPUT = ("previous_response_id", "conversation", "cachedContent", "cached_content")
_REFERENCE_DIGITS = 16


@attrs.frozen
class ClientRequest:
    """A client's request, as it was read."""

    api: str
    path: str
    head: Head
    raw: bytes = attrs.field(repr=False)
    body: dict[str, Any] | None = attrs.field(repr=False)  # None if it is opaque


class Refused(Exception):
    def __init__(self, status: int, objection: Objection, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.objection = objection


class TokenHolder(abc.ABC):
    """Whoever holds one token."""

    client: GatewayClient

    @property
    @abc.abstractmethod
    def models(self) -> list[Model]:
        """Those that it may ask."""

    @abc.abstractmethod
    def choose(self, api: str, name: str | None) -> Model:
        """The model that serves a request for `name`, or for none. Raises Refused."""

    @abc.abstractmethod
    async def serve_request(
        self, model: Model, incoming: ClientRequest, connection: Inbound
    ) -> None:
        """Send the request, and relay what comes of it. Raises Refused."""

    def prepare(
        self, model: Model, incoming: ClientRequest, connection: Inbound
    ) -> tuple[Request, Relay]:
        wire, body = WIRES[incoming.api].passthrough, incoming.body
        if self.client.is_limited(model) and (body is None or any(map(body.get, _STORED_INPUT))):
            raise Refused(
                400,
                "malformed",
                "under a spending limit a request must be JSON, with all its input",
            )
        compressor = self.client.new_compressor()
        if body is not None and compressor.tools:
            body = parse_object(incoming.raw)  # a copy, since a fallback prepares it again
            rewrite_results(body, compressor.result)
        try:
            if body is None:
                request = _opaque(incoming)
            else:
                request = wire.request(incoming.path, body, incoming.head.headers, model)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise _malformed() from None
        placeholders = OPENING.encode() in incoming.raw
        return compressor.with_counts(request), Relay(
            connection, wire, self.client, stream=request.stream, placeholders=placeholders
        )


class GatewayServer(abc.ABC):
    keep_alive = False
    at_once = 16  # connections

    def __init__(self, gateway: Gateway, name: str) -> None:
        self.gateway = gateway
        self.before_request: Callable[[], Awaitable[None]] | None = None
        self._name = name  # the `session` of a receipt that has no caller

    @abc.abstractmethod
    def admit(self, token: str) -> TokenHolder | None: ...

    def note_refusal(self) -> None:  # noqa: B027
        pass

    def reference_to(self, token: str) -> str:
        return self.gateway.references.to(f"caller {token}", _REFERENCE_DIGITS)

    async def serve(
        self,
        socket: trio.SocketListener,
        before_request: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Serve until cancelled. `before_request` runs before each request's token is checked."""
        if before_request:
            self.before_request = before_request
        slots = trio.Semaphore(self.at_once)

        async def serve_connection(stream: trio.SocketStream) -> None:
            try:
                async with stream:
                    connection = Inbound(stream, keep_alive=self.keep_alive)
                    with suppress(ClientGone):
                        await self._serve_request(connection)
                        while connection.go_on():
                            await self._serve_request(connection)
            finally:
                slots.release()

        async with socket, open_helpers() as connections:
            while True:
                await slots.acquire()
                connections.start_soon(serve_connection, await _accept(socket))

    async def _serve_request(self, connection: Inbound) -> None:
        head = await connection.read_head()
        if self.before_request:
            await self.before_request()
        path, _, query = _VERSION.sub("", head.target).partition("?")
        # No other query goes on, since it may hold the client's token.
        target = path + next((f"?{part}" for part in query.split("&") if part in _QUERIES), "")
        api = next((api for api in APIS if WIRES[api].passthrough.route(target)), None)
        offered = [head.headers.get(name, "").rpartition(" ")[2] for name in _TOKEN_HEADERS]
        offered = list(filter(None, offered + parse_qs(query).get("key", [])))
        token = next(filter(self.admit, offered), offered[0] if offered else "")
        caller = self.admit(token)
        raw = await connection.read_body() if caller else b""
        try:
            # The token may have been withdrawn while the body came.
            if caller is None or self.admit(token) is not caller:
                raise Refused(401, "unauthorised", "the gateway does not know that token")
            if head.method == "GET" and path == "/models":
                return await connection.answer(200, _listing(caller.models))
            if head.method != "POST" or api is None:
                raise Refused(404, "route", "the gateway does not serve this route")
            await self._serve_caller(caller, _read(api, target, head, raw), connection)
        except Refused as refused:
            if head.method == "POST":
                await self._give_receipt(refused, token, api, raw)
            error = WIRES[api or "chat"].passthrough.error(refused.status, str(refused))
            await connection.answer(refused.status, error)
            await connection.discard_body()
        return None

    async def _serve_caller(
        self, caller: TokenHolder, incoming: ClientRequest, connection: Inbound
    ) -> None:
        wire = WIRES[incoming.api].passthrough
        name = None
        with suppress(LookupError, TypeError, ValueError):
            name = wire.picked(incoming.path, incoming.body or {})
        model = caller.choose(incoming.api, name if isinstance(name, str) else None)
        if wire.route(incoming.path) == "count":  # answered here: nothing unmetered may leave
            text = with_stand_ins(incoming.raw).decode(errors="replace")
            return await connection.answer(200, wire.counted(estimate_tokens(text)))
        async with open_helpers() as helpers:
            helpers.start_soon(_cancel_when_gone, connection, helpers.cancel_scope)
            await caller.serve_request(model, incoming, connection)
        return None

    async def _give_receipt(
        self, refused: Refused, token: str, api: str | None, raw: bytes
    ) -> None:
        """Record a request that was turned away here. Nothing that its client wrote goes in."""
        self.note_refusal()
        caller = self.admit(token)
        receipt = Receipt(
            session=caller.client.session if caller else self._name,
            caller=self.reference_to(token) if token else None,
            model="",
            route=WIRES[api].passthrough.path if api else "",
            mode=self.gateway.mode,
            sha256=hashlib.sha256(raw).hexdigest(),
            decision="refused",
            reasons=(refused.objection,),
        )
        await self.gateway.give_receipt(receipt)


def spoken_as(model: Model, api: str) -> Model:
    return attrs.evolve(model, api=api) if model.api == "responses" else model


def _read(api: str, path: str, head: Head, raw: bytes) -> ClientRequest:
    if head.headers.get("content-encoding") in ("gzip", "deflate"):
        try:
            raw = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(raw, MAX_BODY + 1)
        except zlib.error:
            raise _malformed() from None
        head = attrs.evolve(head, headers={**head.headers, "content-encoding": "identity"})
    if len(raw) > MAX_BODY:
        raise Refused(413, "too_large", f"the request is over {MAX_BODY // 2**20} MiB")
    try:
        body = parse_object(raw)
    except TooDeep as error:
        raise Refused(400, "malformed", f"in the request, {error}") from None
    except ValueError:
        body = None
    is_plain = head.headers.get("content-encoding", "identity") == "identity"
    if body is None and is_plain and "json" in head.headers.get("content-type", "json"):
        raise _malformed()
    return ClientRequest(api, path, head, raw, body)


def _opaque(incoming: ClientRequest) -> Request:
    described = ("content-type", "content-encoding")
    return Request(
        path=incoming.path,
        parts=(b"." * len(incoming.raw),),
        render=lambda cap: incoming.raw,
        max_output=None,
        stream=False,
        headers={k: v for k, v in incoming.head.headers.items() if k in described},
        relayed=True,
    )


def _malformed() -> Refused:
    return Refused(400, "malformed", "the body is not a request of this API that can be metered")


def _listing(models: list[Model]) -> bytes:
    """One object that the clients of every API can read."""
    names = [model.name for model in models if model.name]
    entries = [{"id": name, "object": "model", "type": "model"} for name in names]
    named = [{"name": f"models/{name}", "slug": name} for name in names]
    return encode({"object": "list", "data": entries, "has_more": False, "models": named})


async def _accept(socket: trio.SocketListener) -> trio.SocketStream:
    while True:
        try:
            return await socket.accept()
        except OSError:  # out of descriptors, which a connection that ends will give back
            await trio.sleep(0.1)


async def _cancel_when_gone(connection: Inbound, scope: trio.CancelScope) -> None:
    await connection.wait_until_gone()
    scope.cancel()
