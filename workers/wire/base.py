"""What all wire formats share: a request, and the common part of reading a reply."""

import abc
import itertools
import json
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import attrs

from workers.events import Text
from workers.tokens import estimate_tokens
from workers.wire.failures import SendFailure, classify
from workers.wire.jsontext import TooDeep, clean, encode, parse_object
from workers.wire.messages import Assistant, Call, Counts, Finish, Piece, Reply
from workers.wire.sse import SSEDecoder

MAX_REPLY = 8 * 2**20
MAX_CALLS = 256
_MAX_PIECES = 4096
_MAX_COUNT = 10**9


@attrs.frozen(kw_only=True)
class Request:
    """A request whose body lacks only its output cap, which the ledger sets."""

    path: str  # after the base URL
    parts: Sequence[bytes]  # the input in pieces; one that was sent before is not counted again
    render: Callable[[int | None], bytes]  # the body, given the cap
    max_output: int | None
    stream: bool
    needs_cap: bool = False  # its API takes no request without one
    headers: Mapping[str, str] = attrs.field(factory=dict)
    relayed: bool = False  # a client wrote it, and not the engine
    saved_tokens: int = 0  # by `gateway.compress`
    masked: tuple[str, ...] = ()  # the kind of each secret that was masked before that


@attrs.define
class Draft:
    """A `Piece` that is still arriving."""

    kind: Literal["text", "call", "sealed"]
    fields: dict[str, Any] = attrs.Factory(dict)
    growing: dict[str, list[str]] = attrs.Factory(dict)  # fields that come in fragments
    fragments: list[str] = attrs.Factory(list)  # of the text, or of a call's arguments
    id: str = ""
    name: str = ""

    @property
    def text(self) -> str:
        return clean("".join(self.fragments))

    def piece(self) -> Piece:
        grown = {key: clean("".join(fragments)) for key, fragments in self.growing.items()}
        return Piece(self.kind, self.text if self.kind == "text" else "", self.fields | grown)


class Reader(abc.ABC):
    """Bytes in, a `Reply` out. It fails closed: whatever is not a whole reply is a SendFailure."""

    def __init__(self) -> None:
        self.data_events = 0
        self.counts: Counts | None = None  # the latest that were reported
        self.counts_final = False
        self.finish: Finish | None = None  # set by the terminal event
        self.closed = False  # nothing more will follow
        self._drafts: list[Draft] = []
        self._reasoning: list[str] = []
        self._deltas: list[tuple[bool, str]] = []  # whether it is reasoning, and the text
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
            raise SendFailure("oversized", marker, body=bytes(self._body))
        if self._body:
            self._read(self.read_document, bytes(self._body))
        return self._take_deltas()

    def reply(self) -> Reply:
        if self.finish is None:
            raise SendFailure("broken", "the reply was cut before its end")
        drafts = self._drafts
        text = clean("".join([f for d in drafts if d.kind == "text" for f in d.fragments]))
        calls = tuple(Call(clean(d.id), clean(d.name), d.text) for d in drafts if d.kind == "call")
        pieces = tuple(draft.piece() for draft in drafts)
        kept = pieces if any(piece.fields for piece in pieces) else ()
        turn = Assistant(text, calls, self.finish == "length", kept)
        return Reply(turn, self.finish, self.counts)

    def output_estimate(self) -> int:
        fragments = [fragment for draft in self._drafts for fragment in draft.fragments]
        return estimate_tokens("".join([*fragments, *self._reasoning]))

    def begin(self, kind: Literal["text", "call", "sealed"]) -> Draft:
        if len(self._drafts) == _MAX_PIECES:
            raise SendFailure("oversized", f"the reply has over {_MAX_PIECES} parts")
        self._drafts.append(Draft(kind))
        return self._drafts[-1]

    def add_text(self, text: str, draft: Draft | None = None) -> Draft:
        """Without a draft it goes on with the last piece, if that is text with no fields."""
        last = self._drafts[-1] if self._drafts else None
        if draft is None:
            draft = last if last and last.kind == "text" and not last.fields else self.begin("text")
        if self._admit(text):
            draft.fragments.append(text)
            self._deltas.append((False, text))
        return draft

    def add_reasoning(self, text: str) -> None:
        """Reasoning to show. What must go back to the provider is a sealed piece."""
        self._reasoning.append(self._admit(text))
        self._deltas.append((True, text))

    def add_call(self, call_id: str, name: str) -> Draft:
        if sum(draft.kind == "call" for draft in self._drafts) == MAX_CALLS:
            raise SendFailure("oversized", f"the reply has over {MAX_CALLS} tool calls")
        call = self.begin("call")
        call.id, call.name = self._admit(call_id), self._admit(name)
        return call

    def add_arguments(self, call: Draft, fragment: object) -> None:
        """Takes a piece of JSON text, or the object that some servers send in its place."""
        if fragment is not None and fragment != "":
            text = fragment if isinstance(fragment, str) else encode(fragment).decode()
            call.fragments.append(self._admit(text))

    def keep(self, draft: Draft, fields: Mapping[str, Any]) -> None:
        """Fields of the provider's own, to go back to it as they are."""
        if fields:
            draft.fields |= json.loads(self._admit(encode(fields).decode()))

    def grow(self, draft: Draft, field: str, fragment: str) -> None:
        draft.growing.setdefault(field, []).append(self._admit(fragment))

    def _admit(self, text: object) -> str:
        if not isinstance(text, str):
            raise TypeError("not text")
        self._size += len(text) + 1
        if self._size > MAX_REPLY:
            raise SendFailure("oversized", "the reply is over 8 MiB")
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
        try:
            document = parse_object(data)
        except TooDeep as error:
            raise SendFailure("oversized", f"in the reply, {error}") from None
        except ValueError:
            raise SendFailure("broken", "the reply is not JSON", body=data) from None
        if document.get("error"):
            raise classify(200, data)
        try:
            read(document)
        except (AttributeError, LookupError, TypeError, ValueError):
            raise SendFailure("broken", "the reply does not follow its API", body=data) from None

    def _take_deltas(self) -> list[Text]:
        deltas, self._deltas = self._deltas, []
        return [
            Text("".join([text for _, text in run]), reasoning)
            for reasoning, run in itertools.groupby(deltas, operator.itemgetter(0))
        ]


def count(value: object) -> int:
    """A reported number of tokens. An absurd one must not reach the ledger."""
    if value is None:
        return 0
    if not isinstance(value, int | float) or not 0 <= value <= _MAX_COUNT:
        raise ValueError("not a token count")
    return int(value)


def position(value: object) -> int:
    """A reported index into a reply."""
    if type(value) is not int or not 0 <= value < _MAX_PIECES:
        raise ValueError("not an index")
    return value


def members(**fields: object) -> bytes:
    """The fields that are set, each with a comma before it, to be spliced into an object."""
    present = {key: value for key, value in fields.items() if value is not None}
    return b"," + encode(present)[1:-1] if present else b""
