"""What one send is charged, however it ended."""

import attrs

from workers.events import Usage
from workers.gateway.budget.gauge import Size
from workers.gateway.budget.ledger import Hold
from workers.gateway.client.upstream import Exchange
from workers.models import Model
from workers.wire.messages import Counts


def charge(model: Model, exchange: Exchange, size: Size, hold: Hold) -> Usage:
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
