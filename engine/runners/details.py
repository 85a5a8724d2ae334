"""What a failed test printed, in bounded memory."""

from collections import deque

# Characters that are held of each end of a long text, here and in the probes. Only a few thousand
# are ever shown. The rest is the margin in which a secret across the last cut is recognised.
HELD = 32_000


class Detail:
    """The start and the end of a text that arrives in pieces, and may be endless."""

    def __init__(self) -> None:
        self._start: list[str] = []
        self._end: deque[str] = deque()
        self._start_size = 0
        self._end_size = 0

    def add(self, text: str) -> None:
        if self._start_size < HELD:
            self._start.append(text)
            self._start_size += len(text)
            return
        self._end.append(text)
        self._end_size += len(text)
        while self._end_size - len(self._end[0]) >= HELD:
            self._end_size -= len(self._end.popleft())

    def __str__(self) -> str:
        return "".join([*self._start, *self._end])
