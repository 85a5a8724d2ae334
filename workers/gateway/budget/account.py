"""A limit on cost or tokens, and the arithmetic of what it still covers."""

import math

import attrs

from workers.events import Usage
from workers.models import Model


@attrs.frozen
class Claim:
    """What one send in flight can come to."""

    worst: Usage
    discount: float = 0.0  # USD less, if the provider's cache serves it as it did the last one


@attrs.frozen
class Prompt:
    """The input of a request, as the ledger needs to know it."""

    model: Model
    tokens: int  # at most
    cached: int = 0  # how many of them the provider's cache is likely to hold

    @property
    def worst_cost(self) -> float:
        return self.model.price.worst_cost(self.tokens, 0) if self.model.price else 0.0

    @property
    def discount(self) -> float:
        if self.model.price is None or not self.cached:
            return 0.0
        new = self.tokens - self.cached
        likely = self.model.price.cost(self.tokens, 0, cached=self.cached, written=new)
        return max(0.0, self.worst_cost - likely)


@attrs.define
class Account:
    """Limits, and what stands against them. The run has one, and so has each session."""

    cost: float | None
    tokens: int | None = None
    spent: Usage = attrs.Factory(Usage)
    held: dict[str, Claim] = attrs.Factory(dict)

    def limits(self, model: Model) -> bool:
        return self.tokens is not None or (self.cost is not None and not model.free)

    def output_left(self, prompt: Prompt, share: float = 1.0, ways: int = 1) -> float:
        """Return the output tokens that the limits still cover, after this prompt.

        What is free is first divided `ways` ways. `share` is the part of each limit to use.
        """
        by_tokens = self._output_by_tokens(prompt, share, ways)
        return min(by_tokens, self._output_by_cost(prompt, share, ways))

    def money_free(self, share: float, discount: float = 0.0) -> float:
        """Return the USD that one more send may risk, given the `discount` that it expects.

        The limit itself holds in the worst case. A share of it only has to hold if caches
        go on serving, or a long conversation would strand much of that share.
        """
        used = self._used().cost_usd
        if self.cost is None:
            return math.inf
        if used is None:
            return 0.0
        discounts = discount + sum(claim.discount for claim in self.held.values())
        return min(self.cost, self.cost * share + discounts) - used

    def describe(self) -> str:
        parts = []
        if self.cost is not None:
            parts.append(f"${self.spent.cost_usd or 0:.4f} of ${self.cost:g}")
        if self.tokens is not None:
            used = self.spent.input_tokens + self.spent.output_tokens
            parts.append(f"{used} of {self.tokens} tokens")
        return " and ".join(parts) + " spent"

    def _used(self) -> Usage:
        return sum((claim.worst for claim in self.held.values()), self.spent)

    def _output_by_tokens(self, prompt: Prompt, share: float, ways: int) -> float:
        if self.tokens is None:
            return math.inf
        used = self._used()
        free = self.tokens * share - used.input_tokens - used.output_tokens
        return free / ways - prompt.tokens

    def _output_by_cost(self, prompt: Prompt, share: float, ways: int) -> float:
        if self.cost is None or prompt.model.free:
            return math.inf
        if prompt.model.price is None or self._used().cost_usd is None:
            return 0
        money = self.money_free(share, prompt.discount) / ways - prompt.worst_cost
        if money < 0:
            return 0
        rate = prompt.model.price.at(prompt.tokens).output / 1e6
        return money / rate if rate else math.inf
