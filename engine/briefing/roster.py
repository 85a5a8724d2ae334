"""The tasks of a plan that one of them should know of, in time that does not grow with the plan."""

from collections.abc import Iterable
from itertools import chain

from missions import Task

_MOST = 20
_MOST_NEEDS = 6
_NEIGHBOURS = 4  # on each side


class Roster:
    def __init__(self, tasks: Iterable[Task]) -> None:
        self._tasks = list(tasks)
        self._places = {task.id: place for place, task in enumerate(self._tasks)}
        # A fan-out is stood for by its first task.
        self._firsts: dict[str, int] = {}
        for place, task in enumerate(self._tasks):
            self._firsts.setdefault(task.group or task.id, place)
        self._outline = list(self._firsts.values())[: _MOST + 1]

    def __len__(self) -> int:
        return len(self._tasks)

    def around(self, task: Task) -> list[Task]:
        """What it needs, then its neighbours, which start at about the same time, then the rest."""
        own = self._places[task.id]
        needs = [self._firsts[name] for name in task.needs[:_MOST_NEEDS] if name in self._firsts]
        near = self._near(own, _NEIGHBOURS)
        places = dict.fromkeys(chain(needs, near, self._outline, self._near(own, _MOST)))
        return [self._tasks[place] for place in places if place != own][:_MOST]

    def _near(self, own: int, reach: int) -> list[int]:
        places = range(max(0, own - reach), min(len(self._tasks), own + reach + 1))
        return sorted(places, key=lambda place: abs(place - own))
