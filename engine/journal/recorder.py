"""The sending end of the event queue, as those who produce events see it."""

from typing import Any, Protocol

import attrs

from engine.journal.events import Event


class Recorder(Protocol):
    """Use `record` when the next step rests on the event, and `post` when nothing does."""

    async def record(self, *events: Event, durable: bool = False) -> None:
        """Add events in one write, and return once the run's state shows them.

        A durable event is on disk by then. It gets through from a cancelled task too.
        """

    async def post(self, event: Event) -> None:
        """Add an event, and wait only if the queue is full."""

    def post_soon(self, event: Event) -> None:
        """Post an event from a callback that cannot wait."""

    def warn(self, text: str) -> None:
        """Post a warning. Each text is kept once."""

    def add_receipt(self, receipt: dict[str, Any]) -> None:
        """Post a line of `receipts.jsonl`."""


@attrs.frozen
class WarningsOnly:
    """A recorder for what is tried outside any journal. It keeps warnings, and drops the rest."""

    warnings: list[str]

    async def record(self, *events: Event, durable: bool = False) -> None:
        pass

    async def post(self, event: Event) -> None:
        pass

    def post_soon(self, event: Event) -> None:
        pass

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def add_receipt(self, receipt: dict[str, Any]) -> None:
        pass
