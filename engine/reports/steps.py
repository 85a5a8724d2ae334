"""The gate's steps as reports show them.

Every step ends with `step.ended`, and a report shows its name, status and reason from that event
alone. So a new step needs no change here. The steps below also have events of their own, which
say more, and reports for people show those in its place.
"""

from collections.abc import Iterator

import attrs

from engine.journal.events import CheckEnded, RulesEnded, StepEnded, Verdict
from engine.journal.state import Evidence

RULES, CHECKS, VALIDATORS, CONFIRMER = "rules", "checks", "validators", "confirmer"
WAIVERS = "waivers"
DETAILED_STEPS = (RULES, CHECKS, WAIVERS, VALIDATORS, CONFIRMER)
FINDINGS, EVIDENCE = "findings", "evidence"


@attrs.frozen
class CheckList:
    checks: tuple[CheckEnded, ...]


GateDetail = RulesEnded | CheckList | Verdict | StepEnded


def has_nothing_to_say(step: StepEnded) -> bool:
    """Return whether it is one of the steps that reports for people leave out after a bare pass."""
    is_bare_pass = step.status == "passed" and not step.reason and not step.notes
    return is_bare_pass and step.step in (FINDINGS, EVIDENCE)


def step_names(evidence: Evidence) -> list[str]:
    """Return the steps that may have something to show, in the order that they ran.

    A detailed step may lack its `step.ended`: it is under way, or the first release wrote the run.
    """
    not_ended = [name for name in DETAILED_STEPS if name not in evidence.steps]
    ended = [name for name, step in evidence.steps.items() if not has_nothing_to_say(step)]
    return [*ended, *not_ended]


def notes_by_step(evidence: Evidence) -> dict[str, list[str]]:
    """Return what each step asked a reader to look at. No note is there twice."""
    given = [(RULES, note) for note in evidence.rules.notes] if evidence.rules else []
    given += [(name, note) for name, step in evidence.steps.items() for note in step.notes]
    notes: dict[str, list[str]] = {}
    seen = set()
    for name, note in given:
        if note not in seen:
            seen.add(note)
            notes.setdefault(name, []).append(note)
    return notes


def notes_of(evidence: Evidence) -> list[str]:
    return [note for notes in notes_by_step(evidence).values() for note in notes]


def gate_details(evidence: Evidence) -> Iterator[GateDetail]:
    """Yield what there is to show of one commit's gate, step by step."""
    verdicts = evidence.verdicts.values()
    for name in step_names(evidence):
        if name == RULES:
            if evidence.rules:
                yield evidence.rules
        elif name == CHECKS:
            yield CheckList(tuple(evidence.checks.values()))
        elif name == WAIVERS:
            pass  # Their rulings come from later steps, so reports list them apart.
        elif name == VALIDATORS:
            yield from (verdict for verdict in verdicts if verdict.role != "confirmer")
        elif name == CONFIRMER:
            yield from (verdict for verdict in verdicts if verdict.role == "confirmer")
        else:
            yield evidence.steps[name]
