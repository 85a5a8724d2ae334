"""What a session reports, in the same words on every backend."""

from typing import Any, Literal

import attrs


@attrs.frozen
class Usage:
    """Tokens and their price. `input_tokens` includes `cached_tokens`."""

    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0  # None when some of it has no known price
    estimated: bool = False  # some of it was not reported by the provider

    def __add__(self, other: "Usage") -> "Usage":
        unpriced = self.cost_usd is None or other.cost_usd is None
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_tokens + other.cached_tokens,
            self.output_tokens + other.output_tokens,
            None if unpriced else (self.cost_usd or 0.0) + (other.cost_usd or 0.0),
            self.estimated or other.estimated,
        )


Cause = Literal[
    "crashed",  # a program exited badly, or broke its protocol
    "timeout",  # the session's own time ran out
    "turns",  # max_turns
    "stuck",  # it kept repeating itself
    "session_cost",  # the session's own max_cost
    "context",  # a request was over the context budget, or the model's window
    "budget",  # the run's limit on cost or tokens
    "provider",  # the model could not be had: down, cut, refused key, no quota
    "machine",  # the sandbox or the disk failed, through no fault of the agent
]


@attrs.frozen
class Outcome:
    """How a session ended. It is the last event of every session."""

    status: Literal["completed", "failed", "aborted"]
    cause: Cause | None = None  # set exactly when it failed
    reason: str = ""  # for a person: what went wrong, and the remedy
    text: str = ""  # the final message; never an error's text
    answer: dict[str, Any] | None = None  # a valid answer, where the spec asked for one
    turns: int = 0
    usage: Usage = Usage()
    exit_code: int | None = None  # of a CLI or a command
    commands: int = 0  # how many it ran with its shell tool


@attrs.frozen
class Init:
    """The first event of every session."""

    backend: str
    model: str | None


@attrs.frozen
class Text:
    text: str
    reasoning: bool = False


@attrs.frozen
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]


@attrs.frozen
class ToolResult:
    id: str
    name: str
    output: str
    failed: bool = False


@attrs.frozen
class Spent:
    """What one request used."""

    model: str
    usage: Usage
    context_budget: int | None = None


@attrs.frozen
class Reset:
    """The turn's text so far is void, and the request goes again after `wait` seconds."""

    reason: str
    wait: float = 0.0
    lost: float = 0.0  # seconds that the failed send took, where they are not the session's own


@attrs.frozen
class Notice:
    """Something that a person should know, and that ends nothing."""

    text: str


Event = Init | Text | ToolCall | ToolResult | Spent | Reset | Notice | Outcome
