"""The fields that the engine adds to its own requests unasked, and that a server may refuse."""

import re
from collections.abc import Collection, Sequence

import attrs

from workers.wire.base import Request
from workers.wire.failures import SendFailure
from workers.wire.jsontext import decode_object, encode


@attrs.frozen
class Field:
    path: str  # its keys, with dots between them; a list stands for each of its items
    quirk: str  # that leaves it out
    words: str  # a pattern for how a refusal names it
    dispensable: bool = True

    @property
    def remedy(self) -> str:
        return f"`quirks: {{{self.quirk}: false}}` in the model's entry leaves `{self.path}` out"


_CACHE_KEY = Field("prompt_cache_key", "cache_key", r"prompt_cache_key")
_FIELDS = (
    _CACHE_KEY,
    Field("stream_options", "stream_usage", r"stream_options|include_usage"),
    Field("cache_control", "cache_breakpoints", r"cache_control"),
    Field("system.cache_control", "cache_breakpoints", r"cache_control"),
    Field("tools.eager_input_streaming", "eager_tool_input", r"eager_input_streaming"),
    Field("include", "encrypted_reasoning", r"reasoning\.encrypted_content|[\"'`]include\b"),
    Field("reasoning.summary", "reasoning_summary", r"reasoning[. ]summar"),
    # Without it the provider may keep the user's code, so only the user may leave it out.
    Field("store", "stateless", r"[\"'`]store\b|\bstore[:\"'`]|: store\b", dispensable=False),
)


def refused_field(request: Request, failure: SendFailure) -> Field | None:
    """Return an optional field that the request holds and the refusal names."""
    if request.relayed or failure.kind != "request":
        return None
    said = failure.body.decode(errors="replace")
    for field in _FIELDS:
        if re.search(field.words, said) and _remove(_body(request, None), field.path.split(".")):
            return field
    return None


def hint_for(request: Request, failure: SendFailure) -> str | None:
    """For a refusal that names no field, point to the one that proxies most often refuse."""
    unexplained = not request.relayed and failure.kind == "request" and failure.status in (400, 422)
    if unexplained and _remove(_body(request, None), [_CACHE_KEY.path]):
        return f"if a proxy refused it, {_CACHE_KEY.remedy}"
    return None


def without(request: Request, paths: Collection[str]) -> Request:
    """Return one of the engine's own requests with these fields left out."""
    if request.relayed or not paths:
        return request
    removals = [path.split(".") for path in paths]

    def render(cap: int | None) -> bytes:
        body = _body(request, cap)
        for keys in removals:
            _remove(body, keys)
        return encode(body)

    return attrs.evolve(request, render=render)


def _body(request: Request, cap: int | None) -> object:
    return decode_object(request.render(cap))


def _remove(holder: object, keys: Sequence[str]) -> bool:
    """Delete what the keys lead to, and return whether there was any."""
    if isinstance(holder, list):
        removed = [_remove(item, keys) for item in holder]
        return any(removed)
    if not isinstance(holder, dict) or keys[0] not in holder:
        return False
    if len(keys) > 1:
        return _remove(holder[keys[0]], keys[1:])
    del holder[keys[0]]
    return True
