"""All that the gateway's client knows of the session that it serves."""

import attrs

from workers.models import Model

# The shell tools of a program that the engine does not know.
USUAL_SHELL_TOOLS = ("run", "bash", "shell")


@attrs.frozen(kw_only=True)
class ClientSettings:
    session: str  # its id, in receipts and in the ledger
    models: tuple[Model, ...] = ()  # its own, and then its fallbacks
    max_cost: float | None = None
    context_budget: int | None = None
    headroom: float = 0.0  # the fraction of each run limit to leave unspent
    effort: str | None = None
    idle_timeout: float | None = None
    shell_tools: tuple[str, ...] = ()  # whose results `gateway.compress` shortens
