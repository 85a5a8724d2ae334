"""Finds which changed files of a check's definition its pass depends on."""

from collections import deque
from collections.abc import Awaitable, Callable, Collection, Sequence

import attrs

from engine.checks.result import CheckResult

# Each costs a run of the check. Past it, a group of files is no longer halved.
_MOST_TRIALS = 14

# Runs the check with these files as the change has them, and the rest of its definition put back.
Trial = Callable[[Collection[str]], Awaitable[CheckResult]]


@attrs.frozen
class Need:
    """Files that cannot be put back, and how the check fails if they are."""

    paths: tuple[str, ...]
    without: CheckResult


async def find_needs(
    trial: Trial, known: Collection[str], groups: Sequence[Sequence[str]]
) -> list[Need]:
    """Put back one group after another, and halve each that the check cannot do without.

    The check is seen to pass with the needs and the `known` files alone, so no second edit can
    hide behind a first.
    """
    if (await trial(known)).failure is None:
        return []
    kept = {*known, *(path for group in groups for path in group)}
    waiting = deque(tuple(group) for group in groups if group)
    needs = []
    trials = 0
    while waiting:
        group = waiting.popleft()
        result = await trial(kept.difference(group))
        trials += 1
        can_halve = len(group) > 1 and trials + len(waiting) + 2 <= _MOST_TRIALS
        if result.failure is None:
            kept.difference_update(group)
        elif can_halve:
            middle = len(group) // 2
            waiting.extendleft([group[middle:], group[:middle]])
        else:
            needs.append(Need(group, result))
    return needs
