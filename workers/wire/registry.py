"""The wire format of each `api`."""

from workers.wire import anthropic, chat, gemini, responses
from workers.wire.base import Wire

WIRES: dict[str, Wire] = {
    "chat": chat.WIRE,
    "responses": responses.WIRE,
    "anthropic": anthropic.WIRE,
    "gemini": gemini.WIRE,
    "embedded": chat.WIRE,
}
