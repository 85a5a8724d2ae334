"""Criteria: sentences that a judge rules on one by one."""

import attrs

from missions import Mission, Task


@attrs.frozen
class Criterion:
    id: str
    text: str


def mission_criteria(mission: Mission) -> tuple[Criterion, ...]:
    return _numbered(mission.criteria, first=1)


def task_criteria(mission: Mission, task: Task) -> tuple[Criterion, ...]:
    """Return the task's own. Their numbers follow the mission's."""
    return _numbered(task.criteria, first=len(mission.criteria) + 1)


def _numbered(texts: tuple[str, ...], first: int) -> tuple[Criterion, ...]:
    return tuple(Criterion(f"c{number}", text) for number, text in enumerate(texts, first))
