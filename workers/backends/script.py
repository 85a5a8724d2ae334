"""`script`: replays a file of turns through the real tools. No model is involved."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import attrs
import trio

from workers.agent import Agent
from workers.attachments import Attachment
from workers.backends.base import Capabilities
from workers.backends.conversation import Conversation
from workers.backends.loop import ToolBackend, ToolLoop
from workers.errors import SetupError
from workers.events import Text
from workers.session import Ending, Progress, SessionSpec
from workers.tools.ask import questions_in
from workers.tools.dispatch import open_toolbox
from workers.wire.jsontext import MAX_DEPTH, TooDeep, check_depth, clean
from workers.wire.messages import Assistant, Call, User


class ScriptBackend(ToolBackend):
    name = "script"
    capabilities = Capabilities(uses_model=False, starts_programs=False)
    takes = ToolBackend.takes | {"script"}
    needs = "script"

    def prepare(self, agent: Agent, environ: Mapping[str, str]) -> Agent:
        agent = super().prepare(agent, environ)
        assert agent.script is not None
        return attrs.evolve(agent, replay=_load(agent.script))

    def describe_model(self, agent: Agent) -> str:
        return "no model (scripted turns)"

    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        attempts = spec.agent.replay
        turns = attempts[min(max(spec.attempt, 1), len(attempts)) - 1]
        asking = [number for number, turn in enumerate(turns, 1) if questions_in(turn.calls)]
        played = max(asking[: spec.answered], default=0)  # it goes on after an answered question
        replay, conversation = _Replay(turns[played:], progress), Conversation(User(spec.prompt))
        async with open_toolbox(spec, replay) as toolbox:
            return await ToolLoop(spec, progress, toolbox, replay, conversation).run()


class _Replay:
    budget = None
    listens = False

    def __init__(self, turns: Iterable[Assistant], progress: Progress) -> None:
        self._turns = iter(turns)
        self._progress = progress

    def can_see(self, file: Attachment) -> bool:
        return True

    def unmask(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    async def next_turn(self, conversation: Conversation) -> Assistant:
        await trio.lowlevel.checkpoint()
        turn = next(self._turns, Assistant())
        if turn.text:
            self._progress.emit(Text(turn.text))
        return turn


def _load(path: Path) -> tuple[tuple[Assistant, ...], ...]:
    import yaml

    try:
        text = path.read_text(encoding="utf-8")
        match json.loads(text) if path.suffix == ".json" else yaml.safe_load(text):
            case {"attempts": [_, *_] as attempts, **rest} if not rest:
                return tuple(_turns(turns, f"attempt {n}") for n, turns in enumerate(attempts, 1))
            case {"turns": turns, **rest} if not rest:
                return (_turns(turns, "`turns`"),)
            case _:
                raise ValueError(
                    "it must hold `turns`, a list, or `attempts`, a list of such lists"
                )
    except OSError as error:
        raise SetupError(f"cannot read the script {path}: {error.strerror}", key="script") from None
    except RecursionError:  # in the parser, before the depth could be checked
        raise _invalid(path, TooDeep(MAX_DEPTH)) from None
    except (ValueError, yaml.YAMLError) as error:
        raise _invalid(path, error) from None


def _invalid(path: Path, fault: Exception) -> SetupError:
    return SetupError(f"the script {path} is not valid: {fault}", key="script")


def _turns(turns: object, where: str) -> tuple[Assistant, ...]:
    if not isinstance(turns, list) or not turns:
        raise ValueError(f"{where} must be a list of turns")
    parsed = tuple(_turn(turn, f"{where}, turn {n}") for n, turn in enumerate(turns, 1))
    for number, turn in enumerate(parsed[:-1], 1):
        if not turn.calls:
            raise ValueError(f"{where}, turn {number} has no calls, so no later turn is reached")
    return parsed


def _turn(turn: object, where: str) -> Assistant:
    if isinstance(turn, dict) and turn and turn.keys() <= {"text", "calls"}:
        text, calls = turn.get("text", ""), turn.get("calls", [])
        if isinstance(text, str) and isinstance(calls, list):
            return Assistant(clean(text), tuple(_call(call, where) for call in calls))
    raise ValueError(f"{where} must be {{text: TEXT, calls: [...]}}, with either or both")


def _call(call: Any, where: str) -> Call:
    if isinstance(call, dict) and call.keys() <= {"tool", "arguments"}:
        name, arguments = call.get("tool"), call.get("arguments", {})
        if isinstance(name, str) and isinstance(arguments, dict):
            check_depth(arguments)
            return Call("", name, json.dumps(arguments, default=str))
    raise ValueError(f"{where}: a call must be {{tool: NAME, arguments: {{...}}}}")


BACKEND = ScriptBackend()
