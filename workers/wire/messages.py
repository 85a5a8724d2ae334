"""A conversation, in no provider's format."""

from typing import Any, Literal

import attrs

from workers.attachments import Attachment


@attrs.frozen
class User:
    text: str
    media: tuple[Attachment, ...] = ()
    steering: bool = False  # a person sent it, so no summary may stand in for it


@attrs.frozen
class Call:
    id: str
    name: str
    arguments: str  # as the model wrote them, which need not be JSON


@attrs.frozen
class Piece:
    """A part of a turn as its provider laid it out. `fields` go back to it untouched."""

    kind: Literal["text", "call", "sealed"]  # the next of the calls; reasoning, often signed
    text: str = ""
    fields: dict[str, Any] = attrs.field(factory=dict, hash=False)


@attrs.frozen
class Assistant:
    text: str = ""
    calls: tuple[Call, ...] = ()
    cut: bool = False  # it ran into the output limit
    pieces: tuple[Piece, ...] = ()  # only where the provider sent fields of its own
    origin: str = ""  # the `Setting.origin` that it was written under
    refused: bool = False


@attrs.frozen
class Result:
    call_id: str
    name: str
    output: str
    failed: bool = False
    media: tuple[Attachment, ...] = ()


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
    cache_key: str | None = None
    origin: str = ""  # tells the turns whose signed parts this conversation can replay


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
    counts: Counts | None = None  # of this one send
