"""What tokens cost."""

from __future__ import annotations

import functools
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import attrs

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


@attrs.frozen
class Price:
    """USD per million tokens. Cache reads and writes cost as input unless they have a rate."""

    input: float
    output: float
    cached: float | None = None
    cache_write: float | None = None
    tiers: tuple[tuple[int, Price], ...] = ()  # rates for prompts longer than so many tokens

    def at(self, input_tokens: int) -> Price:
        """The rates for a prompt of this length."""
        return next((rates for start, rates in self.tiers[::-1] if input_tokens > start), self)

    def cost(self, input_tokens: int, output: int, cached: int = 0, written: int = 0) -> float:
        """`input_tokens` includes those read from the cache and those written to it."""
        rates = self.at(input_tokens)
        return (
            (input_tokens - cached - written) * rates.input
            + cached * (rates.input if rates.cached is None else rates.cached)
            + written * (rates.input if rates.cache_write is None else rates.cache_write)
            + output * rates.output
        ) / 1e6

    def worst_cost(self, input_tokens: int, output: int) -> float:
        """The cost if the cache does whatever is dearest."""
        return max(
            self.cost(input_tokens, output),
            self.cost(input_tokens, output, cached=input_tokens),
            self.cost(input_tokens, output, written=input_tokens),
        )


FREE = Price(0.0, 0.0)


def list_window(base_url: str, name: str) -> int | None:
    """The context window that the table gives for this model."""
    listed = _listing(base_url, name)
    return listed.context_window if listed else None


@functools.lru_cache(maxsize=256)
def list_price(base_url: str, name: str) -> Price | None:
    """What the provider at this address charges, by the table that `genai-prices` ships."""
    if (listed := _listing(base_url, name)) is None:
        return None
    prices = listed.get_prices(datetime.now(UTC))
    rates: list[Any] = [
        prices.input_mtok,
        prices.output_mtok,
        prices.cache_read_mtok,
        prices.cache_write_mtok,
    ]
    if rates[0] is None or rates[1] is None:
        return None

    def price_above(start: int) -> Price:
        given, answered, cached, written = (_rate_above(rate, start) for rate in rates)
        return Price(given or 0.0, answered or 0.0, cached, written)

    starts = sorted({tier.start for rate in rates for tier in getattr(rate, "tiers", ())})
    return attrs.evolve(price_above(0), tiers=tuple((at, price_above(at)) for at in starts))


def _listing(base_url: str, name: str) -> ModelInfo | None:
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider_model(name, None, None, base_url)[1]
    except LookupError:
        return None


def _rate_above(rate: Any, start: int) -> float | None:
    """One of the table's rates, which is absent, a number, or a base with tiers."""
    if rate is None:
        return None
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
