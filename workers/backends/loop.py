"""The tool loop, for every wire and for scripts: ask, run the calls, and ask again."""

from __future__ import annotations

import json
from collections.abc import Hashable
from typing import Any, Protocol

import attrs

from workers.answers import NoAnswer, answer_in_calls
from workers.backends.history import History
from workers.events import Notice, ToolCall, ToolResult
from workers.session import Ending, Progress, SessionSpec, out_of_turns
from workers.tools import repeats
from workers.tools.dispatch import Toolbox, failed, parse_arguments
from workers.tools.errors import ToolError
from workers.wire.messages import Assistant, Call, Message, Result, User

_CUT_CALL = (
    "this turn was cut off, or a call's arguments were not whole JSON, so none of its calls "
    "was run. Send them again, in smaller pieces if they are long."
)
_CUT_TEXT = "Your reply was cut off at the output limit. Answer again, more briefly."
_INTERRUPTED = "the session was interrupted here. Check whether this call took effect."


class Speaker(Protocol):
    """The other side of the conversation."""

    def hear(self, message: Message) -> None: ...

    async def speak(self) -> Assistant: ...


class ToolLoop:
    def __init__(
        self,
        spec: SessionSpec,
        progress: Progress,
        toolbox: Toolbox,
        speaker: Speaker,
        history: History | None = None,
    ) -> None:
        self._spec = spec
        self._progress = progress
        self._toolbox = toolbox
        self._speaker = speaker
        self._history = history
        self._call_ids: set[str] = set()
        self._watch = repeats.RepeatWatch()

    async def run(self) -> Ending:
        progress = self._progress
        if ending := self._begin():
            return ending
        while progress.turns < self._spec.agent.max_turns:
            while progress.inbox:
                self._add(User(progress.inbox.pop(0)))
            await progress.pace()
            turn = self._with_own_ids(await self._speaker.speak())
            progress.turns += 1
            self._add(attrs.evolve(turn, calls=tuple(map(_replayable, turn.calls))))
            if turn.calls:
                if ending := await self._act(turn):
                    return ending
            elif turn.cut:
                self._add(User(_CUT_TEXT))
                self._watch_for_repeats(_CUT_TEXT)
            elif not progress.inbox:
                return Ending(turn.text)
        raise out_of_turns(progress.turns)

    def _begin(self) -> Ending | None:
        """Start from the prompt, or from the saved history, which may have ended already."""
        saved = self._history.load() if self._history else []
        if not saved:
            self._add(User(self._spec.prompt))
            return None
        unanswered: dict[str, Call] = {}
        for message in saved:
            self._speaker.hear(message)
            if isinstance(message, Assistant):
                self._progress.turns += 1
                unanswered = {call.id: call for call in message.calls}
                self._call_ids.update(unanswered)
            elif isinstance(message, Result):
                unanswered.pop(message.call_id, None)
        self._progress.emit(Notice(f"resuming after turn {self._progress.turns}"))
        last = saved[-1]
        if isinstance(last, Assistant) and not last.calls and not last.cut:
            return None if self._progress.inbox else Ending(last.text)
        for call in unanswered.values():
            self._add(failed(call, _INTERRUPTED))
        return None

    async def _act(self, turn: Assistant) -> Ending | None:
        """Run a turn's calls in order. A valid answer ends the session before any of them."""
        answer = self._spec.answer
        refusals = {}
        if turn.cut or any(map(_is_torn, turn.calls)):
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
            self._add(result)
            self._progress.emit(ToolResult(call.id, call.name, result.output, result.failed))
            seen.append((call.name, json.dumps(arguments, sort_keys=True), result.output))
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
            calls.append(attrs.evolve(call, id=call_id))
        return attrs.evolve(turn, calls=tuple(calls))

    def _add(self, message: Message) -> None:
        self._speaker.hear(message)
        if self._history:
            self._history.append(message)


def _arguments(call: Call) -> dict[str, Any] | None:
    try:
        return parse_arguments(call)
    except ToolError:
        return None


def _is_torn(call: Call) -> bool:
    try:
        json.loads(call.arguments.strip() or "{}")
    except (ValueError, RecursionError):
        return True
    return False


def _replayable(call: Call) -> Call:
    """Servers refuse a history in which a call's arguments are not a JSON object."""
    return call if _arguments(call) else attrs.evolve(call, arguments="{}")
