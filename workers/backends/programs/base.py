"""What the maker of a program's sandbox has to know."""

from __future__ import annotations

from workers.agent import Agent
from workers.backends.base import Backend


class ProgramBackend(Backend):
    def hidden(self, agent: Agent) -> tuple[str, ...]:
        """The repository's settings that the program cannot be told to ignore."""
        return ()

    def hosts(self, agent: Agent) -> tuple[str, ...]:
        return ()

    def check_metering(self, agent: Agent, *, cost: bool, tokens: bool) -> str | None:
        return None
