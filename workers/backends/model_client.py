"""A model as the other side of a conversation, for the backends that call one themselves."""

from __future__ import annotations

import hashlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

import attrs

from workers.agent import Agent, context_limit
from workers.attachments import Attachment
from workers.backends import compaction
from workers.backends.base import MODEL_SETTINGS, Backend, prompt_with_context
from workers.backends.conversation import Conversation
from workers.backends.sinks import Silence, TextLines
from workers.backends.truncation import OLLAMA_REMEDY, TruncationWatch
from workers.errors import SessionFailed, SetupError
from workers.events import Notice, Reset
from workers.gateway.budget.ledger import HistoryTooCostly
from workers.gateway.client.refusals import OverContextBudget
from workers.gateway.retries import ProviderFailed
from workers.models import Model
from workers.session import Progress, SessionSpec
from workers.wire.composer import Composer
from workers.wire.jsontext import encode
from workers.wire.messages import Assistant, Message, Setting, User
from workers.wire.registry import WIRES

if TYPE_CHECKING:  # `engine check` loads the backends, and should not wait for httpx
    from workers.gateway.client.client import GatewayClient

_MOST_OVERFLOWS = 8  # in a row
_AFTER_OVERFLOW = 0.7  # of the turns in the request that overflowed, as their room from then on
_MAY_BE_FOR_MEDIA = ("request", "policy")
_NO_REPLY = Assistant("[No reply.]")  # servers refuse a history with an empty turn in it
_OF_AFFORDABLE = 0.15  # a new conversation is reserved by its bytes, and needs room to answer
_SUMMARY_INPUT = 0.6  # of the budget
_SUMMARY_OUTPUT = 4096  # it leaves a reasoning model room to think
# The next turn would meet these too.
_WORTH_STOPPING_FOR = ("auth", "quota", "offline", "no_model", "certificate")


class ModelBackend(Backend):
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
    media = tuple(file for file in spec.attachments if not file.is_text)
    return User(prompt_with_context(spec), media)


@attrs.define
class _Draft:
    """The conversation as it has been written for one model, since it was last rewritten."""

    model: Model
    setting: Setting
    rewrites: int
    composer: Composer
    watch: TruncationWatch
    messages: list[Message]
    fixed: int  # the guess at a request that holds the task alone
    guessed: int  # and at this one


