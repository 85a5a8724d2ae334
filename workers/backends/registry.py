"""Finds a backend by its name. Each is imported only when a role uses it."""

from __future__ import annotations

import importlib
from collections.abc import Mapping

from sandbox import Box
from workers.agent import Agent
from workers.backends.base import Backend
from workers.errors import SetupError

_BUILT = ("http", "single", "claude", "command", "script")


def backend_for(name: str) -> Backend:
    if name not in _BUILT:
        raise SetupError(
            f"the backend `{name}` is not built; use one of {', '.join(_BUILT)}", key="backend"
        )
    backend: Backend = importlib.import_module(f"workers.backends.{name}").BACKEND
    return backend


def prepare_agent(agent: Agent, environ: Mapping[str, str]) -> Agent:
    """Refuse what the backend cannot do, with SetupError, and fill in its defaults."""
    return backend_for(agent.backend).prepare(agent, environ)


def agent_programs(agent: Agent) -> tuple[str, ...]:
    """The programs that a prepared agent's sandbox must be able to launch."""
    return backend_for(agent.backend).programs(agent)


async def probe_agent(agent: Agent, box: Box) -> None:
    """Raise SetupError unless a prepared agent's CLI starts inside the sandbox."""
    await backend_for(agent.backend).probe(agent, box)
