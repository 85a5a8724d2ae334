"""Tasks that conflicted go again one at a time. Free of I/O.

While one has its turn, other changes to the same files wait to merge. Otherwise it could lose the
race for a shared file again and again.
"""

from collections import deque
from collections.abc import Iterable


class ConflictTurns:
    def __init__(self) -> None:
        self._waiting: deque[tuple[str, frozenset[str]]] = deque()
        self._holder: str | None = None
        self._paths: frozenset[str] = frozenset()  # where the holder conflicted

    @property
    def is_taken(self) -> bool:
        return self._holder is not None

    def wait(self, task: str, conflicts: Iterable[str]) -> None:
        """Queue a task for a turn at these paths."""
        self._waiting.append((task, frozenset(conflicts)))

    def start_next(self) -> str | None:
        """Give a free turn to the task that has waited longest, and return that task."""
        if self.is_taken or not self._waiting:
            return None
        self._holder, self._paths = self._waiting.popleft()
        return self._holder

    def end(self, task: str) -> None:
        """End the task's turn, if it has it."""
        if self._holder == task:
            self._holder, self._paths = None, frozenset()

    def lets_merge(self, task: str, paths: frozenset[str]) -> bool:
        return task == self._holder or self._paths.isdisjoint(paths)
