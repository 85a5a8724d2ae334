"""How the gateway relays a client that speaks a wire itself."""

import re
from collections.abc import Callable, Mapping
from typing import Literal

import attrs

from workers.models import Model
from workers.wire.base import Request, count
from workers.wire.jsontext import Json, encode
from workers.wire.media import with_stand_ins

_RELAYED_HEADERS = frozenset({
    "user-agent", "x-app", "anthropic-version", "anthropic-beta", "openai-beta", "originator",
    "session_id", "session-id", "conversation_id", "x-goog-api-client",
    "x-openai-internal-codex-responses-lite", "x-codex-beta-features",
})  # fmt: skip
_CACHE_MARK = re.compile(rb',"cache_control":\{"type":"ephemeral"(,"ttl":"\w\w")?\}')


@attrs.frozen(kw_only=True)
class Passthrough:
    """Every path here is the client's, after the version and with its query."""

    # From the path, body and headers, and the model to ask for. A bad body raises LookupError,
    # TypeError or ValueError.
    request: Callable[[str, Json, Mapping[str, str], Model], Request]
    path: str
    count_path: str | None = None  # where a client asks for a token count
    error: Callable[[int, str], bytes]  # a body for this status and message
    overflow: Callable[[int, int], str]  # the message that makes a client compact
    picked: Callable[[str, Json], str] = lambda path, body: body["model"]
    counted: Callable[[int], bytes] = lambda tokens: encode({"input_tokens": tokens})
    # The path in the form of `path` and `count_path`.
    plain_path: Callable[[str], str] = lambda path: path.partition("?")[0]

    def route(self, path: str) -> Literal["generate", "count"] | None:
        plain = self.plain_path(path)
        return "generate" if plain == self.path else "count" if plain == self.count_path else None


def relayed(
    path: str,
    body: Json,
    headers: Mapping[str, str],
    model: Model,
    *,
    conversation: str,
    asked: object,
    stream: bool,
    capped: Callable[[int | None], Json],
) -> Request:
    """`conversation` names the body's list of messages, and `asked` is the client's own cap."""
    entries = body[conversation]
    settings = [encode(value) for key, value in body.items() if key != conversation]
    said = list(map(encode, entries if isinstance(entries, list) else [entries]))
    whole = b"[%b]" % b",".join(said) if isinstance(entries, list) else said[0]

    def render(cap: int | None) -> bytes:
        """The conversation is most of a body, and is encoded only once."""
        return b"{%b}" % b",".join(
            b"%b:%b" % (encode(key), whole if value is entries else encode(value))
            for key, value in capped(cap).items()
        )

    return Request(
        path=path,
        parts=tuple(_as_counted(part) for part in settings + said),
        render=render,
        max_output=min(filter(None, (count(asked), model.max_output)), default=None),
        stream=stream,
        headers={name: value for name, value in headers.items() if name in _RELAYED_HEADERS},
        relayed=True,
    )


def _as_counted(part: bytes) -> bytes:
    """A client moves its cache mark at each turn, which must not make a message seem new."""
    return with_stand_ins(_CACHE_MARK.sub(b"", part, count=1))


def require_one_reply(wanted: object) -> None:
    if wanted not in (None, 1):
        raise ValueError("several replies to one request would pass its output cap")
