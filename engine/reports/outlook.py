"""How a run stands and what to do about it, in the words that every report uses."""

import attrs

from engine.journal.outcome import final_evidence
from engine.journal.state import RunState
from engine.reports.evidence import changed_nothing
from engine.reports.findings import standing_findings
from engine.reports.headline import headline, status_title
from engine.reports.next_commands import NextCommand, Situation, next_commands
from engine.reports.remedies import failures_on_the_base, gate_remedies
from engine.text import counted

_ANSWERED = "it has its answer, which takes effect when the run is resumed"


@attrs.frozen
class Outlook:
    status: str
    title: str  # the status, as a heading
    reason: str
    may_merge: str  # the answer to "Can I merge this?"
    remedies: list[str]
    commands: list[NextCommand]


def outlook_of(now: Situation) -> Outlook:
    state = now.state
    status, _ = state.standing(live=now.live)
    is_answered = status == "paused" and bool(now.unread) and not now.waits_for_a_person
    return Outlook(
        status=status,
        title=status_title(status, state.code),
        reason=_ANSWERED if is_answered else headline(state, live=now.live),
        may_merge=_may_merge(state, status),
        remedies=[*gate_remedies(state), *failures_on_the_base(state)],
        commands=next_commands(now),
    )


def _may_merge(state: RunState, status: str) -> str:
    if status == "passed":
        return "" if changed_nothing(state) else _qualified_yes(state)
    part = " Only some of its tasks have passed." if _is_partly_delivered(state) else ""
    match status:
        case "failed":
            return f"No. The work did not pass.{part}"
        case "running":
            return "Not yet. The run is under way."
        case "paused":
            return "Not yet. The run has paused for a person."
    return f"Not yet. The run stopped before the change was proven.{part}"


def _qualified_yes(state: RunState) -> str:
    left_out = sum(not task.merged for task in state.tasks.values())
    grave = sum(each.finding.severity != "minor" for each in standing_findings(state))
    sentences = [f"Yes. This commit passed {_what_it_passed(state)}."]
    if left_out:
        sentences.append(f"It lacks {counted(left_out, 'optional task')} that did not pass.")
    if grave:
        sentences.append(f"First read {counted(grave, 'serious finding')}.")
    return " ".join(sentences)


def _what_it_passed(state: RunState) -> str:
    evidence = final_evidence(state)
    if not evidence.verdicts:
        return "its checks, and no judge read it"
    return "its checks and its judges" if evidence.checks else "its judges, and had no check"


def _is_partly_delivered(state: RunState) -> bool:
    return state.delivered is not None and not all(task.merged for task in state.tasks.values())
