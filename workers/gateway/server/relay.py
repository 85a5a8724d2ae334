"""Carries a reply, or the reason why there is none, to a client in the client's own protocol."""

import math

from workers.errors import SessionFailed
from workers.events import Text
from workers.gateway.client.client import GatewayClient
from workers.gateway.client.refusals import Barred, OverContextBudget, masked_body
from workers.gateway.retries import ProviderFailed
from workers.gateway.server.inbound import Inbound
from workers.gateway.server.rewriting import Rewriter
from workers.wire.base import MAX_REPLY
from workers.wire.failures import SendFailure
from workers.wire.passthrough import Passthrough

# Refusals that a client may mend by itself, by compacting or by dropping a feature.
MENDABLE = ("request", "context", "policy")


class Relay:
    """Passes a stream on as it comes. Its end is held back until the gateway has accepted it."""

    def __init__(
        self,
        connection: Inbound,
        wire: Passthrough,
        client: GatewayClient,
        *,
        stream: bool,
        placeholders: bool,
    ) -> None:
        self.committed = False
        self.holds_all = False  # pass nothing on until the reply is whole, so it can be retried
        self._connection = connection
        self._wire = wire
        self._client = client
        self._stream = stream
        self._placeholders = placeholders  # the client's own request held one
        self._rewriter: Rewriter | None = None
        self._held = bytearray()
        self._taken = 0

    async def take(self, chunk: bytes, text: list[Text], *, whole: bool) -> None:
        if not self._taken and (self._placeholders or self._client.vault.in_use):
            self._rewriter = Rewriter(self._client.vault)
        self._taken += len(chunk)
        if self._taken > 16 * MAX_REPLY:
            raise SendFailure("oversized", "the reply does not end")
        self._held += self._rewriter.feed(chunk) if self._rewriter else chunk
        if self._stream and self._held and not (whole or self.holds_all):
            await self._flush()

    def discard(self) -> None:
        self._held.clear()
        self._taken = 0

    async def finish(self) -> None:
        if self._rewriter:
            self._held += self._rewriter.finish()
        await self._flush(last=True)

    async def fail(self, failed: SessionFailed) -> None:
        """Once a reply has begun its body is left unended, and the connection is dropped."""
        if self.committed:
            return
        status, message, headers = 402, failed.reason, []  # the status that clients do not retry
        if isinstance(failed, OverContextBudget):
            status, message = 400, self._wire.overflow(failed.estimate, failed.limit)
        elif isinstance(failed, Barred):
            status = 403
        elif isinstance(failed, ProviderFailed):
            failure = failed.failure
            if failure.kind in (*MENDABLE, "no_model") and failure.status >= 400:
                body = masked_body(failure, self._client.gateway)
                await self._connection.answer(failure.status, body.encode())
                return
            status = {"rate": 429, "quota": 402}.get(failure.kind, 502)
            if failure.retry_after:
                headers = [("retry-after", str(math.ceil(failure.retry_after)))]
        await self._connection.answer(status, self._wire.error(status, message), headers)

    async def _flush(self, *, last: bool = False) -> None:
        if not self.committed:
            self.committed = True
            self._connection.begin(200, "text/event-stream" if self._stream else "application/json")
        data = bytes(self._held)
        self._held.clear()
        await self._connection.write(data, last=last)
