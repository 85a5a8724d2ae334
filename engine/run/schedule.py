"""Which task may start next, by its needs and its lock. Free of I/O."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from engine.journal.events import Outline


class Schedule:
    """A task holds its lock from `take` until `settle`, so the next one sees its merged work."""

    def __init__(self, tasks: Iterable[Outline]) -> None:
        self._tasks = {task.id: task for task in tasks}
        # A need names a task or a whole fan-out. Counting by name keeps this linear.
        self._unpassed = Counter(name for task in self._tasks.values() for name in _names(task))
        self._dependents: defaultdict[str, list[str]] = defaultdict(list)
        self._unmet_needs = {task.id: len(task.needs) for task in self._tasks.values()}
        self._ready = deque(task.id for task in self._tasks.values() if not task.needs)
        self._lock_holders: dict[str, str] = {}
        self._locked_out: defaultdict[str, deque[str]] = defaultdict(deque)
        self._settled: set[str] = set()
        for task in self._tasks.values():
            for name in task.needs:
                self._dependents[name].append(task.id)

    @property
    def backlog(self) -> int:
        """About how many could start now."""
        return len(self._ready)

    def take(self) -> str | None:
        """Return the next task that may start, which then holds its lock."""
        while self._ready:
            task = self._tasks[self._ready.popleft()]
            if task.id in self._settled:
                continue
            if task.lock is None:
                return task.id
            holder = self._lock_holders.setdefault(task.lock, task.id)
            if holder == task.id:
                return task.id
            self._locked_out[task.lock].append(task.id)
        return None

    def again(self, name: str) -> None:
        """Queue a task that is under way, ahead of those that have not begun."""
        self._ready.appendleft(name)

    def settle(self, name: str, *, passed: bool) -> list[str]:
        """Note that the task is over, and return those that can now never start."""
        task = self._tasks[name]
        self._settled.add(name)
        self._release_lock(task)
        if not passed:
            return self._drop_dependents(task)
        self._meet_needs(task)
        return []

    def _release_lock(self, task: Outline) -> None:
        if task.lock is None or self._lock_holders.get(task.lock) != task.id:
            return
        del self._lock_holders[task.lock]
        waiting = self._locked_out[task.lock]
        if waiting:
            self._ready.appendleft(waiting.popleft())

    def _meet_needs(self, passed: Outline) -> None:
        for need in _names(passed):
            self._unpassed[need] -= 1
            if self._unpassed[need] > 0:
                continue  # The rest of its fan-out is still to pass.
            for dependent in self._dependents.pop(need, ()):
                self._unmet_needs[dependent] -= 1
                if self._unmet_needs[dependent] == 0:
                    self._ready.append(dependent)

    def _drop_dependents(self, failed: Outline) -> list[str]:
        """Settle every task that needs this one, directly or not, and return them."""
        dropped = []
        lost_needs = deque(_names(failed))
        while lost_needs:
            for dependent in self._dependents.pop(lost_needs.popleft(), ()):
                if dependent not in self._settled:
                    self._settled.add(dependent)
                    dropped.append(dependent)
                    lost_needs.extend(_names(self._tasks[dependent]))
        return dropped


def _names(task: Outline) -> tuple[str, ...]:
    """Return the names by which another task can need this one."""
    return (task.id, task.group) if task.group else (task.id,)
