"""A role's settings."""

from collections.abc import Mapping
from pathlib import Path

import attrs

from workers.models import Model
from workers.shell import Shell
from workers.wire.messages import Assistant


@attrs.frozen(kw_only=True)
class Agent:
    backend: str = "http"
    model: Model | None = None
    command: str | None = None  # shell text; for a CLI, a path
    env: Mapping[str, str] = attrs.field(factory=dict, hash=False)  # more for the command
    script: Path | None = None
    context_budget: int | None = None
    timeout: float = 1800
    idle_timeout: float | None = None
    max_turns: int = 100
    max_cost: float | None = None
    temperature: float | None = None
    effort: str | None = None
    allow: tuple[str, ...] | None = None  # tool names or patterns; None allows every tool
    deny: tuple[str, ...] = ()
    before_tool: tuple[Shell, ...] = ()
    after_tool: tuple[Shell, ...] = ()
    mcp: Mapping[str, Shell] = attrs.field(factory=dict, hash=False)
    fallback: tuple[Model, ...] = ()
    login: bool = False
    in_image: bool = False  # Its programs are those of a container's image, and not the host's.
    # The turns of `script`, attempt by attempt. `prepare_agent` fills it.
    replay: tuple[tuple[Assistant, ...], ...] = attrs.field(default=(), repr=False)

    @property
    def models(self) -> tuple[Model, ...]:
        """Its model, and then its fallbacks."""
        return (self.model, *self.fallback) if self.model else ()


def context_limit(agent: Agent, model: Model | None = None) -> int | None:
    """The most input tokens of one request: as set if that fits, else the context less a reply."""
    model = model or agent.model
    return model.input_limit(agent.context_budget) if model else agent.context_budget
