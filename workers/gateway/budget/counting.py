"""Asks a provider how many tokens a request holds. That is free, and far tighter than our bound."""

from workers.gateway.budget.gauge import TEMPLATE_TOKENS, Size
from workers.models import Model
from workers.wire.jsontext import decode_object, encode
from workers.wire.registry import WIRES

# A counting route refuses the fields that only bear on the reply.
_COUNTED_FIELDS = {
    "anthropic": ("model", "system", "tools", "tool_choice", "messages", "thinking"),
    "responses": ("model", "instructions", "tools", "tool_choice", "input", "text", "reasoning"),
    "gemini": ("systemInstruction", "tools", "toolConfig", "contents"),
}
_MARGIN = 1.05  # providers call their count an estimate


def count_request(model: Model, path: str, body: bytes) -> tuple[str, bytes] | None:
    """Return the path and body that count a request, or None if its provider has no such route."""
    request = decode_object(body)
    route = WIRES[model.api].passthrough.count_path
    if not model.hosted or request is None or route is None:
        return None
    counted = {key: request[key] for key in _COUNTED_FIELDS[model.api] if key in request}
    if model.api != "gemini":
        return route, encode(counted)
    resource = path.rpartition(":")[0]
    wrapped = {"generateContentRequest": {"model": resource.removeprefix("/"), **counted}}
    return resource + route, encode(wrapped)


def counted(size: Size, reply: bytes) -> Size:
    """Return the size with its bound lowered to the count in the reply, if that holds one."""
    fields = decode_object(reply) or {}
    count = fields.get("input_tokens", fields.get("totalTokens"))
    if type(count) is not int or count < size.estimate // 2:  # too low to be of this request
        return size
    bound = min(size.bound, int(count * _MARGIN) + TEMPLATE_TOKENS)
    return Size(size.estimate, bound, min(size.cached, bound))
