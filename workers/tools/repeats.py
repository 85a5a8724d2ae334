"""Notices a session that is going round in circles."""

from collections import deque
from collections.abc import Hashable

from workers.errors import SessionFailed

_LONGEST_CYCLE = 4
_WARN_AT = 4
_STOP_AT = 9
WARNING = (
    "You keep making the same calls and getting the same results. Try another approach, or "
    "finish and say what blocks you. If this goes on, the session will be stopped."
)


class RepeatWatch:
    """A turn is a repeat when its calls and their results equal those of a recent turn."""

    def __init__(self) -> None:
        self._recent: deque[Hashable] = deque(maxlen=_LONGEST_CYCLE)
        self._repeats = 0

    def needs_warning(self, turn: Hashable) -> bool:
        """Raises SessionFailed if the repeats went on well past their one warning."""
        self._repeats = self._repeats + 1 if turn in self._recent else 0
        self._recent.append(turn)
        if self._repeats >= _STOP_AT:
            raise SessionFailed(
                "stuck",
                f"the session is stuck: despite a warning, {_STOP_AT} turns in a row repeated "
                "earlier calls and got the same results",
            )
        return self._repeats == _WARN_AT
