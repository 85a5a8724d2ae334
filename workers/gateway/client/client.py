"""The one send path. In-process backends and the listeners all go through `GatewayClient.send`."""

from __future__ import annotations

import hashlib
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any

import attrs
import trio

from workers.agent import context_limit
from workers.errors import SessionFailed, SetupError
from workers.events import Event, Notice, Reset, Spent
from workers.gateway.budget.account import Account
from workers.gateway.budget.caps import Cap
from workers.gateway.budget.counting import count_request, counted
from workers.gateway.budget.gauge import Gauge
from workers.gateway.budget.ledger import Hold, Spender
from workers.gateway.budget.session import SessionBudget
from workers.gateway.client.charges import charge
from workers.gateway.client.delivery import Delivery
from workers.gateway.client.fallbacks import Fallbacks
from workers.gateway.client.idle import timeouts_for
from workers.gateway.client.optional_fields import Field, hint_for, refused_field, without
from workers.gateway.client.refusals import describe
from workers.gateway.client.upstream import Exchange, Sink, Upstream
from workers.gateway.retries import Interrupted, ProviderFailed, Retries
from workers.gateway.secrets.bodies import BodyMasker, Screened
from workers.gateway.secrets.restoring import Vault
from workers.models import Model
from workers.session import SessionSpec
from workers.wire.base import Request
from workers.wire.failures import SendFailure
from workers.wire.messages import Reply
from workers.wire.registry import WIRES


