"""The one send path. In-process backends and the servers all go through `GatewayClient.send`.

send                 asks again if an output cap of our own was wrong
  _deliver           one request: its policy and its receipt
    _send_with_retries
      _send_once     waits for the model's lane, reserves, and settles
        _exchange    the HTTP exchange, and its charge
"""

from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from typing import Any

import attrs
import trio

from workers.errors import SessionFailed
from workers.events import Event, Notice, Reset, Spent
from workers.gateway.budget.account import Account
from workers.gateway.budget.gauge import Gauge
from workers.gateway.budget.ledger import Hold, Spender
from workers.gateway.budget.session import SessionBudget
from workers.gateway.client.charges import charge
from workers.gateway.client.compressor import Compressor
from workers.gateway.client.delivery import Delivery
from workers.gateway.client.fallbacks import Fallbacks
from workers.gateway.client.idle import timeouts_for
from workers.gateway.client.optional_fields import without
from workers.gateway.client.recovery import Backoff, Recovery
from workers.gateway.client.refusals import Barred
from workers.gateway.client.settings import ClientSettings
from workers.gateway.client.upstream import Sink, Upstream
from workers.gateway.core import Gateway
from workers.gateway.retries import Interrupted, ProviderFailed
from workers.gateway.secrets.restoring import Vault
from workers.models import Model
from workers.wire.base import Request
from workers.wire.failures import SendFailure
from workers.wire.messages import Reply


