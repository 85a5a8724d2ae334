"""A conversation, in no provider's format."""

from __future__ import annotations

from typing import Any, Literal

import attrs


@attrs.frozen
class User:
    text: str


@attrs.frozen
class Call:
    id: str
    name: str
    arguments: str  # as the model wrote them, which need not be JSON


@attrs.frozen
class Assistant:
    text: str = ""
    calls: tuple[Call, ...] = ()
    cut: bool = False  # it ran into the output limit


@attrs.frozen
class Result:
    call_id: str
    name: str
    output: str
    failed: bool = False


Message = User | Assistant | Result


@attrs.frozen
class ToolSpec:
    name: str
    description: str
    schema: dict[str, Any]


@attrs.frozen(kw_only=True)
class Setting:
    """What stays the same in every request of a conversation."""

    system: str
    tools: tuple[ToolSpec, ...] = ()
    answer: ToolSpec | None = None  # the form that the reply's text must take
    stream: bool = True
    temperature: float | None = None
    effort: str | None = None


@attrs.frozen
class Counts:
    """Tokens as a provider reported them. `input` includes `cached` and `cache_written`."""

    input: int
    output: int
    cached: int = 0
    cache_written: int = 0


Finish = Literal["stop", "length", "refusal"]


@attrs.frozen
class Reply:
    """A response that arrived whole."""

    message: Assistant
    finish: Finish
