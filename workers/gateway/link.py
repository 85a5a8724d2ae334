"""The one send path. In-process backends and the listener both go through `Link.send`."""

from __future__ import annotations

import hashlib
import random
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime, timedelta

import attrs
import trio

from workers.agent import context_limit
from workers.errors import SessionFailed
from workers.events import Cause, Event, Reset, Spent, Usage
from workers.gateway.gauge import Gauge, Size
from workers.gateway.ledger import Account, Hold, Spender
from workers.gateway.receipts import Receipt
from workers.gateway.upstream import Exchange, Patience, Sink, Upstream
from workers.models import Model
from workers.session import SessionSpec
from workers.wire.base import Request
from workers.wire.failures import Failure
from workers.wire.messages import Counts, Reply
from workers.wire.registry import WIRES

_IDLE_SECONDS = 120
_SLOW_START_SECONDS = 600  # for a local model that is loading, or a reply that is not streamed
_FIRST_BACKOFF = 1
_LONGEST_BACKOFF = 64
_LONGEST_RETRY_AFTER = 300
_SHOWN_BODY = 500
_REMEDIES = {
    "auth": "check its key",
    "quota": "check the account's credit and quota",
    "context": "set the model's `context` to its real window, or give it a larger one",
}


class ProviderFailed(SessionFailed):
    """The last send failed, and there will be no other."""

    def __init__(self, failure: Failure, reason: str) -> None:
        super().__init__("context" if failure.kind == "context" else "provider", reason)
        self.failure = failure


class OverContextBudget(SessionFailed):
    def __init__(self, estimate: int, limit: int) -> None:
        super().__init__(
            "context",
            f"the request is over the context budget: about {estimate} tokens against a limit of "
            f"{limit}; raise `context_budget`, or make the task smaller",
        )
        self.estimate = estimate
        self.limit = limit


@attrs.define
class _Delivery:
    """One request, over all its sends."""

    model: Model
    request: Request
    size: Size
    cap: int | None
    shortened: Cause | None = None
    body: bytes | None = None
    attempts: int = 0
    usage: Usage = attrs.Factory(Usage)
    reasons: list[str] = attrs.Factory(list)


