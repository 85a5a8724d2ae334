"""What a session's model is shown: its task, a summary of old turns, and the recent ones."""

from collections.abc import Iterable, Sequence

import attrs

from workers.attachments import Attachment
from workers.backends.conversation_file import ConversationFile, SavedEntry, Summary
from workers.wire.messages import Assistant, Call, Message, Result, User

_LOST_RESULT = "Error: this call's result was lost. Check whether it took effect."
_REFUSED_MEDIA = (
    "[The attachment was removed, since the provider refused the request that held it. Do "
    "without it, or make a smaller PNG or JPEG of it with run.]"
)
_DAMAGE = "[A part of the saved history was damaged, and is missing.]"


class Conversation:
    """It only grows, but for compaction or dropped media. Given a file, each change is saved."""

    def __init__(self, task: User, saved_in: ConversationFile | None = None) -> None:
        self.task = task
        self.summary = Summary()
        self.recent: list[Message] = []
        self.rewrites = 0
        self._saved_in = saved_in
        if saved_in:
            self._restore(*saved_in.load())
            saved_in.replace(self._entries())

    @property
    def opening(self) -> User:
        """One message, since some chat templates take no two in a row from the user."""
        summary, sections = self.summary, [self.task.text]
        if summary.turns or summary.text:
            sections.append(f"# Your work so far\n\n{summary.text}")
        if summary.said:
            sections += ["# What the user has said since the task was given", *summary.said]
        return attrs.evolve(self.task, text="\n\n".join(sections))

    @property
    def turns(self) -> int:
        return self.summary.turns + _turns_in(self.recent)

    @property
    def may_have_acted(self) -> bool:
        """Whether a turn made a call, or may have made one before it was compacted."""
        called = any(isinstance(message, Assistant) and message.calls for message in self.recent)
        return called or self.summary.turns > 0

    def unanswered(self) -> list[Call]:
        """The calls of the last turn that have no result."""
        answered = set()
        for message in reversed(self.recent):
            if not isinstance(message, Result):
                calls = message.calls if isinstance(message, Assistant) else ()
                return [call for call in calls if call.id not in answered]
            answered.add(message.call_id)
        return []

    def unheard(self, messages: Iterable[str]) -> list[str]:
        """Those of a person's messages that are not in it yet."""
        heard = [*self.summary.said, *_said_in(self.recent)]
        missing = []
        for text in messages:
            if text in heard:
                heard.remove(text)  # The same words may be said twice.
            else:
                missing.append(text)
        return missing

    def add(self, message: Message) -> None:
        self.recent.append(message)
        if self._saved_in:
            self._saved_in.append(message)

    def compact(self, summary: str, old: Sequence[Message], kept: Sequence[Message]) -> None:
        """`summary` now stands for the last summary and for `old`."""
        said = _said_in(old)
        self.summary = Summary(
            summary, self.summary.turns + _turns_in(old), (*self.summary.said, *said)
        )
        self._rewrite(kept)

    def drop_media(self) -> list[str]:
        """Put a note in the place of the last turn's images and PDF, or else of all turns'.

        Returns their names. The task's own files stay.
        """
        turns = [n for n, message in enumerate(self.recent) if isinstance(message, Assistant)]
        holders = [n for n, message in enumerate(self.recent) if _media_of(message)]
        if not holders:
            return []
        newest = [n for n in holders if n > turns[-1]]
        start = (newest or holders)[0]
        kept, changed = self.recent[:start], self.recent[start:]
        self._rewrite([*kept, *map(_without_media, changed)])
        return [file.name for message in changed for file in _media_of(message)]

    def _rewrite(self, recent: Sequence[Message]) -> None:
        self.recent = list(recent)
        self.rewrites += 1
        if self._saved_in:
            self._saved_in.replace(self._entries())

    def _entries(self) -> list[SavedEntry]:
        # The task's files are not saved: they are the mission's, and may be large.
        task = attrs.evolve(self.summary, task=self.task.text)
        return [task, *self.recent]

    def _restore(self, entries: Sequence[SavedEntry], damaged: bool) -> None:
        """Whatever is missing, each call is left with one result and each result with its call."""
        for entry in entries:
            if isinstance(entry, Summary):
                self.task = attrs.evolve(self.task, text=entry.task or self.task.text)
                self.summary = attrs.evolve(entry, task="")
            elif isinstance(entry, Result):
                if any(call.id == entry.call_id for call in self.unanswered()):
                    self.recent.append(entry)
            else:
                lost = [Result(c.id, c.name, _LOST_RESULT, failed=True) for c in self.unanswered()]
                self.recent += [*lost, entry]
        if damaged:
            self.summary = attrs.evolve(
                self.summary, text=f"{self.summary.text}\n{_DAMAGE}".strip()
            )


def _media_of(message: Message) -> tuple[Attachment, ...]:
    return message.media if isinstance(message, Result) else ()


def _without_media(message: Message) -> Message:
    if isinstance(message, Assistant):
        # Signed reasoning can be bound to all that came before it, so it is not sent again.
        return attrs.evolve(message, pieces=())
    if isinstance(message, Result) and message.media:
        return attrs.evolve(message, output=f"{message.output}\n{_REFUSED_MEDIA}", media=())
    return message


def _said_in(messages: Sequence[Message]) -> list[str]:
    return [message.text for message in messages if isinstance(message, User) and message.steering]


def _turns_in(messages: Sequence[Message]) -> int:
    return len([message for message in messages if isinstance(message, Assistant)])