class HttpModelClient:
    """Keeps each request within the context budget, and follows the link to a fallback model."""

    model: Model  # as its server has it
    listens = True

    def __init__(
        self, spec: SessionSpec, link: GatewayClient, progress: Progress, stack: AsyncExitStack
    ):
        self.setting = Setting(system=spec.system)  # the backend completes it
        self._spec = spec
        self._cutter = spec.gateway.cutter
        self._link = link
        self._progress = progress
        self._stack = stack
        self._draft: _Draft | None = None
        self._ceiling: int | None = None  # learnt from an overflow

    @property
    def budget(self) -> int | None:
        limit = context_limit(self._spec.agent, self.model)
        return min(filter(None, (limit, self._ceiling)), default=None)

    def can_see(self, file: Attachment) -> bool:
        return self.model.sees(file) and self._spec.gateway.mode != "governed"

    def unmask(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self._link.unmask(arguments)

    async def meet_model(self) -> None:
        from workers.backends.window import as_served

        tools = self._spec.agent.backend == "http"
        served = as_served(self._link.model, self._spec.gateway, self._progress, with_tools=tools)
        self.model, self._ceiling = await self._stack.enter_async_context(served), None

    async def next_turn(self, conversation: Conversation) -> Assistant:
        overflows = 0
        while True:
            try:
                await self._make_room(conversation)
                return await self._ask(conversation)
            except HistoryTooCostly as failed:
                self._ceiling = int(failed.affordable * _OF_AFFORDABLE)
                if not self._plan(conversation):
                    raise
                self._progress.emit(Reset(f"{failed.reason}; going on with a shorter history"))
            except OverContextBudget:
                raise
            except SessionFailed as failed:
                if failed.cause == "context":
                    overflows += 1
                    if overflows > _MOST_OVERFLOWS or not self._shorten(conversation, failed):
                        raise
                elif isinstance(failed, ProviderFailed):
                    await self._recover(conversation, failed)
                else:
                    raise

    def _shorten(self, conversation: Conversation, overflow: SessionFailed) -> bool:
        """Lower the budget after an overflow. Returns whether the next request can be shorter."""
        draft = self._written(conversation)
        size, fixed = self._sizes(draft)
        self._ceiling = int(fixed + (size - fixed) * _AFTER_OVERFLOW)
        if not self._plan(conversation):
            return self._drop_media(conversation, overflow)  # a limit may be on bytes
        self._progress.emit(Reset(f"{overflow.reason}; going on with a shorter history"))
        return True

    async def _recover(self, conversation: Conversation, failed: ProviderFailed) -> None:
        """Turn to a fallback model, or drop the media that may have been refused, or raise."""
        if self._link.fall_back(failed):
            self._progress.emit(Reset(failed.reason))
            await self.meet_model()
            return
        if failed.failure.kind not in _MAY_BE_FOR_MEDIA:
            raise failed
        if self._drop_media(conversation, failed):
            return
        # Work is not done, or judged, without a file that the mission says to show.
        names = ", ".join(file.name for file in conversation.task.media)
        if names and not conversation.turns:
            hint = f"the provider may not take one of the `context` files ({names})"
            raise ProviderFailed(failed.failure, f"{failed.reason}; {hint}")
        raise failed

    def _drop_media(self, conversation: Conversation, failed: SessionFailed) -> bool:
        names = conversation.drop_media()
        if names:
            self._progress.emit(Reset(f"{failed.reason}; going on without {', '.join(names)}"))
        return bool(names)

    async def _ask(self, conversation: Conversation) -> Assistant:
        if unseen := _unseen(self.model, conversation.task.media):
            raise SessionFailed("provider", unseen)
        draft, sink = self._written(conversation), TextLines(self._progress)
        reply = await self._link.send(self.model, draft.composer.request(), sink, allow_empty=True)
        if self.model.quirks.truncates and draft.watch.was_cut(draft.messages, reply.counts):
            window = f" of {self.model.context} tokens" if self.model.context else ""
            raise SessionFailed(
                "context",
                f"model {self.model.label} failed (context overflow): its server silently "
                f"truncated the prompt to its window{window}; {OLLAMA_REMEDY}",
            )
        if reply.finish == "refusal":
            self._progress.emit(Notice(f"model {self.model.label} declined to go on"))
            return Assistant(reply.message.text, refused=True)
        return attrs.evolve(reply.message, origin=draft.setting.origin)

    def _written(self, conversation: Conversation) -> _Draft:
        draft = self._draft
        if (
            draft is None
            or draft.model is not self.model
            or draft.rewrites != conversation.rewrites
        ):
            draft = self._draft = self._begin(conversation)
        for message in conversation.recent[len(draft.messages) - 1 :]:
            draft.composer.add(_NO_REPLY if _is_empty_turn(message) else message)
            draft.messages.append(message)
            draft.guessed += compaction.size_of(message)
        return draft

    def _begin(self, conversation: Conversation) -> _Draft:
        model, agent, opening = self.model, self._spec.agent, conversation.opening
        fixed = [self.setting.system, [attrs.asdict(tool) for tool in self.setting.tools]]
        origin = f"{model.label} {model.api} {model.name}"
        if model.quirks.bound_reasoning:
            origin += f" {self._digest([*fixed, opening.text])}"
        setting = attrs.evolve(
            self.setting,
            temperature=agent.temperature,
            effort=agent.effort,
            answer=None if self.setting.tools and model.api != "embedded" else self.setting.answer,
            cache_key=self._digest([*fixed, conversation.task.text]),
            origin=origin,
        )
        composer, bare = (WIRES[model.api].composer(model, setting) for _ in range(2))
        composer.add(opening)
        bare.add(conversation.task)
        watch = TruncationWatch(model.context, setting.system)
        sizes = (compaction.guess(written.request().parts) for written in (bare, composer))
        return _Draft(model, setting, conversation.rewrites, composer, watch, [opening], *sizes)

    def _digest(self, content: list[Any]) -> str:
        """Of the masked text, which is the same after a resume and tells nothing of a secret."""
        masked = [self._spec.gateway.mask(c) if isinstance(c, str) else c for c in content]
        return hashlib.sha256(encode(masked)).hexdigest()[:32]

    def _plan(self, conversation: Conversation) -> compaction.Compaction | None:
        """The fold that is due, if any."""
        if (budget := self.budget) is None or not conversation.recent:
            return None
        draft = self._written(conversation)
        size, fixed = self._sizes(draft)
        if size - fixed <= (budget - fixed) * compaction.FOLD_AT:
            return None
        room = (budget - fixed) * draft.guessed / size  # in the measure of our guesses
        return compaction.plan_compaction(conversation.recent, int(room), self._cutter)

    def _sizes(self, draft: _Draft) -> tuple[int, float]:
        """The tokens of the next request, and of the part of it that no fold makes smaller."""
        size = max(draft.guessed, self._link.measure(draft.composer.request()))
        scale = size / draft.guessed  # the provider's counts may have shown our guesses to be low
        return size, scale * draft.fixed

    async def _make_room(self, conversation: Conversation) -> None:
        if (fold := self._plan(conversation)) is None:
            return
        summary, how = conversation.summary.text, "shortened the last results"
        if fold.old and (written := await self._summarise(conversation, fold)):
            summary = self._cutter.clip(written, fold.summary_tokens)
            how = "folded older turns into a summary"
        elif fold.old:
            earlier = summary.removesuffix(compaction.DROPPED).strip()
            earlier = self._cutter.clip(earlier, fold.summary_tokens)
            summary = f"{earlier}\n{compaction.DROPPED}".strip()
            how = "dropped the oldest turns, which could not be summarised"
        conversation.fold(summary, fold.old, fold.kept)
        self._progress.emit(Notice(f"near the context budget of {self.budget} tokens: {how}"))

    async def _summarise(self, conversation: Conversation, fold: compaction.Compaction) -> str:
        model, room = self.model, int((self.budget or 0) * _SUMMARY_INPUT)
        system = compaction.SUMMARISER.format(words=fold.summary_tokens // 2)
        task, earlier = conversation.task.text, conversation.summary.text
        composer = WIRES[model.api].composer(model, Setting(system=system))
        composer.add(User(compaction.summary_prompt(task, earlier, fold.old, room, self._cutter)))
        caps = (model.max_output, _SUMMARY_OUTPUT, (model.context or 0) // 4)
        request = attrs.evolve(composer.request(), max_output=min(filter(None, caps)))
        try:
            reply = await self._link.send(model, request, Silence(), allow_empty=True)
        except ProviderFailed as failed:
            if failed.failure.kind in _WORTH_STOPPING_FOR:
                raise
            return ""
        except OverContextBudget:
            return ""
        return "" if reply.finish == "refusal" else reply.message.text.strip()


@asynccontextmanager
async def open_model_client(
    spec: SessionSpec, progress: Progress
) -> AsyncIterator[HttpModelClient]:
    from workers.gateway.client.client import open_gateway_client

    async with open_gateway_client(spec, progress.emit) as link, AsyncExitStack() as stack:
        model_client = HttpModelClient(spec, link, progress, stack)
        await model_client.meet_model()
        yield model_client


def _is_empty_turn(message: Message) -> bool:
    if not isinstance(message, Assistant) or message.calls or message.cut:
        return False
    return not message.text.strip()


def _unseen(model: Model, files: Sequence[Attachment]) -> str | None:
    for file in files:
        if not model.sees(file):
            return (
                f"model {model.label} cannot be shown the context file {file.name} "
                f"({file.media_type}); remove the file, or use another model"
            )
    return None
