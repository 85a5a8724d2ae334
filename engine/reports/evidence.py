"""What a pass rests on and what it lacks, as every report words it."""

from collections.abc import Iterable, Iterator, Sequence

import attrs

from engine.journal.events import CheckEnded, EvidenceWord, FailToPass, Verdict
from engine.journal.outcome import delivered_evidence, final_evidence
from engine.journal.state import NOTHING_CHANGED, Evidence, RunState
from engine.text import counted, listing, one_line

RESTS_ON, MISSING = "rests on", "missing"
FLAKY = "it both failed and passed on one tree"

_MOST_NAMED = 5
_IF_MISSING: dict[EvidenceWord, str] = {
    "checked": "no check was run",
    "fail_to_pass": "no check or test was seen to go from failing to passing",
    "holdout": "the mission asks for no check that is hidden from the worker",
    "judged": "no validator read the change",
    "confirmed": "no confirmer tried it",
}
_NOT_RECORDED = "this run did not record whether a check or test went from failing to passing"
_RAN = {True: "ran commands", False: "ran no command itself", None: ""}


@attrs.frozen
class Ground:
    """One kind of evidence, which a pass has or lacks."""

    word: EvidenceWord
    holds: bool
    text: str

    @property
    def label(self) -> str:
        return RESTS_ON if self.holds else MISSING


def grounds_of(state: RunState) -> list[Ground]:
    """Return every kind of evidence, with those that hold first. Only a pass has any."""
    if state.ended is None or state.ended.status != "passed":
        return []
    evidence, words = final_evidence(state), delivered_evidence(state)
    held = [Ground(word, True, _shown(word, evidence)) for word in words]
    lacking = (word for word in _IF_MISSING if word not in words)
    return held + [Ground(word, False, _why_missing(word, evidence)) for word in lacking]


def changed_nothing(state: RunState) -> bool:
    """Return whether the run passed with the base as it was."""
    has_passed = state.ended is not None and state.ended.status == "passed"
    return has_passed and NOTHING_CHANGED in state.warnings


def what_it_ran(verdict: Verdict) -> str:
    """Return whether a judge that passed the change ran anything, or "" if that is not known."""
    return _RAN[verdict.ran] if verdict.verdict == "pass" else ""


def describe_fail_to_pass(shown: FailToPass) -> str:
    check = f'the check "{one_line(shown.check, 60)}"'
    if not shown.count:
        return f"{check} went from failing to passing"
    tests = f"{counted(shown.count, 'test')} of {check} went from failing to passing"
    names = [one_line(name, 120) for name in shown.tests[:_MOST_NAMED]]
    more = f" and {shown.count - len(names)} more" if shown.count > len(names) else ""
    return f"{tests}: {', '.join(names)}{more}" if names else tests


def _shown(word: EvidenceWord, evidence: Evidence) -> str:
    checks, verdicts = list(evidence.checks.values()), evidence.verdicts.values()
    match word:
        case "checked":
            return f"{counted(len(checks), 'check')} passed in a clean checkout{_flaky(checks)}"
        case "fail_to_pass":
            found = evidence.found.fail_to_pass if evidence.found else ()
            return "; ".join(map(describe_fail_to_pass, found))
        case "holdout":
            hidden = [check for check in checks if check.holdout]
            return f"{counted(len(hidden), 'check')} that the worker could not see passed"
        case "judged":
            return "; ".join(_passes(each for each in verdicts if each.role == "validator"))
        case "confirmed":
            return "; ".join(_passes(each for each in verdicts if each.role == "confirmer"))


def _why_missing(word: EvidenceWord, evidence: Evidence) -> str:
    if word != "fail_to_pass":
        return _IF_MISSING[word]
    if evidence.found is None:
        return _NOT_RECORDED
    flaky = ", and a flaky check counts for nothing" if evidence.found.flaky else ""
    return _IF_MISSING[word] + flaky


def _flaky(checks: Sequence[CheckEnded]) -> str:
    names = [one_line(check.name, 60) for check in checks if check.flaky]
    return f" (flaky: {listing(names, _MOST_NAMED)})" if names else ""


def _passes(verdicts: Iterable[Verdict]) -> Iterator[str]:
    for verdict in verdicts:
        name = one_line(verdict.judge, 60)
        who = f"the {name}" if name == verdict.role else f'the {verdict.role} "{name}"'
        ran = what_it_ran(verdict)
        yield f"{who} passed it, and {ran}" if ran else f"{who} passed it"
