"""Notices a server that silently cuts prompts to its window."""

from collections.abc import Sequence

from workers.tokens import count_words
from workers.wire.messages import Assistant, Counts, Message, Result, User

_SLACK_TOKENS = 50
OLLAMA_REMEDY = "raise OLLAMA_CONTEXT_LENGTH for `ollama serve`, or the model's `num_ctx`"


class TruncationWatch:
    """Follows a conversation between compactions, and checks the server's counts by its words."""

    def __init__(self, window: int | None, system: str) -> None:
        self._window = window
        self._at_least = count_words(system)
        self._heard = 0

    def was_cut(self, messages: Sequence[Message], counts: Counts | None) -> bool:
        new, self._heard = messages[self._heard :], len(messages)
        self._at_least += sum(map(_words_in, new))
        if counts is None:
            return False
        if self._window and counts.input + counts.output >= self._window:
            return True
        if counts.input < self._at_least - _SLACK_TOKENS:
            return True
        # A template may drop reasoning that it once showed, so then no count is a floor.
        if not any(isinstance(message, Assistant) and message.pieces for message in messages):
            self._at_least = counts.input
        return False


def _words_in(message: Message) -> int:
    match message:
        case User(text) | Result(output=text):
            return count_words(text)
        case _:  # templates leave out the text beside a call
            return 0 if message.calls else count_words(message.text)
