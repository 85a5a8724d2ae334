"""The tool loop, for every wire and for scripts: ask, run the calls, and ask again."""

import json
import re
import shlex
from collections.abc import Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

import attrs

from workers.agent import Agent
from workers.answers import NoAnswer, answer_in_calls
from workers.backends.base import Backend
from workers.backends.conversation import Conversation
from workers.backends.endings import Endings
from workers.errors import out_of_turns
from workers.events import Notice, ToolCall, ToolResult
from workers.session import Ending, Progress, SessionSpec
from workers.tools import repeats
from workers.tools.ask import questions_in
from workers.tools.dispatch import (
    Toolbox,
    check_tool_settings,
    parse_arguments,
    straightened,
)
from workers.tools.results import ToolError, failed
from workers.wire.jsontext import clean, is_torn
from workers.wire.messages import Assistant, Call, Result, User

_CUT_CALL = (
    "this turn was cut off, or a call's arguments were not whole JSON, so none of its calls "
    "was run. Send them again, in smaller pieces if they are long."
)
_CUT_TEXT = "Your reply was cut off at the output limit. Answer again, more briefly."
_INTERRUPTED = "the session was interrupted here. Check whether this call took effect."
_SAFE_TO_REPEAT = ("read_file", "list_files", "search", "write_file", "ask")


class ToolBackend(Backend):
    """A backend whose tools are the engine's own."""

    takes = frozenset({"tools", "hooks", "mcp"})

    def prepare(self, agent: Agent, environ: Mapping[str, str]) -> Agent:
        agent = super().prepare(agent, environ)
        check_tool_settings(agent)
        return agent

    def programs(self, agent: Agent) -> tuple[str, ...]:
        """The MCP servers that are on PATH, or are given by their full paths."""
        words: list[str] = []
        for server in agent.mcp.values():
            with suppress(ValueError):
                words += shlex.split(server.script)[:1]
        return tuple(word for word in words if "/" not in word or Path(word).is_file())


class ModelClient(Protocol):
    """The other side of the conversation."""

    listens: bool  # what it is told bears on its next turn

    async def next_turn(self, conversation: Conversation) -> Assistant: ...