class Link:
    """One session's line to the gateway."""

    def __init__(self, spec: SessionSpec, emit: Callable[[Event], None], upstream: Upstream):
        self._gateway = spec.gateway
        self._agent = spec.agent
        self._emit = emit
        self._upstream = upstream
        self._spender = Spender(spec.id, Account(spec.agent.max_cost), spec.headroom)
        self._limit = context_limit(spec.agent)
        self._gauge = Gauge()

    async def send(
        self, model: Model, request: Request, sink: Sink, *, allow_empty: bool = False
    ) -> Reply:
        """Get a whole reply, or raise SessionFailed. Either way there is one receipt."""
        delivery = _Delivery(model, request, self._gauge.measure(request.parts), request.max_output)
        try:
            if self._limit is not None and delivery.size.estimate > self._limit:
                raise OverContextBudget(delivery.size.estimate, self._limit)
            reply = await self._send_with_retries(delivery, sink, allow_empty)
            if reply.finish == "length" and delivery.shortened:
                limit = "the run's budget" if delivery.shortened == "budget" else "`max_cost`"
                raise SessionFailed(
                    delivery.shortened,
                    f"{limit} ran out: the reply was cut at the {delivery.cap} tokens left",
                )
            return reply
        except SessionFailed as failed:
            if not isinstance(failed, ProviderFailed):
                delivery.reasons.append(failed.cause)
            raise
        except trio.Cancelled:
            delivery.reasons.append("cancelled")
            raise
        finally:
            await self._account_for(delivery)

    async def _send_with_retries(self, delivery: _Delivery, sink: Sink, allow_empty: bool) -> Reply:
        model = delivery.model
        while True:
            try:
                reply = await self._send_once(delivery, sink)
                said = reply.message.text.strip() or reply.message.calls
                if said or allow_empty or reply.finish != "stop":
                    return reply
                raise Failure("broken", "the reply was empty")
            except Failure as error:
                failure = error
            delivery.reasons.append(failure.kind)
            reason = self._describe(model, failure)
            if not failure.worth_retrying or sink.committed:
                raise ProviderFailed(failure, reason)
            if (asked := failure.retry_after or 0) > _LONGEST_RETRY_AFTER:
                reset = datetime.now(UTC) + timedelta(seconds=min(asked, 1e9))
                raise ProviderFailed(failure, f"{reason}; it resets at {reset:%Y-%m-%d %H:%M} UTC")
            if delivery.attempts > model.retries:
                tries = f"; gave up after {delivery.attempts} tries" if model.retries else ""
                raise ProviderFailed(failure, reason + tries)
            backoff = min(_FIRST_BACKOFF * 2 ** (delivery.attempts - 1), _LONGEST_BACKOFF)
            wait = max(asked, backoff * random.uniform(0.75, 1))
            sink.discard()
            self._emit(Reset(reason, round(wait, 1)))
            await trio.sleep(wait)

    async def _send_once(self, delivery: _Delivery, sink: Sink) -> Reply:
        model, request, gateway = delivery.model, delivery.request, self._gateway
        async with (
            gateway.slot_for(model),
            gateway.ledger.reserve(self._spender, model, delivery.size.bound, delivery.cap) as hold,
        ):
            # A retry sends the same bytes, unless what is left no longer covers their cap.
            if delivery.body is None or hold.output != delivery.cap:
                delivery.cap, delivery.shortened = hold.output, hold.shortened
                delivery.body = request.render(hold.output)
            exchange = Exchange(
                model.base_url + request.path,
                self._headers(model, request),
                delivery.body,
                WIRES[model.api].reader(),
            )
            await trio.lowlevel.checkpoint_if_cancelled()
            delivery.attempts += 1
            try:
                await self._upstream.run(model, exchange, sink, self._patience(model, request))
            finally:
                hold.used = _charge(model, exchange, delivery.size, hold)
                delivery.usage += hold.used
        if exchange.reader.counts:
            self._gauge.learn(request.parts, exchange.reader.counts.input)
        return exchange.reader.reply()

    async def _account_for(self, delivery: _Delivery) -> None:
        if delivery.attempts:
            self._emit(Spent(delivery.model.label, delivery.usage, self._limit))
        body = delivery.body or delivery.request.render(delivery.cap)
        receipt = Receipt(
            session=self._spender.session,
            model=delivery.model.label,
            sha256=hashlib.sha256(body).hexdigest(),
            decision="sent" if delivery.attempts else "refused",
            reasons=tuple(delivery.reasons),
            attempts=delivery.attempts,
            usage=delivery.usage,
        )
        with trio.CancelScope(shield=True):
            await self._gateway.on_receipt(receipt)

    def _headers(self, model: Model, request: Request) -> dict[str, str]:
        return {
            "content-type": "application/json",
            "accept": "text/event-stream" if request.stream else "application/json",
            "accept-encoding": "identity",
            "user-agent": "mission-engine",
            **({} if model.quirks.keep_alive else {"connection": "close"}),
            **WIRES[model.api].headers(self._gateway.key_for(model)),
            **request.headers,
            **{name.lower(): value.strip() for name, value in model.headers.items()},
        }

    def _patience(self, model: Model, request: Request) -> Patience:
        if (chosen := self._agent.idle_timeout) is not None:
            return Patience(chosen, chosen)
        slow_start = model.local or not request.stream
        return Patience(_SLOW_START_SECONDS if slow_start else _IDLE_SECONDS, _IDLE_SECONDS)

    def _describe(self, model: Model, failure: Failure) -> str:
        """An error's body can echo a prompt, so a hosted provider's is shown only if asked for."""
        request_id = failure.request_id and f"request {failure.request_id}"
        facts = ", ".join(filter(None, (failure.detail, failure.code, request_id)))
        kind = "context overflow" if failure.kind == "context" else failure.kind
        reason = f"model {model.label} failed ({kind}): {facts}"
        if failure.body and (model.local or self._gateway.show_provider_errors):
            body = self._gateway.mask(failure.body.decode(errors="replace"))
            reason += f": {' '.join(body[-_SHOWN_BODY:].split())}"
        if failure.kind in _REMEDIES:
            reason += f"; {_REMEDIES[failure.kind]}"
        return self._gateway.mask(reason)


@asynccontextmanager
async def open_link(spec: SessionSpec, emit: Callable[[Event], None]) -> AsyncIterator[Link]:
    async with aclosing(Upstream(spec.gateway.environ)) as upstream:
        yield Link(spec, emit, upstream)


def _charge(model: Model, exchange: Exchange, size: Size, hold: Hold) -> Usage:
    """What one send used: as reported, else as estimated, and nothing if it was turned away."""
    reader = exchange.reader
    if not exchange.reached:
        return Usage()
    at_risk = hold.binding and reader.finish is None  # a limit rests on what we cannot know
    counts = reader.counts or Counts(size.bound if at_risk else size.estimate, 0)
    reported = reader.counts is not None and reader.counts_final
    if not reported:
        if at_risk and not exchange.server_stopped:
            return hold.worst  # we left first, and the provider may have gone on to the cap
        output = max(counts.output, reader.output_estimate())
        counts = attrs.evolve(counts, output=min(output, hold.output or output))
    cost = None
    if model.price is not None:
        cost = model.price.cost(counts.input, counts.output, counts.cached, counts.cache_written)
    return Usage(counts.input, counts.cached, counts.output, cost, estimated=not reported)
