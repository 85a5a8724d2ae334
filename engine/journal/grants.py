"""Which waivers a gate found, and who granted or refused each."""

from collections.abc import Iterable

import attrs

from engine.journal.events import Verdict, Waiver
from engine.journal.rulings import Grant, Ruling
from engine.journal.state import Evidence, RunState, TaskState

PERSON = "person"


@attrs.frozen
class RuledWaiver:
    waiver: Waiver
    granted: bool
    rulings: tuple[Ruling, ...] = ()  # none if nobody has answered
    granted_in: str | None = None  # the task at whose earlier gate it was granted


def waivers_in(state: RunState, evidence: Evidence) -> list[RuledWaiver]:
    """Return all that one gate found, with those that earlier gates had granted."""
    found = evidence.waivers.waivers if evidence.waivers else ()
    return [_ruled(state, evidence, waiver) for waiver in found]


def waivers_of_task(state: RunState, task: TaskState) -> list[RuledWaiver]:
    """Return those of the task's latest round, but for the ones that other tasks brought."""
    if task.inherited:  # It has no round, so they are those that the final gate still needs.
        final = waivers_in(state, _final_finding(state) or Evidence())
        return [each for each in final if each.granted_in == task.id]
    ruled = waivers_in(state, task.evidence)
    return [each for each in ruled if each.granted_in in (None, task.id)]


def waivers_of_change(state: RunState) -> list[RuledWaiver]:
    """Return those of the final gate or, if it did not get that far, of the merged tasks."""
    if final := _final_finding(state):
        return waivers_in(state, final)
    return [each for task in state.merged_tasks for each in waivers_of_task(state, task)]


def change_depends_on(state: RunState) -> list[str]:
    """Return the files that would need a waiver, had `tests.waivers` been set."""
    final = _final_finding(state)
    gates = [final] if final else [task.evidence for task in state.merged_tasks]
    return sorted({path for evidence in gates for path in evidence.depends_on})


def waivers_to_approve(state: RunState, task: TaskState) -> list[Waiver]:
    """Return what an approval of the task would grant now. Until its gate has passed, nothing."""
    if task.phase not in ("gated", "held"):
        return []
    return [each.waiver for each in waivers_in(state, task.evidence) if not each.granted]


def grants_for(state: RunState, task: TaskState | None) -> dict[str, Grant]:
    """Return, by pin, the grants that hold at a task's next gate, or at the final gate."""
    return state.grants | (task.grants if task else {})


def grants_of_gate(state: RunState, task: TaskState) -> dict[str, Grant]:
    """Return, by pin, the grants that the task's latest round rests on."""
    return {
        pin: Grant(each.granted_in or task.id, each.rulings)
        for each in waivers_in(state, task.evidence)
        if each.granted
        for pin in each.waiver.pins
    }


def pins_of(waivers: Iterable[Waiver]) -> set[str]:
    return {pin for waiver in waivers for pin in waiver.pins}


def _final_finding(state: RunState) -> Evidence | None:
    task = state.whole_change_task
    gates = [task.evidence if task else None, state.whole.get(state.head)]
    return next((each for each in gates if each and each.waivers), None)


def _ruled(state: RunState, evidence: Evidence, waiver: Waiver) -> RuledWaiver:
    """The gate's word that a waiver was already granted counts only with the grant on record."""
    assert evidence.waivers is not None
    if waiver.already_granted and _covers(evidence.earlier_grants, waiver):
        grant = evidence.earlier_grants[waiver.pins[0]]
        return RuledWaiver(waiver, True, grant.rulings, grant.task)

    answer, judges = evidence.answer, state.started.judges
    match evidence.waivers.granted_by:
        case "judges" if judges:
            verdicts = [evidence.verdicts[name] for name in judges if name in evidence.verdicts]
            rulings = tuple(ruling_in(verdict, waiver) for verdict in verdicts)
            granted = len(rulings) == len(judges) and all(each.granted for each in rulings)
            return RuledWaiver(waiver, granted, rulings)
        case "approve" if answer:
            granted = answer.kind == "approve" and _covers(answer.pins, waiver)
            return RuledWaiver(waiver, granted, (Ruling(PERSON, granted, answer.text),))
    return RuledWaiver(waiver, False)


def ruling_in(verdict: Verdict, waiver: Waiver) -> Ruling:
    """Return a judge's answer about this text. Ids can shift between a verdict and a resume."""
    answers = [each for each in verdict.waivers if _covers(each.pins, waiver)]
    # Two checks can ask about the same text, and each question has its own answer.
    own = [each for each in answers if each.id == waiver.id]
    ruling = min(own or answers, key=lambda each: each.granted, default=None)
    if ruling is None:
        return Ruling(verdict.judge, False, "It was not asked.")
    return Ruling(verdict.judge, ruling.granted, ruling.why)


def _covers(pins: Iterable[str], waiver: Waiver) -> bool:
    return bool(waiver.pins) and not set(waiver.pins).difference(pins)
