"""The parts of a prompt that help a model, and that shrink or go where its context is small."""

from collections.abc import Mapping, Sequence

import attrs

from engine.agents.prompts import render
from engine.agents.roles import ResolvedRole, ResolvedRoles
from engine.briefing.facts import Briefing
from engine.briefing.layout import quoted
from engine.briefing.survey import Survey
from engine.checks.bound import BoundCheck, bind_checks, setup_for
from engine.journal.events import CheckEnded
from engine.text import dollars, duration, one_line, tail
from engine.workspace.store import Store
from engine.workspace.workspace import Setup, Workspace
from missions import Mission, Tests
from workers import Gateway, backend_for, estimate_tokens, spare_tokens

_Seconds = Mapping[tuple[str | None, str], float]  # by a check's owner and name

_CHARACTERS_IN_A_TOKEN = 4
_LARGEST_LAYOUT = 6000
_LAYOUT_STEP = 200  # sizes are rounded to it, so that tasks get the same text
_MOST_OUTPUT = 6000  # of the other failed checks, in all
_MOST_CHANGES = 40
_MOST_CHECKS = 20
_LONGEST_SUBJECT = 100
_ROUND_MINUTES = (2, 5, 10, 20, 30, 60)


class Room:
    """The tokens that are left for optional text."""

    def __init__(self, tokens: int) -> None:
        self._tokens = tokens

    def characters(self, share: float) -> int:
        return int(self._tokens * _CHARACTERS_IN_A_TOKEN * share)

    def take(self, template: str, **values: object) -> str:
        """The section, or nothing if it does not fit."""
        text = render(f"briefing/{template}", **values).strip()
        if estimate_tokens(text) > self._tokens:
            return ""
        self._tokens -= estimate_tokens(text)
        return text

    def take_list(self, template: str, items: Sequence[object], **values: object) -> str:
        """The section with as many of its first items as fit in half of the room."""
        while len(items) > 1:
            text = render(f"briefing/{template}", items=items, **values)
            if len(text) <= self.characters(1 / 2):
                break
            items = items[: len(items) // 2]
        return self.take(template, items=items, **values)


@attrs.frozen
class Briefer:
    """Writes each role's sections. They are made in the order of their worth, while room lasts."""

    mission: Mission
    roles: ResolvedRoles
    workspace: Workspace
    gateway: Gateway
    base: str
    _survey: Survey = attrs.field(factory=Survey, init=False)

    async def for_worker(
        self,
        role: ResolvedRole,
        briefing: Briefing,
        *,
        needed: str,
        attempt: int,
        parent: str,
        start: str,
        setup: Setup,
        checks: Sequence[BoundCheck],
    ) -> dict[str, str]:
        """Return the sections by name. `needed` is the text that they must leave room for."""
        room = await self._room_beside(role, needed)
        seconds: _Seconds = {(None, name): time for name, time in briefing.check_seconds.items()}
        store = self.workspace.store
        return {
            "more_failures": _more_failures(room, briefing.more_failures),
            "earlier_work": await _earlier_work(store, room, briefing, parent, start),
            "surroundings": self._surroundings(room, setup, role="worker"),
            "limits": _limits(role, room, briefing, attempt),
            "times": _times(room, checks, seconds, where="the base"),
            "last_message": _last_message(room, briefing.last_message),
            "others": _others(room, briefing),
            "layout": await self._layout(room, merged=parent != self.base),
        }

    async def for_planner(
        self, role: ResolvedRole, baseline: Sequence[CheckEnded], *, needed: str
    ) -> dict[str, str]:
        room = await self._room_beside(role, needed)
        checks = bind_checks(self.mission, [])
        return {
            "surroundings": self._surroundings(room, setup_for(self.mission), role="planner"),
            "times": _times(room, checks, _seconds(baseline), where="the base"),
            "layout": await self._layout(room, merged=False),
        }

    async def for_judge(
        self,
        role: ResolvedRole,
        *,
        task_prompt: str,
        parent: str,
        tests: Tests,
        setup: Setup,
        checks: Sequence[BoundCheck],
        results: Sequence[CheckEnded],
    ) -> str:
        """Return what a judge needs in order to try the change. Nothing in it is the worker's."""
        if not role.has_tools:
            return ""
        room = await self._room_beside(role, self.mission.goal + task_prompt)
        sections = (
            room.take(
                "judging",
                parent=parent,
                has_checks=bool(results),
                old_tests=tests.paths != () and tests.may_change is not True,
                turns=role.agent.max_turns,
                calls_in_order=role.capabilities.tool_loop,
            ),
            self._surroundings(room, setup, role="judge"),
            _times(room, checks, _seconds(results), where="this change"),
        )
        return "\n\n".join(filter(None, sections))

    async def _room_beside(self, role: ResolvedRole, needed: str) -> Room:
        return Room(await spare_tokens(role.agent, self.gateway, needed, self.roles.attachments))

    def _surroundings(self, room: Room, setup: Setup, *, role: str) -> str:
        mission = self.mission
        return room.take(
            "surroundings",
            role=role,
            is_confined=self.workspace.policies.sandbox.confines,
            hosts=mission.sandbox.allow_hosts,
            ports=mission.sandbox.ports,
            workdir=mission.workdir,
            setup=[command.text for command in setup],
            update=mission.dependencies.update,
            setup_downloads=mission.sandbox.setup_hosts != (),
            services=[service.run.text for service in mission.services],
        )

    async def _layout(self, room: Room, *, merged: bool) -> str:
        layout, subjects = await self._survey.read(
            self.workspace.store, self.base, self.mission.workdir
        )
        size = min(_LARGEST_LAYOUT, room.characters(2 / 3) // _LAYOUT_STEP * _LAYOUT_STEP)
        text = layout.text(size)
        if layout.total and not text:
            return ""
        section = room.take("layout", text=text, total=layout.total, base=self.base, merged=merged)
        if not section or len(subjects) < 2:  # a folder that is no repository has just the engine's
            return section
        shown = [one_line(self.gateway.mask(subject), _LONGEST_SUBJECT) for subject in subjects]
        return f"{section}\n\n{room.take('history', subjects=shown)}".strip()


def roughly(seconds: float) -> str:
    """A time in steps so wide that it seldom differs between two runs."""
    if seconds < 15:
        return "under 15 seconds"
    if seconds < 60:
        return "under a minute"
    for minutes in _ROUND_MINUTES:
        if seconds < minutes * 60:
            return f"up to {minutes} minutes"
    return "over an hour"


def _seconds(results: Sequence[CheckEnded]) -> _Seconds:
    return {(result.owner, result.name): result.seconds for result in results}


def _times(
    room: Room,
    checks: Sequence[BoundCheck],
    seconds: _Seconds,
    *,
    where: str,
) -> str:
    checks = [bound for bound in checks if not bound.check.holdout]
    if not checks:
        return ""
    rows = []
    for bound in checks[:_MOST_CHECKS]:
        took = seconds.get((bound.owner, bound.check.name))
        rows.append((bound.check, None if took is None else roughly(took)))
    return room.take_list("times", rows, where=where, duration=duration)


def _limits(role: ResolvedRole, room: Room, briefing: Briefing, attempt: int) -> str:
    agent, limits = role.agent, briefing.limits
    return room.take(
        "limits",
        attempt=attempt,
        last_attempt=briefing.last_attempt,
        turns=agent.max_turns if agent.model else None,
        calls_in_order=backend_for(agent.backend).capabilities.tool_loop,
        time=duration(agent.timeout),
        cost=None if agent.max_cost is None else dollars(agent.max_cost),
        run_time=duration(limits.time),
        run_cost=None if limits.cost is None else dollars(limits.cost),
        run_tokens=limits.tokens,
    )


def _more_failures(room: Room, failures: Sequence[CheckEnded]) -> str:
    if not failures:
        return ""
    size = min(_MOST_OUTPUT, room.characters(1 / 4)) // len(failures)
    items = [(check, tail(check.output, size) if size else "") for check in failures]
    return room.take_list("more-failures", items)


async def _earlier_work(
    store: Store, room: Room, briefing: Briefing, parent: str, start: str
) -> str:
    if not briefing.has_earlier_work:
        return ""
    counts = ("diff-tree", "-r", "-z", "--numstat", "--no-renames", parent, start)
    records = await store.git.records(*counts)
    lines = []
    for record in records[:_MOST_CHANGES]:
        added, removed, path = record.split("\t", 2)
        size = "binary" if added == "-" else f"+{added} -{removed}"
        lines.append(f"{quoted(path)} | {size}")
    return room.take_list("earlier-work", lines, parent=parent, total=len(records))


def _last_message(room: Room, message: str) -> str:
    size = room.characters(1 / 3)
    return room.take("last-message", message=tail(message, size)) if message and size else ""


def _others(room: Room, briefing: Briefing) -> str:
    if not briefing.others:
        return ""
    return room.take_list("others", briefing.others, total=briefing.other_count)
