"""Serves one session's model to a CLI, in the CLI's own protocol, with a token for a key."""

from __future__ import annotations

import hmac
import re
import secrets
from contextlib import suppress

import trio

from workers.errors import SessionFailed
from workers.events import Notice, Text
from workers.gateway.inbound import ClientGone, Head, Inbound
from workers.gateway.link import Link, OverContextBudget, ProviderFailed
from workers.models import Model
from workers.scopes import open_helpers
from workers.session import Progress, SessionSpec, out_of_turns
from workers.tokens import estimate_tokens
from workers.wire.base import MAX_REPLY, Request
from workers.wire.failures import Failure
from workers.wire.jsontext import decode_object, encode
from workers.wire.messages import Reply
from workers.wire.registry import WIRES

_AT_ONCE = 16
# A CLI mends some refusals itself, by compacting or by dropping a feature. Not for ever.
_MENDABLE = ("request", "context", "policy")
_MOST_REFUSALS_IN_A_ROW = 8


class Listener:
    """Its record of what the model really did is what a CLI's own account is held against."""

    def __init__(self, spec: SessionSpec, link: Link, progress: Progress) -> None:
        assert spec.agent.model is not None
        self.token = f"session-{secrets.token_hex(24)}"
        self.last_reply: Reply | None = None
        self.failure: SessionFailed | None = None  # of the last request
        self.hopeless = trio.Event()  # set when `failure` is final
        self._model = spec.agent.model
        passthrough = WIRES[self._model.api].passthrough
        assert passthrough is not None
        self._wire = passthrough
        self._spec = spec
        self._link = link
        self._progress = progress
        self._slots = trio.Semaphore(_AT_ONCE)
        self._failures_in_a_row = 0

    async def serve(self, socket: trio.SocketListener) -> None:
        async with socket, open_helpers() as connections:
            while True:
                await self._slots.acquire()
                connections.start_soon(self._serve_connection, await socket.accept())

    async def _serve_connection(self, stream: trio.SocketStream) -> None:
        try:
            async with stream:
                with suppress(ClientGone):
                    await self._serve_request(Inbound(stream))
        finally:
            self._slots.release()

    async def _serve_request(self, client: Inbound) -> None:
        head = await client.read_head()
        raw = await client.read_body()
        path = head.target.removeprefix("/v1")
        route = path.partition("?")[0]
        if not self._is_authorised(head):
            return await self._refuse(client, 401, "that is not this session's token")
        if head.method != "POST" or route not in (self._wire.path, self._wire.count_path):
            return await self._refuse(client, 404, "the gateway does not serve this route")
        if raw is None:
            return await self._refuse(client, 413, "the request is too large")
        if route == self._wire.count_path:  # answered here: nothing unmetered may leave
            tokens = estimate_tokens(raw.decode(errors="replace"))
            return await _answer(client, 200, encode({"input_tokens": tokens}))
        try:
            body = decode_object(raw) or {}
            model = self._model if self._model.name else self._picked(body["model"])
            request = self._wire.request(path, body, head.headers, model)
        except (LookupError, TypeError, ValueError, RecursionError):
            return await self._refuse(client, 400, "the body is not a request of this API")
        async with open_helpers() as helpers:
            helpers.start_soon(_cancel_when_gone, client, helpers.cancel_scope)
            await self._relay(client, model, request)
        return None

    async def _relay(self, client: Inbound, model: Model, request: Request) -> None:
        relay = _Relay(client, request.stream)
        try:
            if self.failure and self.hopeless.is_set():
                raise self.failure
            if self._progress.turns >= self._spec.agent.max_turns:
                raise out_of_turns(self._progress.turns)
            reply = await self._link.send(model, request, relay, allow_empty=True)
        except SessionFailed as failed:
            final = self._note(failed, relay.committed)
            try:
                if not relay.committed:  # else the connection is dropped, with the body unended
                    await self._pass_on(client, failed)
            finally:
                if final:
                    self.failure = failed
                    self.hopeless.set()
        else:
            self._progress.turns += 1
            if not self.hopeless.is_set():
                self.last_reply, self.failure, self._failures_in_a_row = reply, None, 0
            await relay.finish()

    def _note(self, failed: SessionFailed, mid_stream: bool) -> bool:
        """Record a failure, and tell whether the session is past saving."""
        if self.hopeless.is_set():
            return False
        self.failure = failed
        self._failures_in_a_row += 1
        upstream = failed.failure if isinstance(failed, ProviderFailed) else None
        if upstream and mid_stream and upstream.worth_retrying:
            self._progress.emit(Notice(failed.reason))
            return self._failures_in_a_row > self._model.retries
        if failed.cause == "context" or (upstream and upstream.kind in _MENDABLE):
            return self._failures_in_a_row > _MOST_REFUSALS_IN_A_ROW
        return True

    async def _pass_on(self, client: Inbound, failed: SessionFailed) -> None:
        if isinstance(failed, OverContextBudget):
            await self._refuse(client, 400, self._wire.overflow(failed.estimate, failed.limit))
        elif not isinstance(failed, ProviderFailed):
            await self._refuse(client, 402, failed.reason)  # the status that CLIs do not retry
        elif failed.failure.kind in _MENDABLE and failed.failure.status >= 400:
            body = self._spec.gateway.mask(failed.failure.body.decode(errors="replace"))
            await _answer(client, failed.failure.status, body.encode())
        else:
            await self._refuse(client, 502, failed.reason)

    def _is_authorised(self, head: Head) -> bool:
        offered = (head.headers.get(name, "") for name in ("x-api-key", "authorization"))
        return any(hmac.compare_digest(key.removeprefix("Bearer "), self.token) for key in offered)

    def _picked(self, name: str) -> Model:
        if not re.fullmatch(r"[!-~]{1,200}", name):
            raise ValueError("not a model's name")
        return self._model.named(name)

    async def _refuse(self, client: Inbound, status: int, message: str) -> None:
        await _answer(client, status, self._wire.error(status, message))


class _Relay:
    """Passes a stream on as it comes. Its end is held back until the gateway has accepted it."""

    def __init__(self, client: Inbound, stream: bool) -> None:
        self.committed = False
        self._client = client
        self._stream = stream
        self._held = bytearray()

    async def take(self, chunk: bytes, text: list[Text], *, whole: bool) -> None:
        self._held += chunk
        if len(self._held) > 4 * MAX_REPLY:
            raise Failure("oversized", "the reply does not end")
        if self._stream and self._held and not whole:
            await self._flush()

    def discard(self) -> None:
        self._held.clear()

    async def finish(self) -> None:
        await self._flush()
        await self._client.end()

    async def _flush(self) -> None:
        if not self.committed:
            self.committed = True
            await self._client.begin(
                200, "text/event-stream" if self._stream else "application/json"
            )
        await self._client.write(bytes(self._held))
        self._held.clear()


async def _answer(client: Inbound, status: int, body: bytes) -> None:
    await client.begin(status, "application/json", [("x-should-retry", "false")])
    await client.write(body)
    await client.end()


async def _cancel_when_gone(client: Inbound, scope: trio.CancelScope) -> None:
    await client.wait_until_gone()
    scope.cancel()
