"""What each wire format provides, and the part of reading a reply that they share."""

from __future__ import annotations

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import attrs

from workers.events import Text
from workers.models import Model
from workers.tokens import estimate_tokens
from workers.wire.failures import Failure, classify
from workers.wire.jsontext import clean, decode_object, encode
from workers.wire.messages import Assistant, Call, Counts, Finish, Message, Reply, Setting
from workers.wire.sse import SSEDecoder

MAX_REPLY = 8 * 2**20
MAX_CALLS = 256
_MAX_COUNT = 10**9


@attrs.frozen(kw_only=True)
class Request:
    """A request whose body lacks only its output cap, which the ledger sets."""

    path: str  # after the base URL
    parts: Sequence[bytes]  # the input in pieces; one that was sent before is not counted again
    render: Callable[[int | None], bytes]  # the body, given the cap
    max_output: int | None
    stream: bool
    headers: Mapping[str, str] = attrs.field(factory=dict)


@attrs.define
class DraftCall:
    id: str = ""
    name: str = ""
    arguments: list[str] = attrs.Factory(list)


class Reader(abc.ABC):
    """Bytes in, a `Reply` out. It fails closed: whatever is not a whole reply is a Failure."""

    def __init__(self) -> None:
        self.data_events = 0
        self.counts: Counts | None = None  # the latest that were reported
        self.counts_final = False
        self.finish: Finish | None = None  # set by the terminal event
        self.closed = False  # nothing more will follow
        self.calls: list[DraftCall] = []
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._deltas: list[Text] = []
        self._size = 0
        self._sse = SSEDecoder()
        self._streamed: bool | None = None
        self._body = bytearray()
        self._dropped = 0

    @abc.abstractmethod
    def read_event(self, event: dict[str, Any]) -> None: ...

    @abc.abstractmethod
    def read_document(self, document: dict[str, Any]) -> None:
        """Read a reply that was not streamed."""

    def feed(self, chunk: bytes) -> list[Text]:
        """Returns the text that this chunk brought."""
        if self._streamed is None:  # content types are too often wrong to go by
            if not chunk.strip():
                return []
            self._streamed = not chunk.lstrip().startswith((b"{", b"<"))
        if self._streamed:
            for data in self._sse.feed(chunk):
                self._read_data(data)
        else:
            self._body += chunk
            if (excess := len(self._body) - MAX_REPLY) > 0:
                del self._body[:excess]
                self._dropped += excess
        return self._take_deltas()

    def feed_end(self) -> list[Text]:
        """The body has ended, cleanly or not."""
        if self._dropped:
            marker = f"the reply is over 8 MiB [its first {self._dropped} bytes were dropped]"
            raise Failure("oversized", marker, body=bytes(self._body))
        if self._body:
            self._read(self.read_document, bytes(self._body))
        return self._take_deltas()

    def reply(self) -> Reply:
        if self.finish is None:
            raise Failure("broken", "the reply was cut before its end")
        calls = tuple(
            Call(clean(call.id), clean(call.name), clean("".join(call.arguments)))
            for call in self.calls
        )
        return Reply(
            Assistant(clean("".join(self._text)), calls, self.finish == "length"), self.finish
        )

    def output_estimate(self) -> int:
        arguments = [piece for call in self.calls for piece in call.arguments]
        return estimate_tokens("".join([*self._text, *self._reasoning, *arguments]))

    def add_text(self, text: str, *, reasoning: bool = False) -> None:
        (self._reasoning if reasoning else self._text).append(self._admit(text))
        self._deltas.append(Text(text, reasoning))

    def add_call(self, call_id: str, name: str) -> DraftCall:
        if len(self.calls) == MAX_CALLS:
            raise Failure("oversized", f"the reply has over {MAX_CALLS} tool calls")
        self.calls.append(DraftCall(self._admit(call_id), self._admit(name)))
        return self.calls[-1]

    def add_arguments(self, call: DraftCall, piece: object) -> None:
        """Takes a piece of JSON text, or the object that some servers send in its place."""
        if piece is not None and piece != "":
            text = piece if isinstance(piece, str) else encode(piece).decode()
            call.arguments.append(self._admit(text))

    def _admit(self, text: object) -> str:
        if not isinstance(text, str):
            raise TypeError("not text")
        self._size += len(text)
        if self._size > MAX_REPLY:
            raise Failure("oversized", "the reply is over 8 MiB")
        return text

    def _read_data(self, data: bytes) -> None:
        if self.closed:
            return
        self.data_events += 1
        if data == b"[DONE]":
            self.closed = True
        else:
            self._read(self.read_event, data)

    def _read(self, read: Callable[[dict[str, Any]], None], data: bytes) -> None:
        document = decode_object(data)
        if document is None:
            raise Failure("broken", "the reply is not JSON", body=data)
        if document.get("error"):
            raise classify(200, data)
        try:
            read(document)
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            raise Failure("broken", "the reply does not follow its API", body=data) from None

    def _take_deltas(self) -> list[Text]:
        deltas, self._deltas = self._deltas, []
        return deltas


def count(value: object) -> int:
    """A reported number of tokens. An absurd one must not reach the ledger."""
    if value is None:
        return 0
    if not isinstance(value, int | float) or not 0 <= value <= _MAX_COUNT:
        raise ValueError("not a token count")
    return int(value)


class Composer(Protocol):
    """Writes the requests of one conversation, encoding each message once."""

    def add(self, message: Message) -> None: ...

    def request(self) -> Request: ...


@attrs.frozen(kw_only=True)
class Passthrough:
    """How the listener relays a client that speaks this wire itself."""

    # The client's path and query (after the version), body and headers, and the model to ask for.
    request: Callable[[str, dict[str, Any], Mapping[str, str], Model], Request]
    path: str
    count_path: str | None = None  # where it asks for a token count
    error: Callable[[int, str], bytes]  # a body for this status and message
    overflow: Callable[[int, int], str]  # the message that makes a client compact


@attrs.frozen(kw_only=True)
class Wire:
    headers: Callable[[str | None], dict[str, str]]  # given the key
    reader: Callable[[], Reader]
    composer: Callable[[Model, Setting], Composer] | None = None
    passthrough: Passthrough | None = None


def members(**fields: object) -> bytes:
    """The fields that are set, each with a comma before it, to be spliced into an object."""
    present = {key: value for key, value in fields.items() if value is not None}
    return b"," + encode(present)[1:-1] if present else b""