class GatewayClient:
    """Sends one session's requests."""

    def __init__(
        self,
        gateway: Gateway,
        settings: ClientSettings,
        emit: Callable[[Event], None],
        upstream: Upstream,
    ) -> None:
        self.gateway = gateway
        self.session = settings.session
        self.vault = Vault(lambda: gateway.masker)
        self.held_up: str | None = None  # why a request is waiting for its provider
        self._settings = settings
        self._emit = emit
        self._upstream = upstream
        self._caller: str | None = None
        self._fallbacks = Fallbacks(settings.models, gateway)
        self._account = Account(settings.max_cost)
        spender = Spender(settings.session, self._account, settings.headroom)
        self._budget = SessionBudget(gateway.ledger, spender, settings.effort, emit)
        self._gauge = Gauge()

    @property
    def model(self) -> Model:
        """The session's own, or the fallback that it has turned to."""
        return self._fallbacks.current

    def fall_back(self, failed: ProviderFailed) -> bool:
        """Turn to the next model for the rest of the session, if that can help."""
        if not self._fallbacks.turn(failed):
            return False
        self._gauge = Gauge()
        self._emit(Notice(f"turning to model {self.model.label}, because {failed.reason}"))
        return True

    def measure(self, request: Request) -> int:
        """Return the estimate of its tokens that the context budget is held against."""
        return self._gauge.measure(request.parts).estimate

    def new_compressor(self) -> Compressor:
        """Without `gateway.compress` it has no tools, and changes nothing."""
        tools = self._settings.shell_tools if self.gateway.compress else ()
        return Compressor(self.gateway, self.vault, tools)

    def unmask(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return a tool call's arguments with the real values put back. Raises Withheld."""
        restored: dict[str, Any] = self.vault.restore(arguments)
        return restored

    def set_caller(self, reference: str) -> None:
        """Have receipts name the token that a program's requests come with."""
        self._caller = reference

    def set_limits(self, max_cost: float | None, context_budget: int | None) -> None:
        self._account.cost = max_cost
        self._settings = attrs.evolve(
            self._settings, max_cost=max_cost, context_budget=context_budget
        )

    def is_limited(self, model: Model) -> bool:
        return self._budget.limits(model)

    async def send(
        self,
        model: Model,
        request: Request,
        sink: Sink,
        *,
        allow_empty: bool = False,
        allowed: Callable[[], bool] = lambda: True,
    ) -> Reply:
        """Get a whole reply, or raise SessionFailed. `allowed` is asked before each send.

        If an output cap of our own turns out wrong, the request goes again with another. Each
        such request has one receipt, however it ends.
        """
        model = self._priced(model)
        while True:
            request = without(request, self.gateway.lane_for(model).refused_fields)
            size = self._gauge.measure(request.parts)
            cap = self._budget.cap_for(model, request, size)
            delivery = Delivery(
                self.gateway, self.vault, model, request, size=size, cap=cap, allowed=allowed
            )
            try:
                reply = await self._deliver(delivery, sink, allow_empty)
            except ProviderFailed as failed:
                if not self._budget.lowers_cap(model, request, delivery.output, failed.failure):
                    raise
                continue
            again = self._budget.raises_cap(model, request, delivery.size, delivery.output, reply)
            if not again or sink.committed:
                return reply
            sink.discard()
            self._emit(Reset(f"the reply was cut at {delivery.output} tokens; it gets more room"))

    async def _deliver(self, delivery: Delivery, sink: Sink, allow_empty: bool) -> Reply:
        try:
            delivery.apply_policy(self._settings.context_budget)
            if self._budget.wants_count(delivery.model, delivery.size, delivery.cap):
                await delivery.count_input(self._upstream, self.session, self._caller)
            reply = await self._send_with_retries(delivery, sink, allow_empty)
            if reply.finish == "length" and delivery.shortened:
                spent = "the run's budget" if delivery.shortened == "budget" else "`max_cost`"
                raise SessionFailed(
                    delivery.shortened,
                    f"{spent} ran out: the reply was cut at the {delivery.output} tokens left",
                )
            return reply
        except ProviderFailed:
            raise  # each failed send has given its reason
        except SessionFailed as failed:
            delivery.reasons.append(
                failed.objection if isinstance(failed, Barred) else failed.cause
            )
            raise
        except BaseException:  # cancelled, or the program that asked has left
            delivery.reasons.append("cancelled")
            raise
        finally:
            if delivery.attempts:
                limit = delivery.model.input_limit(self._settings.context_budget)
                self._emit(Spent(delivery.model.label, delivery.usage, limit))
            await self.gateway.give_receipt(delivery.receipt(self.session, self._caller))

    async def _send_with_retries(self, delivery: Delivery, sink: Sink, allow_empty: bool) -> Reply:
        outage = self._fallbacks.outage_of(delivery.model)
        recovery = Recovery(delivery, self.gateway, outage)
        if outage and outage.next_send > trio.current_time():  # after an `Interrupted`
            await self._sleep(outage.next_send - trio.current_time(), outage.reason)
        while True:
            try:
                reply = await self._send_once(delivery, sink, allow_empty)
                break
            except SendFailure as error:
                failure = error
            delivery.reasons.append(failure.kind)
            try:
                backoff = await recovery.after(failure, can_resend=not sink.committed)
            except Interrupted as interrupted:
                self._emit(interrupted.reset)
                raise
            sink.discard()
            if backoff:
                await self._wait(backoff)
        self._fallbacks.note_reply(delivery.model)
        for notice in delivery.remember_left_out():
            self._emit(notice)
        return reply

    async def _send_once(self, delivery: Delivery, sink: Sink, allow_empty: bool) -> Reply:
        lane = self.gateway.lane_for(delivery.model)
        async with lane.slots:
            while seconds := lane.wait():
                await self._wait(Backoff(seconds, lane.reason))
            async with self._budget.reserve(delivery.model, delivery.size, delivery.cap) as hold:
                await trio.lowlevel.checkpoint_if_cancelled()
                delivery.apply_policy(self._settings.context_budget)  # it may have changed
                delivery.fit_to(hold)
                return await self._exchange(delivery, hold, sink, allow_empty)

    async def _exchange(
        self, delivery: Delivery, hold: Hold, sink: Sink, allow_empty: bool
    ) -> Reply:
        model, request = delivery.model, delivery.request
        self.held_up = None
        exchange = delivery.new_exchange()
        timeouts = timeouts_for(model, self._settings.idle_timeout, stream=request.stream)
        try:
            await self._upstream.run(model, exchange, sink, timeouts)
            if exchange.reader.counts:
                self._gauge.learn(request.parts, exchange.reader.counts)
            reply = exchange.reader.reply()
            said_nothing = not reply.message.text.strip() and not reply.message.calls
            if said_nothing and reply.finish == "stop" and not allow_empty:
                raise SendFailure("broken", "the reply was empty")
            exchange.outcome = "ok"
            return reply
        except SendFailure as failure:
            hold.failure = failure.kind
            exchange.note_failure(failure)
            raise
        finally:
            hold.used = charge(model, exchange, delivery.size, hold)
            delivery.usage += hold.used
            delivery.attempts.append(exchange.record())

    async def _wait(self, backoff: Backoff) -> None:
        self._emit(Reset(backoff.reason, round(backoff.seconds, 1), backoff.lost))
        await self._sleep(backoff.seconds, backoff.reason)

    async def _sleep(self, seconds: float, reason: str) -> None:
        self.held_up = reason
        await trio.sleep(seconds)
        self.held_up = None

    def _priced(self, model: Model) -> Model:
        """Under a cost limit, give a model with no known price its maker's dearest."""
        if not self.gateway.ledger.limits_cost and self._account.cost is None:
            return model
        model = model.under_cost_limit()
        # A model that the role names was warned of before the run.
        picked_by_program = any(not own.name for own in self._settings.models)
        if picked_by_program and model.price_warning:
            self.gateway.warn_once(model.price_warning, self._emit)
        return model


@asynccontextmanager
async def open_client(
    gateway: Gateway, settings: ClientSettings, emit: Callable[[Event], None]
) -> AsyncIterator[GatewayClient]:
    """Yield a client with connections of its own, which are closed at the end."""
    async with aclosing(Upstream(gateway.environ)) as upstream:
        yield GatewayClient(gateway, settings, emit, upstream)
