"""A model as the other side of a conversation, for the backends that call one themselves."""

from collections.abc import Mapping, Sequence

import attrs

from workers.agent import Agent
from workers.attachments import Attachment
from workers.backends.base import MODEL_SETTINGS, Backend, prompt_with_context
from workers.backends.compactor import Compactor
from workers.backends.connection import ModelConnection
from workers.backends.conversation import Conversation
from workers.backends.recovery import TurnRecovery
from workers.backends.requests import RequestWriter
from workers.backends.sinks import TextLines
from workers.backends.truncation import OLLAMA_REMEDY
from workers.errors import SessionFailed, SetupError
from workers.events import Notice
from workers.models import Model
from workers.session import Progress, SessionSpec
from workers.wire.messages import Assistant, Setting, User


class ModelBackend(Backend):
    """A backend that asks its model itself."""

    takes = MODEL_SETTINGS | {"temperature", "effort", "fallback"}
    needs = "model"

    def prepare(self, agent: Agent, environ: Mapping[str, str]) -> Agent:
        agent = super().prepare(agent, environ)
        for model in agent.models:
            model.quirks.check_tuning(model.label, agent.temperature, agent.effort)
            if self.capabilities.tools:
                model.quirks.check_tools(model.label, agent.effort)
        return agent

    def check_attachments(self, agent: Agent, attachments: Sequence[Attachment]) -> None:
        if agent.model and (unseen := _unseen(agent.model, attachments)):
            raise SetupError(unseen, key="context")


def task_of(spec: SessionSpec) -> User:
    """Return the conversation's first message: the prompt and the mission's files."""
    media = tuple(file for file in spec.attachments if not file.is_text)
    return User(prompt_with_context(spec), media)


class HttpModelClient:
    """Gets a conversation's next turn from a model, within the context budget."""

    listens = True

    def __init__(
        self, spec: SessionSpec, progress: Progress, connection: ModelConnection, setting: Setting
    ) -> None:
        self._progress = progress
        self._connection = connection
        self._requests = RequestWriter(spec, setting, connection.client.new_compressor)
        self._compactor = Compactor(connection, self._requests, spec.gateway.cutter, progress)

    async def next_turn(self, conversation: Conversation) -> Assistant:
        recovery = TurnRecovery(self._connection, self._compactor, conversation, self._progress)
        while True:
            try:
                await self._compactor.compact_if_due(conversation)
                return await self._ask(conversation)
            except SessionFailed as failed:
                await recovery.recover(failed)

    async def _ask(self, conversation: Conversation) -> Assistant:
        model = self._connection.model
        if unseen := _unseen(model, conversation.task.media):
            raise SessionFailed("provider", unseen)
        draft, sink = self._requests.draft(conversation, model), TextLines(self._progress)
        reply = await self._connection.client.send(model, draft.request(), sink, allow_empty=True)
        if model.quirks.truncates and draft.truncation.was_cut(draft.messages, reply.counts):
            window = f" of {model.context} tokens" if model.context else ""
            raise SessionFailed(
                "context",
                f"model {model.label} failed (context overflow): its server silently "
                f"truncated the prompt to its window{window}; {OLLAMA_REMEDY}",
            )
        if reply.finish == "refusal":
            self._progress.emit(Notice(f"model {model.label} declined to go on"))
            return Assistant(reply.message.text, refused=True)
        return attrs.evolve(reply.message, origin=draft.setting.origin)


def _unseen(model: Model, files: Sequence[Attachment]) -> str | None:
    """Return why the model cannot be shown one of these files, if that is so."""
    for file in files:
        if not model.sees(file):
            return (
                f"model {model.label} cannot be shown the context file {file.name} "
                f"({file.media_type}); remove the file, or use another model"
            )
    return None
