"""What the page shows of each attempt and of the final gate, as JSON."""

from collections import Counter
from typing import Any

import attrs

from engine.journal.events import CheckEnded, Message, Verdict
from engine.journal.state import Evidence, Round, TaskState
from engine.reports import waivers
from engine.reports.acknowledgement import describe_answer
from engine.reports.criteria import RuledCriterion, criteria_in, standing_of
from engine.reports.evidence import what_it_ran
from engine.reports.findings import JudgeFinding, findings_at, standing_findings
from engine.reports.history import History
from engine.reports.pages.diffs import key_of
from engine.reports.standing_gates import (
    deciding_gate,
    last_judged,
    overruling,
    standing_final_gate,
)
from engine.reports.steps import notes_by_step, step_names
from engine.text import as_last_drawn, tail

PageJson = dict[str, Any]

_ROOM_FOR_OUTPUT = 2_000_000
_ROOM_FOR_WAIVER_TEXTS = 200  # waivers, shared among the tasks
_LEAST_WAIVER_TEXTS = 3


class GateModels:
    """A finding, criterion or waiver `stands` if it is still so at the run's end."""

    def __init__(self, history: History) -> None:
        self._history, self._state = history, history.state
        state = history.state
        self._open_findings = {(id(f.verdict), f.finding) for f in standing_findings(state)}
        self._standing_waivers = {id(each.waiver) for each in waivers.standing_waivers(state)}
        self._last_judged = {id(evidence) for evidence in last_judged(state)}
        self._deciding = deciding_gate(state)[1]

    def of_round(self, task: TaskState, each: Round) -> PageJson:
        # A repair that only waits for a person has the final gate's evidence, and no work.
        is_final_gate = self._state.whole.get(each.commit or "") is each.evidence
        parent = self._state.started.base if is_final_gate else each.onto
        status, reason = self._standing_of(task, each)
        return {
            "title": "The whole change" if is_final_gate else self._title_of(task, each),
            "is_attempt": each.ended is not None and not is_final_gate and not each.inherited,
            "round": each.number,
            "status": status,
            "reason": reason,
            "question": each.question,
            "answer": answer_model(each.evidence.answer),
            "commit": each.commit,
            "withheld": each.withheld,
            "diff": each.commit and key_of(parent, each.commit),
            "returned": self._history.returns.get((task.id, each.number)),
            "is_latest": each is task.last,
            **self._evidence(each.evidence, task),
        }

    def finals(self) -> list[PageJson]:
        """Return the gates of the whole change, but for one that a task holds for a person."""
        repair = self._state.repair
        held = [each.evidence for each in repair.rounds] if repair else []
        return [
            self._final(commit, evidence)
            for commit, evidence in self._state.whole.items()
            if not any(each is evidence for each in held)
        ]

    def check(self, check: CheckEnded) -> PageJson:
        room = _ROOM_FOR_OUTPUT // (1 + len(self._state.tasks))
        return {
            "name": check.name,
            "command": check.command if check.command != check.name else "",
            "owner": check.owner if check.owner != check.task else None,
            "status": check.status,
            "reason": check.reason,
            "output": tail(as_last_drawn(check.output), room),
            "seconds": check.seconds,
            "tests": +Counter(check.tests),
            "flaky": check.flaky,
        }

    def _title_of(self, task: TaskState, each: Round) -> str:
        if self._state.is_review:
            return "The change under review"
        if each.inherited:
            return "The parent run's work"
        earlier = [other for other in task.rounds[: each.number - 1] if not other.inherited]
        if earlier and earlier[-1].question:
            return f"Attempt {each.attempt}, with the answer"
        is_repeat = any(other.attempt == each.attempt for other in earlier)
        return f"Attempt {each.attempt}{', again' if is_repeat else ''}"

    def _standing_of(self, task: TaskState, each: Round) -> tuple[str, str]:
        answer = each.evidence.answer
        if answer and answer.kind == "reject":
            return "failed", describe_answer(answer)
        if each.ended:
            return each.ended.status, each.ended.reason
        if each.question:
            return "paused" if each is task.last and task.open_question else "asked", each.question
        if each is task.last and task.status in ("running", "pending") and self._history.live:
            return "running", ""
        if each is task.last and task.status in ("budget", "unverified", "interrupted"):
            return "interrupted", task.reason
        return "interrupted", "It was stopped, and does not count as an attempt."

    def _final(self, commit: str, evidence: Evidence) -> PageJson:
        state, final = self._state, self._state.final
        title = "Final gate"
        if state.repair and state.repair.merged:
            title += f", before the task {state.repair.id}"
        status, reason = "interrupted", ""
        if final and final.commit == commit:
            status, reason = final.status, final.reason
        elif evidence.rules is None:
            title = "Checks on the tasks that passed"
            has_failed = any(check.status == "failed" for check in evidence.checks.values())
            status = "failed" if has_failed else "passed"
        elif commit == state.head and self._history.live and not state.ended:
            status = "running"
        return {
            "title": title,
            "status": status,
            "reason": reason,
            "commit": commit,
            "diff": key_of(state.started.base, commit),
            "is_latest": standing_final_gate(state) is evidence,
            **self._evidence(evidence, None),
        }

    def _evidence(self, evidence: Evidence, task: TaskState | None) -> PageJson:
        rules, notes = evidence.rules, notes_by_step(evidence)
        criteria = criteria_in(evidence.verdicts.values())
        return {
            "decides": evidence is self._deciding,
            "steps": [_step(name, evidence, notes.get(name, [])) for name in step_names(evidence)],
            "rules": rules and {"faults": rules.faults},
            "checks": [self.check(check) for check in evidence.checks.values()],
            "waivers": self._waivers(evidence, task),
            "verdicts": [_verdict(verdict) for verdict in evidence.verdicts.values()],
            "criteria": [_criterion(each, id(evidence) in self._last_judged) for each in criteria],
            "findings": [self._finding(each) for each in findings_at(self._state, evidence, task)],
            "overruled": overruling(evidence) is not None,
        }

    def _finding(self, judged: JudgeFinding) -> PageJson:
        return attrs.asdict(judged.finding) | {
            "judge": judged.verdict.judge,
            "standing": judged.standing,
            "is_mended": judged.is_mended,
            "stands": (id(judged.verdict), judged.finding) in self._open_findings,
        }

    def _waivers(self, evidence: Evidence, task: TaskState | None) -> PageJson | None:
        reported = waivers.reported_at(self._state, evidence, task)
        if not reported:
            return None
        share = max(_LEAST_WAIVER_TEXTS, _ROOM_FOR_WAIVER_TEXTS // max(1, len(self._state.tasks)))
        return {
            "tally": waivers.tally_of(reported),
            "headings": {"edit": waivers.EDIT_HEADING, "failure": waivers.FAILURE_HEADING},
            "list": [self._waiver(each, with_texts=at < share) for at, each in enumerate(reported)],
        }

    def _waiver(self, reported: waivers.ReportedWaiver, *, with_texts: bool) -> PageJson:
        waiver = reported.waiver
        shown: PageJson = {
            "id": waiver.id,
            "status": reported.status,
            "standing": reported.standing,
            "subject": waivers.subject_of(waiver),
            "rulings": reported.rulings,
            "facts": waivers.facts_of(waiver),
            "file": waiver.files[0] if waiver.files else None,
            "stands": id(waiver) in self._standing_waivers,
        }
        if with_texts:
            edit, output = waivers.edit_of(waiver), as_last_drawn(waiver.output)
            shown["texts"] = {"edit": edit, "output": output, "names": waiver.names}
        return shown


def answer_model(answer: Message | None) -> PageJson | None:
    if answer is None:
        return None
    status = "passed" if answer.kind == "approve" else "failed"
    return {"status": status, "text": describe_answer(answer)}


def _step(name: str, evidence: Evidence, notes: list[str]) -> PageJson:
    ended = evidence.steps.get(name)
    if ended is None:
        return {"name": name, "notes": notes}
    return {"name": name, "status": ended.status, "reason": ended.reason, "notes": notes}


def _verdict(verdict: Verdict) -> PageJson:
    return {
        "role": verdict.role,
        "judge": verdict.judge,
        "model": verdict.model,
        "verdict": verdict.verdict,
        "summary": verdict.summary,
        "ran": what_it_ran(verdict),
    }


def _criterion(criterion: RuledCriterion, stands: bool) -> PageJson:
    return {
        "id": criterion.id,
        "text": criterion.text,
        "status": "passed" if criterion.is_met else "failed",
        "standing": standing_of(criterion.is_met),
        "rulings": criterion.sentences,
        "stands": stands,
    }
