"""Which task may start next, by its needs and its lock. Free of I/O."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable

from engine.journal.events import Outline


class Schedule:
    """A task holds its lock from `take` until `settle`, so the next one sees its merged work."""

    def __init__(self, tasks: Iterable[Outline]) -> None:
        self._tasks = {task.id: task for task in tasks}
        # A need names a task or a whole fan-out. Counting by name keeps this linear.
        self._open = Counter(name for task in self._tasks.values() for name in _names(task))
        self._dependents: defaultdict[str, list[str]] = defaultdict(list)
        self._unmet = {task.id: len(task.needs) for task in self._tasks.values()}
        self._ready = deque(task.id for task in self._tasks.values() if not task.needs)
        self._holders: dict[str, str] = {}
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
        while self._ready:
            task = self._tasks[self._ready.popleft()]
            if task.id in self._settled:
                continue
            if task.lock is None or self._holders.setdefault(task.lock, task.id) == task.id:
                return task.id
            self._locked_out[task.lock].append(task.id)
        return None

    def again(self, task: str) -> None:
        """A task that is under way goes ahead of those that have not begun."""
        self._ready.appendleft(task)

    def settle(self, task: str, *, passed: bool) -> list[str]:
        """The task is over. Returns those that can now never start."""
        self._settled.add(task)
        outline = self._tasks[task]
        if outline.lock is not None and self._holders.get(outline.lock) == task:
            del self._holders[outline.lock]
            if waiting := self._locked_out[outline.lock]:
                self._ready.appendleft(waiting.popleft())
        if passed:
            self._meet(outline)
            return []
        lost = [task]
        for name in (name for each in lost for name in _names(self._tasks[each])):
            blocked = [d for d in self._dependents.pop(name, ()) if d not in self._settled]
            self._settled.update(blocked)
            lost += blocked
        return lost[1:]

    def _meet(self, outline: Outline) -> None:
        for name in _names(outline):
            self._open[name] -= 1
            for dependent in () if self._open[name] else self._dependents.pop(name, ()):
                self._unmet[dependent] -= 1
                if not self._unmet[dependent]:
                    self._ready.append(dependent)


def _names(task: Outline) -> tuple[str, ...]:
    return (task.id, task.group) if task.group else (task.id,)
