"""What a test scripts, and what the server records, in no wire's format."""

import json
from functools import cached_property

import attrs


@attrs.frozen
class Call:
    name: str
    arguments: dict | str  # text is sent as it is, so it can be broken JSON
    id: str | None = None  # a fresh one, unless it is given
    free_text: bool = False  # a call of one of Responses' custom tools, which take no JSON

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)

    @property
    def parsed(self):
        """For a wire that sends an object. There a call that was cut has no arguments."""
        try:
            return json.loads(self.text)
        except ValueError:
            return {}


def call(name, /, **arguments):
    return Call(name, arguments)


@attrs.frozen
class Tokens:
    input: int  # includes `cached`, whatever the wire's own habit is
    output: int
    cached: int = 0


@attrs.frozen
class Reply:
    text: str = ""
    calls: list | tuple = ()
    # "counted" is four bytes a token, within the request's output cap. None reports no usage.
    usage: Tokens | str | None = "counted"
    finish: str | None = None  # "stop", "tools", "length" or "refusal"; else as the content implies
    reasoning: str = ""  # comes signed, and a request that brings it back altered is refused
    signature: str | None = None  # a fresh one, unless it is given
    # What happens in place of the events that end the stream:
    #   "cut" drops the connection, "unfinished" ends the body cleanly, "error" sends an overload
    #   event, "stall" goes silent, and "comments" sends only comments.
    fault: str | None = None
    delay: float = 0  # before the response begins
    thinking: float = 0  # seconds of pings, after the stream has opened and before its content
    pace: float = 0  # between events
    bytewise: bool = False  # one byte a write


@attrs.frozen
class Status:
    """An error, in the wire's own shape unless `body` is given."""

    status: int
    message: str = "scripted failure"
    code: str | None = None
    headers: dict = attrs.Factory(dict)
    body: dict | bytes | None = None


@attrs.frozen
class Raw:
    """A body that is sent exactly as it is."""

    body: bytes
    content_type: str = "text/event-stream"
    cut: bool = False  # drop the connection after it


@attrs.define(slots=False)
class Request:
    path: str
    headers: dict  # with names in lower case
    body: bytes
    wire: object
    number: int = 0  # among its model's requests, from 1
    serial: int = 0  # among all requests
    objection: str | None = None  # why the server refused it, as a real one would
    billed: Tokens | None = None  # what the reply to it reported

    @cached_property
    def json(self):
        return json.loads(self.body)

    @property
    def model(self):
        return self.wire.model(self)

    @property
    def stream(self):
        return self.wire.streams(self)

    @property
    def max_output(self):
        return self.wire.max_output(self)

    @property
    def tools(self):
        """The names of the tools on offer."""
        return self.wire.tools(self)

    @property
    def tool_results(self):
        """The text of every tool result so far, oldest first."""
        return self.wire.tool_results(self)

    @property
    def conversation(self):
        """The list of messages, in the wire's own form."""
        return self.wire.conversation(self)

    @property
    def text(self):
        """Every string in the body, for looking up what the model was told."""
        return "\n".join(strings_in(self.json))


@attrs.frozen
class Issue:
    """A signature that the server gave out."""

    request: Request
    reply: Reply

    @property
    def number(self):
        return self.request.serial


def strings_in(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def pieces(text, size=16):
    return [text[start : start + size] for start in range(0, len(text), size)]


def sse(data, name=None):
    """One event. A lone surrogate goes as its JSON escape, and all else as UTF-8."""
    line = json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace")
    return (f"event: {name}\n".encode() if name else b"") + b"data: " + line + b"\n\n"
