"""The wire format of each `api`."""

from workers.models import Model
from workers.wire import anthropic, chat, gemini, openai, responses
from workers.wire.format import Wire

WIRES: dict[str, Wire] = {
    "chat": chat.WIRE,
    "responses": responses.WIRE,
    "anthropic": anthropic.WIRE,
    "gemini": gemini.WIRE,
    "embedded": chat.WIRE,
}


def key_headers(model: Model, key: str | None) -> dict[str, str]:
    """Return the headers that the model's wire requires, with the key where the model wants it."""
    wire = WIRES[model.api]
    if model.auth == "bearer":
        return wire.headers(None) | openai.bearer(key)
    if model.auth == "api-key" and key:
        return wire.headers(None) | {"api-key": key}
    return wire.headers(key)
