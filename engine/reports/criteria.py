"""Each criterion with the judges' rulings on it, as every report words them."""

from collections.abc import Iterable

import attrs

from engine.journal.events import CriterionRuling, Verdict
from engine.journal.state import RunState
from engine.reports.standing_gates import last_judged
from engine.text import one_line


@attrs.frozen
class RuledCriterion:
    id: str
    text: str
    task: str | None  # whose gate ruled; None for the gate of the whole change
    rulings: dict[str, CriterionRuling]  # by judge

    @property
    def is_met(self) -> bool:
        return all(ruling.met for ruling in self.rulings.values())

    @property
    def sentences(self) -> list[str]:
        """One for each ruling, with its evidence."""
        return [
            f"The {one_line(judge, 60)} found it {standing_of(each.met)}{evidence_of(each)}"
            for judge, each in self.rulings.items()
        ]

    @property
    def account(self) -> str:
        title = f"Criterion {self.id} {standing_of(self.is_met)}: {self.text}"
        return " ".join([title, *self.sentences])


def standing_of(is_met: bool) -> str:
    return "met" if is_met else "not met"


def evidence_of(ruling: CriterionRuling) -> str:
    """Return the end of a sentence about the ruling."""
    evidence = one_line(ruling.evidence, 400)
    return f": {evidence}" if evidence else ", with no evidence."


def criteria_in(verdicts: Iterable[Verdict]) -> list[RuledCriterion]:
    """Return those that the verdicts rule on, with the unmet first."""
    found: dict[tuple[str | None, str], RuledCriterion] = {}
    for verdict in verdicts:
        for ruling in verdict.criteria:
            unruled = RuledCriterion(ruling.id, ruling.text, verdict.task, {})
            found.setdefault((verdict.task, ruling.id), unruled).rulings[verdict.judge] = ruling
    return sorted(found.values(), key=lambda criterion: criterion.is_met)


def standing_criteria(state: RunState) -> list[RuledCriterion]:
    """Return those of each task's last judged attempt, and of the final gate."""
    return criteria_in(each for gate in last_judged(state) for each in gate.verdicts.values())
