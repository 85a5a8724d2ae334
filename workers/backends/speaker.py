"""A model as the other side of a conversation, for the backends that call one themselves."""

from __future__ import annotations

from collections.abc import Mapping

import attrs

from workers.agent import Agent
from workers.backends.base import MODEL_SETTINGS, Backend
from workers.errors import SetupError
from workers.events import Notice, Text
from workers.gateway.link import Link
from workers.session import Progress
from workers.wire.jsontext import clean
from workers.wire.messages import Assistant, Message, Setting
from workers.wire.registry import WIRES

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


class SpeakingBackend(Backend):
    takes = MODEL_SETTINGS | {"temperature", "effort"}
    needs = "model"

    def prepare(self, agent: Agent, environ: Mapping[str, str]) -> Agent:
        agent = super().prepare(agent, environ)
        assert agent.model is not None
        spoken = [api for api, wire in WIRES.items() if wire.composer]
        if agent.model.api not in spoken:
            raise SetupError(
                f"the {self.name} backend does not speak the `{agent.model.api}` API of model "
                f"{agent.model.label} yet; use a model with `api: {' or '.join(spoken)}`",
                key="model",
            )
        if agent.temperature is not None and not 0 <= agent.temperature <= 2:
            raise SetupError("`temperature` must be from 0 to 2", key="temperature")
        if agent.effort is not None and agent.effort not in _EFFORTS:
            raise SetupError(f"`effort` must be one of {', '.join(_EFFORTS)}", key="effort")
        return agent


class ModelSpeaker:
    def __init__(self, agent: Agent, setting: Setting, link: Link, progress: Progress) -> None:
        assert agent.model is not None
        composer = WIRES[agent.model.api].composer
        assert composer is not None
        tuned = attrs.evolve(setting, temperature=agent.temperature, effort=agent.effort)
        self._composer = composer(agent.model, tuned)
        self._model = agent.model
        self._link = link
        self._progress = progress

    def hear(self, message: Message) -> None:
        self._composer.add(message)

    async def speak(self) -> Assistant:
        lines = _TextLines(self._progress)
        reply = await self._link.send(self._model, self._composer.request(), lines)
        if reply.finish != "refusal":
            return reply.message
        self._progress.emit(Notice(f"model {self._model.label} declined to go on"))
        return Assistant(reply.message.text)


class _TextLines:
    """Reports text in whole lines: there are fewer events, and none splits a secret in two."""

    committed = False

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._pieces: list[str] = []
        self._reasoning = False

    async def take(self, chunk: bytes, text: list[Text], *, whole: bool) -> None:
        for delta in text:
            if delta.reasoning != self._reasoning:
                self._flush()
                self._reasoning = delta.reasoning
            ended, newline, rest = delta.text.rpartition("\n")
            if newline:
                self._pieces.append(ended + newline)
                self._flush()
            self._pieces.append(rest)
        if whole:
            self._flush()
        await self._progress.pace()

    def discard(self) -> None:
        self._pieces.clear()

    def _flush(self) -> None:
        if text := "".join(self._pieces):
            self._progress.emit(Text(clean(text), self._reasoning))
        self._pieces.clear()