class GatewayClient:
    """One session's line to the gateway. It masks only what its last `memory` bodies lack."""

    def __init__(
        self, spec: SessionSpec, emit: Callable[[Event], None], upstream: Upstream, memory: int = 1
    ) -> None:
        self.gateway = spec.gateway
        self.vault = Vault(lambda: self.gateway.masker)
        self.caller: str | None = None  # for receipts
        self.held_up: str | None = None  # why a request is waiting for its provider
        self._agent = spec.agent
        self._fallbacks = Fallbacks(spec.agent.models, spec.gateway)
        self._emit = emit
        self._upstream = upstream
        self._spender = Spender(spec.id, Account(spec.agent.max_cost), spec.headroom)
        self._budget = SessionBudget(spec.gateway.ledger, self._spender, spec.agent.effort, emit)
        self._gauge = Gauge()
        self._bodies = BodyMasker(memory)

    @property
    def session(self) -> str:
        return self._spender.session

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
        """The estimate of its tokens that the context budget is held against."""
        return self._gauge.measure(request.parts).estimate

    def unmask(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """A tool call's arguments with the real values put back. Raises Withheld."""
        restored: dict[str, Any] = self.vault.restore(arguments)
        return restored

    def set_limits(self, max_cost: float | None, context_budget: int | None) -> None:
        self._spender.account.cost = max_cost
        self._agent = attrs.evolve(self._agent, context_budget=context_budget)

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
            delivery = self._prepare(model, request, allowed)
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
            delivery.apply_policy(self.gateway, self._agent)
            if self._budget.wants_count(delivery.model, delivery.size, delivery.cap):
                await self._count(delivery)
            reply = await self._send_with_retries(delivery, sink, allow_empty)
            if reply.finish == "length" and delivery.shortened:
                spent = "the run's budget" if delivery.shortened == "budget" else "`max_cost`"
                raise SessionFailed(
                    delivery.shortened,
                    f"{spent} ran out: the reply was cut at the {delivery.output} tokens left",
                )
            return reply
        except SessionFailed as failed:
            if not isinstance(failed, ProviderFailed):
                delivery.reasons.append(getattr(failed, "objection", failed.cause))
            raise
        except BaseException:  # cancelled, or the client of a listener left
            delivery.reasons.append("cancelled")
            raise
        finally:
            await self._account_for(delivery)

    async def _count(self, delivery: Delivery) -> None:
        """Tighten the bound on the input by the provider's own count, if that can be had."""
        model, request, screened = delivery.model, delivery.request, delivery.screened
        counting = count_request(model, request.path, screened.body)
        if counting is None:
            return
        path, body = counting
        headers = delivery.headers(self.gateway)
        try:
            with suppress(SendFailure):
                page = await self._upstream.get(model, path, headers, body)
                delivery.size = counted(delivery.size, page)
        finally:
            # The same text left, under the same policy, but nothing was generated or charged.
            receipt = attrs.evolve(
                delivery.receipt(self.session, self.caller, self.gateway.mode),
                route=path,
                sha256=hashlib.sha256(body).hexdigest(),
                decision="sent",
                reasons=(),
            )
            with trio.CancelScope(shield=True):
                await self.gateway.on_receipt(receipt)

    def _priced(self, model: Model) -> Model:
        """Under a cost limit, give a model with no known price its maker's dearest."""
        gateway = self.gateway
        if not gateway.ledger.limits_cost and self._spender.account.cost is None:
            return model
        model = model.under_cost_limit()
        # A model that the role names was warned of before the run.
        picked_by_program = any(not own.name for own in self._agent.models)
        warning = model.price_warning
        if picked_by_program and warning and warning not in gateway.warned:
            gateway.warned.add(warning)
            if gateway.warn:
                gateway.warn(warning)
            else:
                self._emit(Notice(warning))
        return model

    def _prepare(self, model: Model, request: Request, allowed: Callable[[], bool]) -> Delivery:
        size = self._gauge.measure(request.parts)
        cap = self._budget.cap_for(model, request, size)
        output = cap.wanted if cap else None
        plain = request.render(output)
        screened = self._screen(model, request, plain)
        size = attrs.evolve(size, bound=size.bound + max(0, len(screened.body) - len(plain)))
        return Delivery(model, request, allowed, size, cap, output, self.gateway.masker, screened)

    def _screen(self, model: Model, request: Request, body: bytes) -> Screened:
        route = model.base_url, request.path, model.name
        screened = self._bodies.screen(body, self.gateway.masker, route)
        self.vault.keep(screened.findings)
        return screened

    async def _send_with_retries(self, delivery: Delivery, sink: Sink, allow_empty: bool) -> Reply:
        model, gateway = delivery.model, self.gateway
        outage = self._fallbacks.outage_of(model)
        retries = Retries(model, gateway.lane_for(model), gateway.deadline, outage)
        may_renew = model.key_command is not None
        if outage and outage.next_send > trio.current_time():  # after an `Interrupted`
            await self._sleep(outage.next_send - trio.current_time(), outage.reason)
        while True:
            try:
                reply = await self._send_once(delivery, sink, allow_empty)
            except SendFailure as error:
                failure = error
            else:
                self._learn_from_reply(delivery)
                return reply
            delivery.reasons.append(failure.kind)
            if failure.kind == "auth" and may_renew and not sink.committed:
                may_renew = False
                if await self._renew_key(delivery, failure):
                    sink.discard()
                    continue
            reason = describe(model, failure, gateway)
            if field := refused_field(delivery.request, failure):
                if not field.dispensable:
                    raise ProviderFailed(failure, f"{reason}; {field.remedy}")
                self._leave_out(delivery, field)
                sink.discard()
                continue
            if hint := hint_for(delivery.request, failure):
                reason += f"; {hint}"
            try:
                wait, reason = retries.after(failure, reason, can_resend=not sink.committed)
            except Interrupted as interrupted:
                self._emit(interrupted.reset)
                raise
            sink.discard()
            lost = failure.seconds if outage else 0
            await self._wait(wait, reason, lost)

    def _leave_out(self, delivery: Delivery, field: Field) -> None:
        delivery.left_out.append(field)
        request = delivery.request = without(delivery.request, [field.path])
        delivery.screened = self._screen(delivery.model, request, request.render(delivery.output))

    def _learn_from_reply(self, delivery: Delivery) -> None:
        """The model is up, and what was left out is now known to be what it refused."""
        model = delivery.model
        self._fallbacks.note_reply(model)
        refused = self.gateway.lane_for(model).refused_fields
        for field in delivery.left_out:
            if field.path not in refused:
                refused.add(field.path)
                going_on = f"model {model.label} refuses `{field.path}`, so it is no longer sent"
                self._emit(Notice(f"{going_on}; {field.remedy} from the start"))

    async def _renew_key(self, delivery: Delivery, failure: SendFailure) -> bool:
        try:
            return await self.gateway.renew_key(delivery.model, delivery.key)
        except SetupError as error:
            raise ProviderFailed(failure, f"a key was refused, and {error}") from None

    async def _wait(self, seconds: float, reason: str, lost: float = 0) -> None:
        self._emit(Reset(reason, round(seconds, 1), lost))
        await self._sleep(seconds, reason)

    async def _sleep(self, seconds: float, reason: str) -> None:
        self.held_up = reason
        await trio.sleep(seconds)
        self.held_up = None

    async def _send_once(self, delivery: Delivery, sink: Sink, allow_empty: bool) -> Reply:
        model, request = delivery.model, delivery.request
        lane = self.gateway.lane_for(model)
        async with lane.slots:
            while wait := lane.wait():
                await self._wait(wait, lane.reason)
            async with self._budget.reserve(model, delivery.size, delivery.cap) as hold:
                await trio.lowlevel.checkpoint_if_cancelled()
                delivery.apply_policy(self.gateway, self._agent)
                if hold.output != delivery.output:
                    delivery.output, delivery.shortened = hold.output, hold.shortened
                    delivery.screened = self._screen(model, request, request.render(hold.output))
                # A retry sends the same bytes, unless what is left no longer covers their cap.
                delivery.cap = Cap(hold.output, hold.output) if hold.output else None
                return await self._exchange(delivery, hold, sink, allow_empty)

    async def _exchange(
        self, delivery: Delivery, hold: Hold, sink: Sink, allow_empty: bool
    ) -> Reply:
        model, request = delivery.model, delivery.request
        delivery.key, self.held_up = self.gateway.key_for(model), None
        exchange = Exchange(
            model.url(request.path),
            delivery.headers(self.gateway),
            delivery.screened.body,
            WIRES[model.api].reader(),
        )
        patience = timeouts_for(model, self._agent.idle_timeout, stream=request.stream)
        try:
            await self._upstream.run(model, exchange, sink, patience)
            if exchange.reader.counts:
                self._gauge.learn(request.parts, exchange.reader.counts)
            reply = exchange.reader.reply()
            said = reply.message.text.strip() or reply.message.calls
            if not (said or allow_empty or reply.finish != "stop"):
                raise SendFailure("broken", "the reply was empty")
            exchange.outcome = "ok"
            return reply
        except SendFailure as failure:
            exchange.outcome = hold.failure = failure.kind
            failure.request_id = exchange.request_id
            failure.billed, failure.seconds = exchange.reached, exchange.elapsed()
            raise
        finally:
            hold.used = charge(model, exchange, delivery.size, hold)
            delivery.usage += hold.used
            delivery.attempts.append(exchange.record())

    async def _account_for(self, delivery: Delivery) -> None:
        if delivery.attempts:
            limit = context_limit(self._agent, delivery.model)
            self._emit(Spent(delivery.model.label, delivery.usage, limit))
        receipt = delivery.receipt(self.session, self.caller, self.gateway.mode)
        with trio.CancelScope(shield=True):
            await self.gateway.on_receipt(receipt)


@asynccontextmanager
async def open_gateway_client(
    spec: SessionSpec, emit: Callable[[Event], None]
) -> AsyncIterator[GatewayClient]:
    async with aclosing(Upstream(spec.gateway.environ)) as upstream:
        yield GatewayClient(spec, emit, upstream)
