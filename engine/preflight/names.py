"""Names tie a run's events together, so one that masking would change is replaced beforehand."""

from collections.abc import Sequence

import attrs

from engine.text import Mask
from missions import Check, Task


def safe_checks(checks: Sequence[Check], mask: Mask, label: str = "check") -> tuple[Check, ...]:
    return tuple(
        check if mask(check.name) == check.name else attrs.evolve(check, name=f"{label} #{number}")
        for number, check in enumerate(checks, 1)
    )


def safe_tasks(tasks: Sequence[Task], mask: Mask) -> list[Task]:
    renamed: dict[str, str] = {}

    def safe(name: str) -> str:
        return name if mask(name) == name else renamed.setdefault(name, f"#{len(renamed) + 1}")

    return [
        attrs.evolve(
            task,
            id=safe(task.id),
            group=task.group and safe(task.group),
            needs=tuple(map(safe, task.needs)),
            lock=task.lock and safe(task.lock),
            checks=safe_checks(task.checks, mask, "own check"),
        )
        for task in tasks
    ]
