"""Tokens and cost, as every report words them."""

from engine.text import dollars
from workers import Usage


def describe_cost(usage: Usage) -> str:
    return "cost unknown" if usage.cost_usd is None else dollars(usage.cost_usd)


def describe_usage(usage: Usage) -> str:
    about = "about " if usage.estimated else ""
    return f"{about}{usage.input_tokens + usage.output_tokens:,} tokens, {describe_cost(usage)}"
