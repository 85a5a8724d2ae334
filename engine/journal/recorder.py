"""The sending end of the event queue, as those who produce events see it."""

from typing import Any, Protocol

from engine.journal.events import Event


class Recorder(Protocol):
    async def record(self, event: Event, *, durable: bool = False) -> None:
        """Add an event, and return once it counts."""

    async def post(self, event: Event) -> None:
        """Add an event that nothing waits on."""

    def post_soon(self, event: Event) -> None:
        """Post an event from a callback that cannot wait."""

    def warn(self, text: str) -> None:
        """Post a warning. Each text is kept once."""

    def add_receipt(self, receipt: dict[str, Any]) -> None: ...
