"""Decides whether a turn without calls ends a session, or the model is first told something."""

from collections.abc import Collection

from workers.answers import without_reasoning
from workers.backends.base import ending_of
from workers.backends.conversation import Conversation
from workers.errors import SessionFailed
from workers.events import Notice
from workers.session import Ending, Progress, SessionSpec
from workers.tools.textcalls import is_written_call
from workers.wire.messages import Assistant, User

_MOST_CORRECTIONS = 2  # of calls written as text, in a row
_NUDGE = User(
    "Your reply was empty. If anything is left to do, go on. Otherwise finish as you were asked to."
)
_CORRECTION = User(
    "You wrote a tool call as text, so it was not run. Make the call through the tool-calling "
    "interface. If you were only quoting one, say it again inside backticks."
)
_SILENT = "the model ended without a last message"
_CALLS_AS_TEXT = (
    "the model keeps writing its tool calls as text, and they were not run; its server needs a "
    "chat template or a tool-call parser that suits the model, or use another model"
)


class Endings:
    """Looks at the turns of one session's model that make no call."""

    def __init__(self, spec: SessionSpec, progress: Progress, tools: Collection[str]) -> None:
        self._spec = spec
        self._progress = progress
        self._tools = tools
        self._corrections = 0

    def after(self, turn: Assistant, conversation: Conversation) -> Ending | User:
        """How the session ends, or else what to tell the model.

        Raises SessionFailed for a model that can make its calls only as text.
        """
        if turn.refused:
            return ending_of(turn.text, refused=True)
        said = without_reasoning(turn.text)
        if not said.strip():
            return self._after_silence(conversation)
        if is_written_call(said, self._tools):
            return self._after_written_call(turn, conversation)
        # Whoever reads an answer takes the reasoning off, and that must happen only once.
        return Ending(turn.text if self._spec.answer else said)

    @property
    def _has_turns_left(self) -> bool:
        return self._progress.turns < self._spec.agent.max_turns

    def _after_silence(self, conversation: Conversation) -> Ending | User:
        """The same request would be met with silence again. Only a new message helps."""
        if _NUDGE in conversation.recent or not self._has_turns_left:
            return Ending("", caveat=_SILENT)
        self._progress.emit(Notice("the model's reply was empty, so it was asked to go on"))
        return _NUDGE

    def _after_written_call(self, turn: Assistant, conversation: Conversation) -> Ending | User:
        if conversation.recent[-2:-1] != [_CORRECTION]:
            self._corrections = 0
        if self._corrections < _MOST_CORRECTIONS and self._has_turns_left:
            self._corrections += 1
            self._progress.emit(Notice("the model wrote a tool call as text, which was not run"))
            return _CORRECTION
        if not conversation.may_have_acted:
            raise SessionFailed("provider", _CALLS_AS_TEXT)
        self._progress.emit(Notice(_CALLS_AS_TEXT))
        return Ending(turn.text, partial=_CALLS_AS_TEXT, caveat=_CALLS_AS_TEXT)
