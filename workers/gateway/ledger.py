"""Reserve, send, settle: how a limit holds across parallel sessions, retries and crashes."""

from __future__ import annotations

import math
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import attrs
import trio

from workers.errors import SessionFailed
from workers.events import Cause, Usage
from workers.models import Model

# Paying for a whole prompt to get less than this is waste.
LEAST_OUTPUT = 64


@attrs.frozen
class Reserved:
    """The most that a send can use. If it is never settled, it counts as spent."""

    id: str
    session: str
    model: str
    usage: Usage
    binding: bool = True  # False when no limit rests on it, so that it need not be durable


@attrs.frozen
class Settled:
    """What the send of the reservation `id` did use."""

    id: str
    session: str
    model: str
    usage: Usage


@attrs.define
class Account:
    """Limits, and what stands against them. The run has one, and so has each session."""

    cost: float | None
    tokens: int | None = None
    spent: Usage = attrs.Factory(Usage)
    held: dict[str, Usage] = attrs.Factory(dict)

    def limits(self, model: Model) -> bool:
        return self.tokens is not None or (self.cost is not None and not model.free)

    def output_left(self, model: Model, input_tokens: int, share: float = 1.0) -> float:
        """The output tokens that `share` of the limits still covers, after this input."""
        if not self.limits(model):
            return math.inf
        used = sum(self.held.values(), self.spent)
        left = math.inf
        if self.tokens is not None:
            left = self.tokens * share - used.input_tokens - used.output_tokens - input_tokens
        if self.cost is None or model.free:
            return left
        if model.price is None or used.cost_usd is None:
            return 0
        money = self.cost * share - used.cost_usd - model.price.worst_cost(input_tokens, 0)
        if money < 0:
            return 0
        rate = model.price.at(input_tokens).output / 1e6
        return min(left, money / rate) if rate else left

    def describe(self) -> str:
        parts = []
        if self.cost is not None:
            parts.append(f"${self.spent.cost_usd or 0:.4f} of ${self.cost:g}")
        if self.tokens is not None:
            used = self.spent.input_tokens + self.spent.output_tokens
            parts.append(f"{used} of {self.tokens} tokens")
        return " and ".join(parts) + " spent"


@attrs.frozen
class Spender:
    """A session, as the ledger knows it."""

    session: str
    account: Account
    headroom: float = 0.0  # the fraction of each run limit that it must leave unspent


@attrs.define
class Hold:
    """Leave to send once. Whoever sends sets `used`, which is what is settled."""

    output: int | None  # the cap to write into the request
    worst: Usage
    binding: bool
    shortened: Cause | None  # the limit that made the cap lower than was asked for
    used: Usage = attrs.Factory(Usage)


async def _keep_no_record(entry: Reserved | Settled) -> None:
    pass


class Ledger:
    """The run's spend. `record` must have made an entry durable by the time it returns."""

    def __init__(
        self,
        cost: float | None = None,
        tokens: int | None = None,
        spent: Usage = Usage(),  # noqa: B008
        record: Callable[[Reserved | Settled], Awaitable[None]] = _keep_no_record,
    ) -> None:
        self._run = Account(cost, tokens, spent)
        self._record = record
        self._queue = trio.StrictFIFOLock()
        self._released = trio.Event()

    @property
    def spent(self) -> Usage:
        return self._run.spent

    @spent.setter
    def spent(self, usage: Usage) -> None:
        """For what was spent out of this ledger's sight."""
        self._run.spent = usage

    @property
    def limits_cost(self) -> bool:
        return self._run.cost is not None

    def binds(self, spender: Spender, model: Model) -> bool:
        """Whether any limit rests on what this session sends to this model."""
        return self._run.limits(model) or spender.account.limits(model)

    @asynccontextmanager
    async def reserve(
        self, spender: Spender, model: Model, input_tokens: int, output: int | None
    ) -> AsyncIterator[Hold]:
        """Hold the worst case of one send, and settle it however the block is left."""
        accounts = (self._run, spender.account)
        binding = self.binds(spender, model)
        shortened = None
        if binding:
            async with self._queue:
                output, shortened = await self._admit(spender, model, input_tokens, output)
        cost = model.price.worst_cost(input_tokens, output or 0) if model.price else None
        hold = Hold(output, Usage(input_tokens, 0, output or 0, cost, True), binding, shortened)
        key = uuid.uuid4().hex
        for account in accounts:
            account.held[key] = hold.worst
        try:
            await self._record(Reserved(key, spender.session, model.label, hold.worst, binding))
            yield hold
        finally:
            for account in accounts:
                del account.held[key]
                account.spent += hold.used
            self._released.set()
            self._released = trio.Event()
            with trio.CancelScope(shield=True):
                await self._record(Settled(key, spender.session, model.label, hold.used))

    async def _admit(
        self, spender: Spender, model: Model, input_tokens: int, output: int | None
    ) -> tuple[int, Cause | None]:
        """The output cap. It is lowered only when no reservation could still give money back."""
        wanted = output or model.room_to_answer
        while True:
            for_run = self._run.output_left(model, input_tokens, 1 - spender.headroom)
            for_session = spender.account.output_left(model, input_tokens)
            left = min(for_run, for_session)
            if left >= wanted:
                return wanted, None
            tightest = self._run if for_run <= for_session else spender.account
            if not tightest.held:
                break
            await self._released.wait()
        cause: Cause = "budget" if tightest is self._run else "session_cost"
        if left >= LEAST_OUTPUT:
            return int(left), cause
        if tightest.cost is not None and model.price is None:
            raise SessionFailed(
                cause, f"{model.name} has no known price, so no cost limit can hold; set `price`"
            )
        if tightest.cost is not None and tightest.spent.cost_usd is None:
            raise SessionFailed(
                cause,
                "earlier requests had no known price, so no cost limit can hold; remove the limit, "
                "or start afresh with a `price`",
            )
        limit = "the run's budget" if cause == "budget" else "the session's `max_cost`"
        kept = cause == "budget" and spender.headroom
        raise SessionFailed(
            cause,
            f"{limit} cannot cover another request of up to {input_tokens} input tokens: "
            + tightest.describe()
            + (f", and {spender.headroom:.0%} is kept for judging" if kept else ""),
        )
