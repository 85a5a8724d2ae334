"""Reserve, send, settle: how a limit holds across parallel sessions, retries and crashes."""

import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import attrs
import trio

from workers.errors import SessionFailed
from workers.events import Cause, Usage
from workers.gateway.budget.account import Account, Claim, Prompt
from workers.gateway.budget.caps import Cap
from workers.models import Model

# Paying for a whole prompt to get less than this is waste.
LEAST_OUTPUT = 64
_STRANDED = 0.05  # with more than this part of a limit left, a shorter history is worth a try
_LIMIT_NAMES = {"budget": "the run's budget", "session_cost": "the session's `max_cost`"}


class HistoryTooCostly(SessionFailed):
    """A limit has money left, but not enough to cover this history if the cache were to miss."""

    def __init__(self, cause: Cause, reason: str, affordable: int) -> None:
        super().__init__(cause, reason)
        self.affordable = affordable  # the input tokens that what is left would pay for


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
    failure: str | None = None  # its class, if the send failed


@attrs.frozen
class Spender:
    """A session, as the ledger knows it."""

    session: str
    account: Account
    headroom: float = 0.0  # the fraction of each run limit that it must leave unspent

    @property
    def share(self) -> float:
        return 1 - self.headroom


@attrs.define
class Hold:
    """Leave to send once. Whoever sends sets `used`, which is what is settled."""

    output: int | None  # the cap to write into the request
    worst: Usage
    binding: bool
    shortened: Cause | None  # the limit that made the cap lower than the least that was wanted
    used: Usage = attrs.Factory(Usage)
    failure: str | None = None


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
        self._sharers = 0

    @property
    def spent(self) -> Usage:
        return self._run.spent

    @spent.setter
    def spent(self, usage: Usage) -> None:
        """Replace the total, to take in what earlier engines or other machines have spent."""
        self._run.spent = usage

    @property
    def limits_cost(self) -> bool:
        return self._run.cost is not None

    def binds(self, spender: Spender, model: Model) -> bool:
        """Whether any limit rests on what this session sends to this model."""
        return self._run.limits(model) or spender.account.limits(model)

    @contextmanager
    def sharer(self) -> Iterator[None]:
        """Count one more session that is at work or about to be, for as long as the block lasts.

        A request is held to its fair part of what is left, so that the others can send too.
        """
        self._sharers += 1
        try:
            yield
        finally:
            self._sharers -= 1

    def is_tight(self, spender: Spender, prompt: Prompt, cap: Cap) -> bool:
        """Return whether this request's fair part is less than the least that it wants."""
        return self._room(spender, prompt, self._ways()) < cap.least

    @asynccontextmanager
    async def reserve(
        self,
        spender: Spender,
        prompt: Prompt,
        cap: Cap | None,
        on_wait: Callable[[str], None] = lambda reason: None,
    ) -> AsyncIterator[Hold]:
        """Hold the worst case of one send, and settle it however the block is left.

        Only a request that no limit rests on can do without a `cap`.
        """
        model, accounts = prompt.model, (self._run, spender.account)
        binding = self.binds(spender, model)
        output = cap.wanted if cap else None
        shortened = None
        if binding:
            assert cap is not None
            async with self._queue:
                output, shortened = await self._admit(spender, prompt, cap, on_wait)
        cost = model.price.worst_cost(prompt.tokens, output or 0) if model.price else None
        hold = Hold(output, Usage(prompt.tokens, 0, output or 0, cost, True), binding, shortened)
        key = uuid.uuid4().hex
        for account in accounts:
            account.held[key] = Claim(hold.worst, prompt.discount)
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
                settled = Settled(key, spender.session, model.label, hold.used, hold.failure)
                await self._record(settled)

    def _ways(self) -> int:
        """Return how many requests the free part of the run's limits should serve."""
        not_sending = self._sharers - len(self._run.held)
        queued = self._queue.statistics().tasks_waiting + 1
        return max(not_sending, queued)

    def _room(self, spender: Spender, prompt: Prompt, ways: int = 1) -> float:
        for_run = self._run.output_left(prompt, spender.share, ways)
        return min(for_run, spender.account.output_left(prompt))

    async def _admit(
        self, spender: Spender, prompt: Prompt, cap: Cap, on_wait: Callable[[str], None]
    ) -> tuple[int, Cause | None]:
        """Return the output cap, and the limit that has forced it below `cap.least`, if any.

        That happens only when no reservation could still give money back.
        """
        while (room := self._room(spender, prompt)) < cap.least:
            by_run = self._run.output_left(prompt, spender.share) <= room
            tightest = self._run if by_run else spender.account
            cause: Cause = "budget" if by_run else "session_cost"
            if tightest.held:
                on_wait(
                    f"{_LIMIT_NAMES[cause]} holds a request back until others have ended: "
                    f"{tightest.describe()}, and the rest is reserved"
                )
                await self._released.wait()
            elif room >= LEAST_OUTPUT:
                return int(room), cause
            else:
                raise _refusal(tightest, cause, prompt, spender.share if by_run else 1.0)
        fair = self._room(spender, prompt, self._ways())
        return int(min(cap.wanted, max(fair, cap.least))), None


def _refusal(account: Account, cause: Cause, prompt: Prompt, share: float) -> SessionFailed:
    model = prompt.model
    if account.cost is not None and model.price is None:
        reason = f"{model.name} has no known price, so no cost limit can hold; set `price`"
        return SessionFailed(cause, reason)
    if account.cost is not None and account.spent.cost_usd is None:
        return SessionFailed(
            cause,
            "earlier requests had no known price, so no cost limit can hold; remove the limit, "
            "or start afresh with a `price`",
        )
    reason = (
        f"{_LIMIT_NAMES[cause]} cannot cover another request of up to {prompt.tokens} input "
        f"tokens: {account.describe()}"
    )
    if share < 1:
        reason += f", and {1 - share:.0%} is kept for judging"
    free = account.money_free(share)
    if account.cost and prompt.discount and account.cost * share * _STRANDED < free:
        affordable = prompt.tokens * free / prompt.worst_cost
        if affordable < prompt.tokens:
            return HistoryTooCostly(cause, reason, int(affordable))
    return SessionFailed(cause, reason)