class ToolLoop:
    def __init__(
        self,
        spec: SessionSpec,
        progress: Progress,
        toolbox: Toolbox,
        model_client: ModelClient,
        conversation: Conversation,
    ) -> None:
        self._spec = spec
        self._progress = progress
        self._toolbox = toolbox
        self._model_client = model_client
        self._conversation = conversation
        self._add = conversation.add
        self._call_ids = {
            call.id for m in conversation.recent if isinstance(m, Assistant) for call in m.calls
        }
        self._watch = repeats.RepeatWatch()
        self._endings = Endings(spec, progress, [tool.name for tool in toolbox.specs])

    async def run(self) -> Ending:
        progress = self._progress
        if ending := await self._resume():
            return ending
        while progress.turns < self._spec.agent.max_turns:
            while progress.inbox:
                self._add(User(clean(progress.inbox.pop(0)), steering=True))
            await progress.pace()
            turn = self._with_own_ids(await self._model_client.next_turn(self._conversation))
            progress.turns += 1
            self._add(attrs.evolve(turn, calls=tuple(map(_replayable, turn.calls))))
            if turn.calls:
                if ending := await self._act(turn):
                    return ending
            elif turn.cut:
                self._add(User(_CUT_TEXT))
                self._watch_for_repeats(_CUT_TEXT)
            elif ending := self._end_with(turn):
                return ending
        raise out_of_turns(progress.turns)

    async def _resume(self) -> Ending | None:
        """Pick up a saved conversation, which may have ended already."""
        conversation = self._conversation
        self._progress.turns = conversation.turns
        if conversation.turns:
            self._progress.emit(Notice(f"resuming after turn {conversation.turns}"))
        self._progress.inbox[:0] = conversation.unheard(map(clean, self._spec.messages))
        in_order = True  # a later call may rest on one whose effect is unknown
        for call in conversation.unanswered():
            in_order = in_order and call.name in _SAFE_TO_REPEAT
            self._add(await self._toolbox.call(call) if in_order else failed(call, _INTERRUPTED))
        match conversation.recent:
            case [*_, Assistant(cut=True)]:
                self._add(User(_CUT_TEXT))
            case [*_, Assistant() as last]:
                return self._end_with(last)
            case [*earlier, Result()] if not self._progress.inbox:
                turns = [message for message in earlier if isinstance(message, Assistant)]
                return self._end_with_question(turns[-1])
        return None

    def _end_with_question(self, turn: Assistant) -> Ending | None:
        """End the session if the turn, whose calls have their results, asked a person something."""
        question = questions_in(turn.calls) if self._spec.may_ask and _is_whole(turn) else ""
        return Ending(f"QUESTION: {question}") if question else None

    def _end_with(self, turn: Assistant) -> Ending | None:
        """End the session with a turn that made no call, unless there is more to tell its model."""
        if self._progress.inbox:
            return None
        if not self._model_client.listens:
            return Ending(turn.text)
        sequel = self._endings.after(turn, self._conversation)
        if isinstance(sequel, Ending):
            return sequel
        self._add(sequel)
        return None

    async def _act(self, turn: Assistant) -> Ending | None:
        """Run a turn's calls in order. A valid answer ends the session before any of them."""
        answer = self._spec.answer
        refusals = {}
        if not _is_whole(turn):
            refusals = dict.fromkeys(turn.calls, _CUT_CALL)
        elif answer and (offers := [call for call in turn.calls if call.name == answer.name]):
            try:
                given = answer_in_calls(answer, [call.arguments for call in offers], turn.text)
            except NoAnswer as fault:
                refusals = dict.fromkeys(offers, f"not a valid {answer.name}: {fault}")
            else:
                self._progress.emit(ToolCall(offers[0].id, answer.name, given))
                self._progress.emit(ToolResult(offers[0].id, answer.name, "Accepted."))
                return Ending(turn.text, given)
        seen = []
        for call in turn.calls:
            arguments = _arguments(call) or {}
            self._progress.emit(ToolCall(call.id, call.name, arguments))
            refusal = refusals.get(call)
            result = failed(call, refusal) if refusal else await self._toolbox.call(call)
            self._progress.commands = self._toolbox.commands
            self._add(attrs.evolve(result, name=_replayable(call).name))
            self._progress.emit(ToolResult(call.id, call.name, result.output, result.failed))
            asked = json.dumps(arguments, sort_keys=True)
            seen.append((call.name, asked, result.output, result.media))
        if ending := self._end_with_question(turn):
            return ending
        self._watch_for_repeats(tuple(seen))
        return None

    def _watch_for_repeats(self, turn: Hashable) -> None:
        if self._watch.needs_warning(turn):
            self._progress.emit(Notice("the session is repeating itself, and has been warned"))
            self._add(User(repeats.WARNING))

    def _with_own_ids(self, turn: Assistant) -> Assistant:
        """Some servers repeat call ids or leave them out, which would mispair the results."""
        calls = []
        for call in turn.calls:
            call_id, number = call.id, len(self._call_ids)
            while not call_id or call_id in self._call_ids:
                number += 1
                call_id = f"call{number:05}"
            self._call_ids.add(call_id)
            calls.append(attrs.evolve(straightened(call), id=call_id))
        return attrs.evolve(turn, calls=tuple(calls))


def _arguments(call: Call) -> dict[str, Any] | None:
    try:
        return parse_arguments(call)
    except ToolError:
        return None


def _is_whole(turn: Assistant) -> bool:
    return not (turn.cut or any(is_torn(call.arguments.strip() or "{}") for call in turn.calls))


def _replayable(call: Call) -> Call:
    """Servers refuse a history in which a call has an odd name, or no object for arguments."""
    name = re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64] or "unnamed"
    return Call(call.id, name, call.arguments if _arguments(call) else "{}")
