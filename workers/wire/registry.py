"""The wire format of each `api`."""

from workers.wire import anthropic, chat
from workers.wire.base import Wire

WIRES: dict[str, Wire] = {"chat": chat.WIRE, "anthropic": anthropic.WIRE}
