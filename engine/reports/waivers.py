"""Waivers as every report words them. The title and the facts are those that a judge is given."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal

import attrs

from engine.journal.events import NewTest, Waiver
from engine.journal.grants import PERSON, RuledWaiver, waivers_in, waivers_to_approve
from engine.journal.rulings import Ruling
from engine.journal.state import Evidence, RunState, TaskState
from engine.reports.standing_gates import standing_final_gate
from engine.text import counted, one_line, printable

if TYPE_CHECKING:
    from engine.waivers.showing import ShownWaiver

WaiverStatus = Literal["refused", "waiting", "undecided", "granted"]

FAILURE_HEADING = "With the old form"
EDIT_HEADING = "Old text (-) and new text (+)"

# In both tables, what most needs a reader comes first.
_STATUSES: dict[WaiverStatus, str] = {
    "refused": "refused",
    "waiting": "waiting for approval",
    "undecided": "not ruled on",
    "granted": "granted",
}
_FATES: dict[NewTest, str] = {
    "passes_on_base": "may only have been weakened",
    "gone": "removed, renamed or skipped",
    "unknown": "",
    "fails_on_base": "pins new behaviour",
}
_NOT_ALLOWED = "`tests.waivers` is `never`, so nobody was asked."
_EDIT_IS_CUT = "The text that was kept shows no difference. `engine diff` has the whole change."


@attrs.frozen
class ReportedWaiver:
    waiver: Waiver
    task: str | None  # whose gate found it; None for the gate of the whole change
    status: WaiverStatus
    rulings: tuple[str, ...]  # a sentence for each

    @property
    def standing(self) -> str:
        return _STATUSES[self.status]

    @property
    def account(self) -> str:
        """All but its texts, on one line."""
        title = f"Waiver {self.waiver.id} {self.standing}: {subject_of(self.waiver)}."
        return " ".join([title, *self.rulings])


def reported_at(
    state: RunState, evidence: Evidence, task: TaskState | None
) -> list[ReportedWaiver]:
    """Return all the waivers of one gate."""
    return _reported(state, evidence, task, waivers_in(state, evidence))


def standing_waivers(state: RunState) -> list[ReportedWaiver]:
    """Return those of each task's last attempt and of the final gate, each where it first arose."""
    gates: list[tuple[Evidence, TaskState | None]] = [
        (task.evidence, task) for task in state.tasks.values()
    ]
    if whole := standing_final_gate(state):
        gates.append((whole, None))
    found = []
    for evidence, task in gates:
        own = (None, task.id if task else None)
        ruled = [each for each in waivers_in(state, evidence) if each.granted_in in own]
        found += _reported(state, evidence, task, ruled)
    return sorted(found, key=_urgency)


def tally_of(waivers: Sequence[ReportedWaiver]) -> str:
    counts = Counter(each.status for each in waivers)
    return ", ".join(
        f"{counts[status]} {word}" for status, word in _STATUSES.items() if counts[status]
    )


def heading_of(waivers: Sequence[ReportedWaiver]) -> str:
    return f"{counted(len(waivers), 'waiver')}: {tally_of(waivers)}"


def most_doubtful_first(waivers: Iterable[Waiver]) -> list[Waiver]:
    return sorted(waivers, key=_doubt)


def subject_of(waiver: Waiver) -> str:
    """Return what the waiver is for, and what became of the test, on one line."""
    title, fate = _as_shown(waiver).title, _FATES[waiver.new_test]
    return f"{title} ({fate})" if fate else title


def facts_of(waiver: Waiver) -> list[str]:
    """Return its check, its files, and what its `new_test` means."""
    facts = list(_as_shown(waiver).facts)
    is_cut = waiver.old_text and waiver.old_text == waiver.new_text
    return [*facts, _EDIT_IS_CUT] if is_cut else facts


def edit_of(waiver: Waiver, context: int | None = None) -> list[str]:
    """Return the old and the new text as the lines of a diff. Without `context`, all of both."""
    old, new = _lines_of(waiver.old_text), _lines_of(waiver.new_text)
    one_hunk = difflib.unified_diff(old, new, n=len(old) + len(new), lineterm="")
    lines = list(one_hunk)[3:]  # past its headings
    return lines if context is None else list(_near_changes(lines, context))


def _describe_ruling(ruling: Ruling) -> str:
    who = "A person" if ruling.by == PERSON else f"The {one_line(ruling.by, 60)}"
    why = f": {one_line(ruling.why, 2000)}" if ruling.why.strip() else "."
    return f"{who} {'granted' if ruling.granted else 'refused'} it{why}"


def _reported(
    state: RunState, evidence: Evidence, task: TaskState | None, ruled: Iterable[RuledWaiver]
) -> list[ReportedWaiver]:
    name = task.id if task else None
    never = evidence.waivers is not None and evidence.waivers.granted_by == "never"
    held = task or state.repair  # the final gate's waivers wait for a person under that name
    waits = held is not None and held.evidence is evidence and bool(waivers_to_approve(state, held))
    found = []
    for each in ruled:
        rulings = [_describe_ruling(r) for r in sorted(each.rulings, key=lambda r: r.granted)]
        status: WaiverStatus = "waiting" if waits else "undecided"
        if each.granted:
            status = "granted"
        elif never:
            status, rulings = "refused", [_NOT_ALLOWED]
        elif not all(ruling.granted for ruling in each.rulings):
            status = "refused"
        if each.granted_in not in (None, name):
            rulings.append(f"That was at the gate of {one_line(each.granted_in or '', 60)}.")
        found.append(ReportedWaiver(each.waiver, name, status, tuple(rulings)))
    return sorted(found, key=_urgency)


def _urgency(reported: ReportedWaiver) -> tuple[int, int]:
    return list(_STATUSES).index(reported.status), _doubt(reported.waiver)


def _doubt(waiver: Waiver) -> int:
    return list(_FATES).index(waiver.new_test)


def _near_changes(lines: Sequence[str], context: int) -> Iterator[str]:
    """Yield the lines near a change, and those that name a file, with a mark for each gap."""
    in_gap = False
    for at, line in enumerate(lines):
        nearby = lines[max(0, at - context) : at + context + 1]
        is_kept = line.startswith(" --- ") or any(each[0] != " " for each in nearby)
        if is_kept or not in_gap:
            yield line if is_kept else " …"
        in_gap = not is_kept


def _lines_of(text: str) -> list[str]:
    # A reader must see an escape sequence that a change adds, so it is marked and not dropped.
    return printable(text.replace("\x1b", "␛")).split("\n") if text else []


def _as_shown(waiver: Waiver) -> "ShownWaiver":
    from engine.waivers.showing import for_a_prompt  # slow to load, and few runs need it

    return for_a_prompt([waiver])[0]
