"""Writes a conversation as a model's next request. Each request extends the last one."""

import hashlib
from collections.abc import Callable
from typing import Any

import attrs

from workers.backends import compaction
from workers.backends.conversation import Conversation
from workers.backends.truncation import TruncationWatch
from workers.gateway.client.compressor import Compressor
from workers.models import Model
from workers.session import SessionSpec
from workers.wire.base import Request
from workers.wire.composer import Composer
from workers.wire.jsontext import encode
from workers.wire.messages import Assistant, Message, Result, Setting
from workers.wire.registry import WIRES

_NO_REPLY = Assistant("[No reply.]")  # servers refuse a history with an empty turn in it


@attrs.define(kw_only=True)
class RequestDraft:
    """The conversation as it has been written for one model, since it was last rewritten."""

    model: Model
    setting: Setting
    rewrites: int  # of the conversation, when this draft was begun
    composer: Composer
    compressor: Compressor
    truncation: TruncationWatch
    messages: list[Message]  # the opening, and then the recent ones
    task_tokens: int  # our guess at a request that holds the task alone
    tokens: int  # and at this one

    def add(self, message: Message) -> None:
        if isinstance(message, Result):
            output = self.compressor.result(message.name, message.output)
            message = attrs.evolve(message, output=output)
        self.composer.add(_NO_REPLY if _is_empty_turn(message) else message)
        self.messages.append(message)
        self.tokens += compaction.size_of(message)

    def request(self) -> Request:
        return self.compressor.with_counts(self.composer.request())


class RequestWriter:
    """Keeps one draft, so that a turn costs only the encoding of its new messages."""

    def __init__(
        self, spec: SessionSpec, setting: Setting, new_compressor: Callable[[], Compressor]
    ) -> None:
        self._agent = spec.agent
        self._mask = spec.gateway.mask
        self._setting = setting
        self._new_compressor = new_compressor
        self._draft: RequestDraft | None = None

    def draft(self, conversation: Conversation, model: Model) -> RequestDraft:
        """Return the draft, up to date. Another model or a rewrite begins a new one."""
        draft = self._draft
        if draft is None or draft.model is not model or draft.rewrites != conversation.rewrites:
            draft = self._draft = self._begin(conversation, model)
        for message in conversation.recent[len(draft.messages) - 1 :]:
            draft.add(message)
        return draft

    def _begin(self, conversation: Conversation, model: Model) -> RequestDraft:
        setting, opening = self._setting_for(conversation, model), conversation.opening
        task_alone = WIRES[model.api].composer(model, setting)
        task_alone.add(conversation.task)
        composer = WIRES[model.api].composer(model, setting)
        composer.add(opening)
        return RequestDraft(
            model=model,
            setting=setting,
            rewrites=conversation.rewrites,
            composer=composer,
            compressor=self._new_compressor(),
            truncation=TruncationWatch(model.context, setting.system),
            messages=[opening],
            task_tokens=compaction.guess(task_alone.request().parts),
            tokens=compaction.guess(composer.request().parts),
        )

    def _setting_for(self, conversation: Conversation, model: Model) -> Setting:
        setting = self._setting
        fixed = [setting.system, [attrs.asdict(tool) for tool in setting.tools]]
        origin = f"{model.label} {model.api} {model.name}"
        if model.quirks.bound_reasoning:
            origin += f" {self._digest([*fixed, conversation.opening.text])}"
        answers_by_tool = bool(setting.tools) and model.api != "embedded"
        return attrs.evolve(
            setting,
            temperature=self._agent.temperature,
            effort=self._agent.effort,
            answer=None if answers_by_tool else setting.answer,
            cache_key=self._digest([*fixed, conversation.task.text]),
            origin=origin,
        )

    def _digest(self, content: list[Any]) -> str:
        """Hash the masked text, which is the same after a resume and tells nothing of a secret."""
        masked = [self._mask(part) if isinstance(part, str) else part for part in content]
        return hashlib.sha256(encode(masked)).hexdigest()[:32]


def _is_empty_turn(message: Message) -> bool:
    if not isinstance(message, Assistant) or message.calls or message.cut:
        return False
    return not message.text.strip()
