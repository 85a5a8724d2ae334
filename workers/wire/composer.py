"""The part of writing a conversation's requests that all wires share."""

import abc
import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

import attrs

from workers.attachments import Attachment
from workers.models import Model
from workers.wire.base import Request, members
from workers.wire.jsontext import Json, encode
from workers.wire.media import with_stand_ins
from workers.wire.messages import Assistant, Call, Message, Piece, Result, Setting, User

# What an effort comes to, for a model that takes a number of tokens.
THINKING_BUDGETS = {"none": 0, "minimal": 1024, "low": 2048, "medium": 8192, "high": 16_384}
# Google's documented signature for a call that another model made.
FOREIGN_SIGNATURE = "skip_thought_signature_validator"
_PORTABLE_ID = re.compile(r"[\w-]{1,40}", re.ASCII)


class Composer(abc.ABC):
    """Encodes each message once. A body is a fixed head, the messages, and a short tail."""

    list_name: ClassVar[str] = "messages"
    media_in_results: ClassVar[bool] = False
    needs_cap: ClassVar[bool] = False

    def __init__(self, model: Model, setting: Setting) -> None:
        self.model = model
        self.quirks = model.quirks
        self.setting = setting
        self._head = encode(present(self.head()) | {self.list_name: []}).removesuffix(b"]}")
        self._entries: list[bytes] = []
        self._parts = [self._head]
        self._awaited: dict[str, str] = {}  # the last turn's calls, and their ids on this wire
        self._results: list[Result] = []
        self._append(self.opening())

    @abc.abstractmethod
    def path(self) -> str: ...

    @abc.abstractmethod
    def head(self) -> Json:
        """The fields before the messages. One that is None is left out."""

    @abc.abstractmethod
    def tail(self, cap: int | None) -> Json:
        """The fields that depend on the output cap."""

    def opening(self) -> list[Json]:
        return []

    @abc.abstractmethod
    def user(self, text: str, media: Sequence[Attachment]) -> Json: ...

    @abc.abstractmethod
    def assistant(self, pieces: Sequence[tuple[Piece, Call | None]]) -> list[Json]:
        """A turn in its order. A piece of the kind `call` comes with its call."""

    @abc.abstractmethod
    def results(self, results: Sequence[Result]) -> list[Json]:
        """All the results of one turn."""

    def add(self, message: Message) -> None:
        if isinstance(message, Result):
            call_id = self._awaited.pop(message.call_id)
            output, media = self._viewable(message.output, message.media)
            self._results.append(attrs.evolve(message, call_id=call_id, output=output, media=media))
            if not self._awaited:
                self._append_results()
            return
        self._require_pairing()
        if isinstance(message, User):
            self._append([self.user(*self._viewable(message.text, message.media))])
        else:
            self._append(self.assistant(list(self._laid_out(message))))

    def request(self) -> Request:
        self._require_pairing()
        entries = tuple(self._entries)
        return Request(
            path=self.path(),
            parts=tuple(self._parts),
            render=lambda cap: (
                b"%b%b]%b}" % (self._head, b",".join(entries), members(**self.tail(cap)))
            ),
            max_output=self.model.max_output,
            stream=self.setting.stream,
            needs_cap=self.needs_cap,
        )

    def _require_pairing(self) -> None:
        if self._awaited:
            raise AssertionError(f"calls have no result: {', '.join(self._awaited)}")

    def _laid_out(self, turn: Assistant) -> Iterator[tuple[Piece, Call | None]]:
        """A provider's own fields go back only to the model that sent them."""
        own = turn.origin == self.setting.origin
        pieces = turn.pieces if own and self.quirks.replay_reasoning else ()
        calls = iter(turn.calls)
        for piece in pieces or (Piece("text", turn.text), *[Piece("call")] * len(turn.calls)):
            if piece.kind == "call":
                call = next(calls)
                self._awaited[call.id] = call.id if own else _portable_id(call.id)
                yield piece, attrs.evolve(call, id=self._awaited[call.id])
            elif piece.text or piece.fields:
                yield piece, None

    def _append_results(self) -> None:
        results, self._results = self._results, []
        self._append(self.results(results))
        media = [file for result in results for file in result.media]
        if media and not self.media_in_results:
            self._append([self.user("The files that those calls returned:", media)])

    def _viewable(
        self, text: str, media: Sequence[Attachment]
    ) -> tuple[str, tuple[Attachment, ...]]:
        """A fallback model may not see what the first one did."""
        notes = [f"[{f.name} cannot be shown to you.]" for f in media if not self.model.sees(f)]
        return "\n".join([text, *notes]), tuple(filter(self.model.sees, media))

    def _append(self, entries: Sequence[Json]) -> None:
        for entry in map(encode, entries):
            self._entries.append(entry)
            self._parts.append(with_stand_ins(entry))


def present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def thinking_budget(effort: str) -> int:
    return THINKING_BUDGETS.get(effort, 2 * THINKING_BUDGETS["high"])


def _portable_id(call_id: str) -> str:
    if _PORTABLE_ID.fullmatch(call_id):
        return call_id
    return f"call_{hashlib.sha256(call_id.encode()).hexdigest()[:16]}"
