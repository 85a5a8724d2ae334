"""Which rungs of a ladder worked on each task, and what each cost."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import attrs

from engine.journal.events import SessionStarted
from engine.journal.state import RunState, TaskState
from engine.reports.progress import describe_agent
from engine.reports.styled import Row
from engine.reports.usage import describe_cost
from engine.text import counted
from workers import Usage


@attrs.frozen
class RungUse:
    """What one rung did for one task."""

    rung: int  # from 1
    agent: str  # its backend and model
    attempts: tuple[int, ...]  # their numbers
    usage: Usage
    did_the_work: bool  # its attempt is the one that passed the gate


def rungs_of(state: RunState) -> dict[str, list[RungUse]]:
    """Return the rungs that were called, by task. A task without a ladder is left out."""
    spent: dict[str | None, Usage] = defaultdict(Usage)
    for (session, _), usage in state.spend.items():
        spent[session] += usage
    sessions: dict[str, list[SessionStarted]] = defaultdict(list)
    for started in (each.started for each in state.sessions.values()):
        if started.rung and started.task:
            sessions[started.task].append(started)
    return {name: list(_uses(state.tasks[name], own, spent)) for name, own in sessions.items()}


def _uses(
    task: TaskState, sessions: Sequence[SessionStarted], spent: dict[str | None, Usage]
) -> Iterator[RungUse]:
    for rung in sorted({each.rung for each in sessions if each.rung}):
        own = [each for each in sessions if each.rung == rung]
        yield RungUse(
            rung=rung,
            agent=describe_agent(own[-1]),
            attempts=tuple(sorted({each.attempt for each in own})),
            usage=sum((spent[each.session] for each in own), Usage()),
            did_the_work=task.gate_passed and rung == sessions[-1].rung,
        )


def describe_rung(use: RungUse) -> str:
    outcome = ", did the work" if use.did_the_work else ""
    attempts = counted(len(use.attempts), "attempt")
    return f"{use.agent}: {attempts}, {describe_cost(use.usage)}{outcome}"


def rung_rows(state: RunState) -> Iterator[Row]:
    """Yield a row for each rung. With several tasks it has the totals of them all."""
    by_rung: dict[tuple[int, str], list[RungUse]] = defaultdict(list)
    for uses in rungs_of(state).values():
        for use in uses:
            by_rung[use.rung, use.agent].append(use)
    for (rung, agent), uses in sorted(by_rung.items()):
        text = _describe_total(agent, uses) if state.mode == "multi" else describe_rung(uses[0])
        yield f"rung {rung}", [text]


def _describe_total(agent: str, uses: Sequence[RungUse]) -> str:
    done = sum(use.did_the_work for use in uses)
    cost = describe_cost(sum((use.usage for use in uses), Usage()))
    return f"{agent}: did the work of {done} of the {counted(len(uses), 'task')} it tried, {cost}"
