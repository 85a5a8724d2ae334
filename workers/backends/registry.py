"""Finds a backend by its name. Each is imported only when it is asked for."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

from sandbox import Box
from workers.agent import Agent
from workers.backends.base import Backend
from workers.errors import SetupError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_ENTRY_POINTS = "mission_engine.backends"
# Each backend's module in this package, which holds it as `BACKEND`. Every other list of backends
# and of their files is derived from this one. `engine init` prefers the earlier agent CLIs.
_BUILT_IN = {
    "http": "http",
    "single": "single",
    "script": "script",
    "claude": "programs.claude",
    "codex": "programs.codex",
    "gemini": "programs.gemini",
    "opencode": "programs.opencode",
    "droid": "programs.droid",
    "kimi": "programs.kimi",
    "acp": "programs.acp",
    "command": "programs.command",
}


def backend_names(*, installed: bool = True) -> tuple[str, ...]:
    """Those built in and, unless that is turned off, those of other packages, a slower search."""
    return tuple(dict.fromkeys([*_BUILT_IN, *(_plugins() if installed else ())]))


def backend_for(name: str) -> Backend:
    """Return the backend of this name. Raises SetupError if it is unknown or does not load."""
    if name in _BUILT_IN:
        backend: Backend = importlib.import_module(f"workers.backends.{_BUILT_IN[name]}").BACKEND
        return backend
    if name not in _plugins():
        known = ", ".join(backend_names())
        raise SetupError(f"there is no backend `{name}`; use one of {known}", key="backend")
    point = _plugins()[name]
    try:
        loaded = point.load()
    except Exception as error:  # another package's code can fail in any way
        raise SetupError(
            f"the backend `{name}` did not load from {point.value}: {error!r}; mend or reinstall "
            "its package",
            key="backend",
        ) from error
    if not isinstance(loaded, Backend):
        raise SetupError(
            f"the entry point of the backend `{name}` must name an instance of workers.Backend, "
            f"and {point.value} is not one",
            key="backend",
        )
    return loaded


def prepare_agent(agent: Agent, environ: Mapping[str, str]) -> Agent:
    """Refuse what the backend cannot do, with SetupError, and fill in its defaults."""
    return backend_for(agent.backend).prepare(agent, environ)


def agent_programs(agent: Agent) -> tuple[str, ...]:
    """The programs that a prepared agent's sandbox must be able to launch."""
    return backend_for(agent.backend).programs(agent)


def agent_hidden(agent: Agent) -> tuple[str, ...]:
    """Names that its checkout must not hold, from the top down to the working folder."""
    return backend_for(agent.backend).hidden(agent)


def agent_hosts(agent: Agent) -> tuple[str, ...]:
    """The hosts that its sandbox must reach, because it does not use the gateway."""
    return backend_for(agent.backend).hosts(agent)


def check_metering(agent: Agent, *, cost: bool, tokens: bool) -> str | None:
    """A warning of what is not metered. Raises SetupError if a limit of the run cannot hold."""
    return backend_for(agent.backend).check_metering(agent, cost=cost, tokens=tokens)


async def probe_agent(agent: Agent, box: Box) -> None:
    """Raise SetupError unless a prepared agent's CLI starts inside the sandbox."""
    await backend_for(agent.backend).probe(agent, box)


@functools.cache
def _plugins() -> dict[str, EntryPoint]:
    from importlib.metadata import entry_points

    return {point.name: point for point in entry_points(group=_ENTRY_POINTS)}
