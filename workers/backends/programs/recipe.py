"""All that differs between agent CLIs. Each has a module that holds one `Recipe`."""

import abc
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

import attrs

from workers.agent import Agent, context_limit
from workers.backends.line_buffer import LineBuffer
from workers.events import Event, Text, ToolCall, ToolResult
from workers.models import Model

# For one request. The gateway keeps time, and may be waiting for a quota.
REQUEST_TIMEOUT_MS = 2**31 - 1


@attrs.frozen
class Address:
    """Where a program finds the gateway."""

    url: str  # with no version
    token: str = attrs.field(repr=False)


@attrs.frozen
class Resumed:
    """A CLI's own file of the session that was interrupted."""

    session: str
    file: PurePosixPath


@attrs.frozen(kw_only=True)
class LaunchContext:
    """What a recipe may build an invocation from."""

    agent: Agent
    model: Model
    gateway: Address | None  # None when it uses its own sign-in
    home: PurePosixPath  # new and private, inside the sandbox
    system: str = ""
    prompt: str = ""
    tools: tuple[str, ...] = ()  # its own names of those that it may use
    denied_commands: tuple[str, ...] = ()  # patterns
    resumed: Resumed | None = None

    @property
    def window(self) -> int | None:
        """The context that it should believe it has, so that it compacts in time."""
        return context_limit(self.agent, self.model)


@attrs.frozen(kw_only=True)
class Invocation:
    """How to start a CLI. The prompt goes to standard input, since an argument cannot be long."""

    arguments: Sequence[str]
    env: Mapping[str, str]
    files: Mapping[str, str] = attrs.field(factory=dict)  # to write in its home


@attrs.frozen
class FinalReport:
    """A program's own account of how it ended."""

    text: str
    failed: bool = False
    refused: bool = False


class Translator(abc.ABC):
    """Turns one session's JSON lines into events."""

    shell_tool: str  # the name that its events give to the tool that runs a command

    def __init__(self) -> None:
        self.session = ""  # the program's own id for it
        self.said = ""  # since the last tool call
        self._buffer = LineBuffer()
        self._tool_names: dict[str, str] = {}

    @abc.abstractmethod
    def read(self, event: dict[str, Any]) -> Iterator[Event | FinalReport]: ...

    def end(self) -> Iterator[Event | FinalReport]:
        """Its output has ended. One that has no final event gives its `FinalReport` here."""
        yield from self.end_line()

    def message(self, text: str) -> Iterator[Event]:
        self.said = text
        yield Text(f"{text}\n")

    def delta(self, text: str) -> Iterator[Event]:
        """Take a piece of streamed text, and report the lines that it completes."""
        self.said += text
        if lines := self._buffer.add(text):
            yield Text(lines)

    def end_line(self) -> Iterator[Event]:
        if rest := self._buffer.flush():
            yield Text(f"{rest}\n")

    def call(self, call: object, name: object, arguments: object) -> Iterator[Event]:
        yield from self.end_line()
        self.said = ""
        if str(call) not in self._tool_names:
            self._tool_names[str(call)] = str(name)
            given = arguments if isinstance(arguments, dict) else {"input": arguments}
            yield ToolCall(str(call), str(name), given if arguments is not None else {})

    def result(self, call: object, output: object, *, failed: bool = False) -> Iterator[Event]:
        yield ToolResult(str(call), self._tool_names.pop(str(call), ""), text_of(output), failed)


def text_of(content: object) -> str:
    """The text in a string, a block, or a list of blocks."""
    if isinstance(content, list):
        return "".join(map(text_of, content))
    if isinstance(content, dict):
        return text_of(content.get("text") or content.get("content") or content.get("message"))
    return "" if content is None else str(content)


@attrs.frozen(kw_only=True)
class SignIn:
    """How a CLI's subscription is served."""

    how: str  # what a person does to sign in
    files: tuple[str, ...]  # in the user's home; globs, of which the first must match
    hosts: tuple[str, ...] = ()  # that it then reaches by itself
    suggested: bool = True  # by `engine init`, when the files are there
    # Finds a token that the gateway can send in its place, from the variables and those files.
    token: Callable[[Mapping[str, str], Mapping[str, str]], str | None] | None = None


@attrs.frozen(kw_only=True)
class Recipe:
    name: str  # of the backend and of its program
    install: str  # the command that installs it
    apis: tuple[str, ...]
    maker: str | None = None  # the provider that it uses when a role names no model
    efforts: tuple[str, ...] = ()
    # For each of the engine's tools, its own. With none, it takes no `tools`.
    tools: Mapping[str, tuple[str, ...]] = attrs.field(factory=dict)
    shell_tools: tuple[str, ...] = ()  # as its model knows them, if `tools` has no `run`
    denies_commands: bool = False  # it takes `run(PATTERN)` in `tools.deny`
    instruction_files: tuple[str, ...] = ()  # of the repository, which it does not read itself
    own_instructions: tuple[str, ...] = ()  # instruction files and skills that it may read itself
    settings: tuple[str, ...] = ()  # of the repository: hooks, servers, the API's address
    ignores_settings: bool = False  # `invocation` switches those off, so they need no hiding
    acp_programs: tuple[str, ...] = ()  # the programs that run it behind the `acp` backend
    session_file: str | None = None  # a glob in its home for the file that it resumes from
    retries_broken_streams: bool = True  # it asks again when a reply breaks off
    sign_in: SignIn
    invocation: Callable[[LaunchContext], Invocation]
    translator: Callable[[], Translator]

    @property
    def hidden(self) -> tuple[str, ...]:
        """The settings that must be taken out of its checkout."""
        return () if self.ignores_settings else self.settings
