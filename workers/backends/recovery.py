"""What to change after a request has failed for good, so that the next one may succeed."""

import attrs

from workers.backends.compactor import Compactor
from workers.backends.connection import ModelConnection
from workers.backends.conversation import Conversation
from workers.errors import SessionFailed
from workers.events import Reset
from workers.gateway.budget.ledger import HistoryTooCostly
from workers.gateway.client.refusals import OverContextBudget
from workers.gateway.retries import ProviderFailed
from workers.session import Progress

_MOST_OVERFLOWS = 8  # in one turn
_MAY_BE_FOR_MEDIA = ("request", "policy")
_OF_AFFORDABLE = 0.15  # a new conversation is reserved by its bytes, and needs room to answer


@attrs.define
class TurnRecovery:
    """Serves the requests of one turn. Plain retries are the gateway's."""

    _connection: ModelConnection
    _compactor: Compactor
    _conversation: Conversation
    _progress: Progress
    _overflows: int = attrs.field(default=0, init=False)

    async def recover(self, failed: SessionFailed) -> None:
        """Shorten the history, drop media or turn to a fallback model. If none helps, raise."""
        if isinstance(failed, HistoryTooCostly):
            self._connection.cap_budget(int(failed.affordable * _OF_AFFORDABLE))
            recovered = self._will_compact(failed)
        elif isinstance(failed, OverContextBudget):
            recovered = False  # it was compacted as far as it can be
        elif failed.cause == "context":
            recovered = self._after_overflow(failed)
        elif isinstance(failed, ProviderFailed):
            recovered = await self._after_provider_failure(failed)
        else:
            recovered = False
        if not recovered:
            raise failed

    def _after_overflow(self, overflow: SessionFailed) -> bool:
        self._overflows += 1
        if self._overflows > _MOST_OVERFLOWS:
            return False
        self._compactor.lower_budget(self._conversation)
        return self._will_compact(overflow) or self._drop_media(overflow)  # a limit may be on bytes

    async def _after_provider_failure(self, failed: ProviderFailed) -> bool:
        if self._connection.client.fall_back(failed):
            self._progress.emit(Reset(failed.reason))
            await self._connection.follow_fallback()
            return True
        if failed.failure.kind not in _MAY_BE_FOR_MEDIA:
            return False
        if self._drop_media(failed):
            return True
        # Work is not done, or judged, without a file that the mission says to show.
        names = ", ".join(file.name for file in self._conversation.task.media)
        if names and not self._conversation.turns:
            hint = f"the provider may not take one of the `context` files ({names})"
            raise ProviderFailed(failed.failure, f"{failed.reason}; {hint}")
        return False

    def _will_compact(self, failed: SessionFailed) -> bool:
        """Return whether compaction will make the next request shorter, and report it if so."""
        if self._compactor.plan(self._conversation) is None:
            return False
        self._progress.emit(Reset(f"{failed.reason}; going on with a shorter history"))
        return True

    def _drop_media(self, failed: SessionFailed) -> bool:
        names = self._conversation.drop_media()
        if names:
            self._progress.emit(Reset(f"{failed.reason}; going on without {', '.join(names)}"))
        return bool(names)
