"""What tokens cost."""

from __future__ import annotations

import functools
import re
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

_GEMINI_PRO_WINDOW = 1_048_576  # which the price list leaves out
# Addresses that the price list does not know, each with one that it does know for the same seller.
_SAME_SELLER = (
    (r"^https://\w+\.api\.openai\.com\b", "https://api.openai.com"),
    (r"^https://[\w-]+\.api\.x\.ai\b", "https://api.x.ai"),
    (r"^https://bedrock-mantle\.([\w-]+)\.api\.aws\b", r"https://bedrock-runtime.\1.amazonaws.com"),
)
# Retired names that the list still has at their old price. Another model answers, at its own.
_REROUTED = {
    "x-ai": (
        (r"grok-3|grok-4-0709|grok-4(-1)?-fast-(non-)?reasoning", "grok-4.3"),
        (r"grok-code-fast-1", "grok-build-0.1"),
    )
}


def listed_names(base_url: str) -> list[str]:
    """Return the models that the table has for the provider at this address."""
    from genai_prices.data_snapshot import get_snapshot

    return [model.id for model in get_snapshot().find_provider(None, None, base_url).models]


def list_window(base_url: str, name: str) -> int | None:
    """The context window that the table gives for this model."""
    listed = _listing(base_url, name)
    if listed is None:
        return None
    if listed.context_window is None and re.fullmatch(r"gemini-[\d.]+-pro(-preview)?", listed.id):
        return _GEMINI_PRO_WINDOW
    return listed.context_window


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

    for pattern, known in _SAME_SELLER:
        base_url = re.sub(pattern, known, base_url)
    try:
        provider, listed = get_snapshot().find_provider_model(name, None, None, base_url)
    except LookupError:
        return None
    for pattern, successor in _REROUTED.get(provider.id, ()):
        if re.fullmatch(pattern, listed.id):
            return provider.find_model(successor) or listed
    return listed


def _rate_above(rate: Any, start: int) -> float | None:
    """One of the table's rates, which is absent, a number, or a base with tiers."""
    if rate is None:
        return None
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate))
