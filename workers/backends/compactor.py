"""Keeps a conversation within its context budget, by having the model summarise old turns."""

import attrs

from workers.backends import compaction
from workers.backends.compaction import Compaction
from workers.backends.connection import ModelConnection
from workers.backends.conversation import Conversation
from workers.backends.requests import RequestDraft, RequestWriter
from workers.backends.sinks import Silence
from workers.events import Notice
from workers.gateway.client.refusals import OverContextBudget
from workers.gateway.retries import ProviderFailed
from workers.gateway.secrets.cutting import Cutter
from workers.session import Progress
from workers.wire.messages import Setting, User
from workers.wire.registry import WIRES

_AFTER_OVERFLOW = 0.7  # of the turns in the request that overflowed, as their room from then on
_SUMMARY_INPUT = 0.6  # of the budget
_SUMMARY_OUTPUT = 4096  # it leaves a reasoning model room to think
# The next turn would meet these too.
_WORTH_STOPPING_FOR = ("auth", "quota", "offline", "no_model", "certificate")


@attrs.frozen
class Compactor:
    _connection: ModelConnection
    _requests: RequestWriter
    _cutter: Cutter
    _progress: Progress

    def plan(self, conversation: Conversation) -> Compaction | None:
        """Return the compaction that is due, if there is one and it would help."""
        budget = self._connection.budget
        if budget is None or not conversation.recent:
            return None
        draft = self._requests.draft(conversation, self._connection.model)
        size, fixed = self._sizes(draft)
        if size - fixed <= (budget - fixed) * compaction.COMPACT_AT:
            return None
        room = (budget - fixed) * draft.tokens / size  # in the measure of our guesses
        return compaction.plan_compaction(conversation.recent, int(room), self._cutter)

    def lower_budget(self, conversation: Conversation) -> None:
        """Set the budget below the size of the request that has just overflowed."""
        size, fixed = self._sizes(self._requests.draft(conversation, self._connection.model))
        self._connection.cap_budget(int(fixed + (size - fixed) * _AFTER_OVERFLOW))

    async def compact_if_due(self, conversation: Conversation) -> None:
        plan = self.plan(conversation)
        if plan is None:
            return
        summary = conversation.summary.text
        if not plan.old:
            how = "shortened the last results"
        elif written := await self._summarise(conversation, plan):
            summary = self._cutter.clip(written, plan.summary_tokens)
            how = "compacted older turns into a summary"
        else:
            earlier = summary.removesuffix(compaction.DROPPED).strip()
            earlier = self._cutter.clip(earlier, plan.summary_tokens)
            summary = f"{earlier}\n{compaction.DROPPED}".strip()
            how = "dropped the oldest turns, which could not be summarised"
        conversation.compact(summary, plan.old, plan.kept)
        budget = self._connection.budget
        self._progress.emit(Notice(f"near the context budget of {budget} tokens: {how}"))

    def _sizes(self, draft: RequestDraft) -> tuple[int, float]:
        """Return the tokens of the next request, and of the part that cannot be compacted."""
        size = max(draft.tokens, self._connection.client.measure(draft.composer.request()))
        scale = size / draft.tokens  # the provider's counts may have shown our guesses to be low
        return size, scale * draft.task_tokens

    async def _summarise(self, conversation: Conversation, plan: Compaction) -> str:
        """Return the model's summary of the old turns, or nothing if it gave none."""
        model = self._connection.model
        room = int((self._connection.budget or 0) * _SUMMARY_INPUT)
        system = compaction.SUMMARISER.format(words=plan.summary_tokens // 2)
        task, earlier = conversation.task.text, conversation.summary.text
        composer = WIRES[model.api].composer(model, Setting(system=system))
        composer.add(User(compaction.summary_prompt(task, earlier, plan.old, room, self._cutter)))
        caps = (model.max_output, _SUMMARY_OUTPUT, (model.context or 0) // 4)
        request = attrs.evolve(composer.request(), max_output=min(filter(None, caps)))
        try:
            reply = await self._connection.client.send(model, request, Silence(), allow_empty=True)
        except ProviderFailed as failed:
            if failed.failure.kind in _WORTH_STOPPING_FOR:
                raise
            return ""
        except OverContextBudget:
            return ""
        return "" if reply.finish == "refusal" else reply.message.text.strip()
