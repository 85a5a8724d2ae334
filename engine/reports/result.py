"""`result.json`, from the run's state."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from engine.journal.codec import Record, to_event
from engine.journal.events import (
    FINAL,
    FORMAT,
    AttemptStarted,
    CheckEnded,
    Finding,
    ReprosEnded,
    StepEnded,
    Verdict,
    WaiversFound,
)
from engine.journal.failures import Code
from engine.journal.grants import RuledWaiver, waivers_in, waivers_of_task
from engine.journal.outcome import delivered_evidence
from engine.journal.state import CONFIRMER, Evidence, RunState, TaskState
from engine.reports import shapes
from engine.reports.findings import with_reproduced
from engine.reports.headline import headline
from engine.reports.rungs import RungUse, rungs_of
from engine.reports.steps import notes_of
from engine.reports.worker_use import use_by_worker
from workers import Usage


def result_of(state: RunState, *, live: bool) -> shapes.Result:
    """Return how the run stands. One that has not ended has no exit code."""
    ended = state.ended
    status, _ = state.standing(live=live)
    rungs = rungs_of(state)
    return {
        "format": FORMAT,
        "run": state.id,
        "parent": state.started.parent.run if state.started.parent else None,
        "status": status,
        "exit_code": ended.exit_code if ended else None,
        "code": state.code,
        "reason": headline(state, live=live),
        "evidence": delivered_evidence(state),
        "base": state.started.base,
        "head": state.delivered,
        "branch": ended.branch if ended else None,
        "sandbox": state.sandbox,
        "seconds": round(state.elapsed, 3),
        "usage": _usage(state.usage),
        "chain_usage": _usage(state.chain_usage),
        "spend": {
            kind: {name: _usage(usage) for name, usage in table.items()}
            for kind, table in spend_of(state).items()
        },
        "tasks": [_task(state, task, rungs.get(task.id, [])) for task in state.tasks.values()],
        "final": _final(state),
        "workers": [
            {"model": model, "tasks": use.tasks, "passed": use.passed, "usage": _usage(use.usage)}
            for model, use in use_by_worker(state).items()
        ],
        "validators": _validators(state),
        "warnings": list(state.warnings),
    }


def verdicts_of(records: Iterable[Record]) -> Iterator[shapes.Verdict]:
    """Every verdict of a journal, in the order that they were given."""
    found: dict[str | None, WaiversFound] = {}  # by task, at its latest gate
    types = (AttemptStarted.type, ReprosEnded.type, Verdict.type, WaiversFound.type)
    wanted = (to_event(record) for record in records if record["type"] in types)
    for event in with_reproduced(filter(None, wanted)):
        if isinstance(event, WaiversFound):
            found[event.task] = event
        elif isinstance(event, Verdict):
            yield _verdict(event, found.get(event.task))


def spend_of(state: RunState) -> dict[str, dict[str, Usage]]:
    """The usage by task, by role and by model."""
    tables: dict[str, dict[str, Usage]] = {k: defaultdict(Usage) for k in ("task", "role", "model")}
    for (name, model), usage in state.spend.items():
        tables["model"][model] += usage
        if session := state.sessions.get(name):
            tables["task"][session.started.task or FINAL] += usage
            tables["role"][session.started.role] += usage
    return tables


def _usage(usage: Usage) -> shapes.UsageJson:
    shaped: shapes.UsageJson = {
        "input_tokens": usage.input_tokens,
        "cached_tokens": usage.cached_tokens,
        "output_tokens": usage.output_tokens,
        "cost_usd": None if usage.cost_usd is None else round(usage.cost_usd, 10),
    }
    if usage.estimated:
        shaped["estimated"] = True
    return shaped


def _task(state: RunState, task: TaskState, rungs: list[RungUse]) -> shapes.TaskJson:
    gates = [each.evidence for each in task.rounds] or [Evidence()]
    return {
        "id": task.id,
        "status": "paused" if task.open_question else task.status,
        "attempts": task.attempts,
        "optional": task.outline.optional,
        "account": task.account,
        "questions": [{"question": q.text, "answer": task.answer_to(q)} for q in task.questions],
        "rungs": [_rung(use) for use in rungs],
        **_gate(task.code, task.reason, task.commit, gates),
        "waivers": [_waiver(each) for each in waivers_of_task(state, task)],
    }


def _rung(use: RungUse) -> shapes.RungJson:
    return {
        "rung": use.rung,
        "agent": use.agent,
        "attempts": list(use.attempts),
        "usage": _usage(use.usage),
        "did_the_work": use.did_the_work,
    }


def _final(state: RunState) -> shapes.FinalGateJson | None:
    final = state.final
    if final is None:
        return None
    evidence = state.whole.get(final.commit, Evidence())
    return {
        "status": final.status,
        **_gate(final.code, final.reason, final.commit, [evidence]),
        "waivers": [_waiver(each) for each in waivers_in(state, evidence)],
    }


def _gate(
    code: Code | None, reason: str, commit: str | None, gates: list[Evidence]
) -> shapes.GateJson:
    last = gates[-1]
    confirmation = last.verdicts.get(CONFIRMER)
    return {
        "code": code,
        "reason": reason,
        "commit": commit,
        "confirmed": confirmation is not None and confirmation.verdict == "pass",
        "steps": [_step(step) for step in last.steps.values()],
        "checks": [_check(check) for check in last.checks.values()],
        "notes": notes_of(last),
        "verdicts": [_verdict(v, each.waivers) for each in gates for v in each.verdicts.values()],
    }


def _step(step: StepEnded) -> shapes.StepJson:
    return {"name": step.step, "status": step.status, "code": step.code, "reason": step.reason}


def _check(check: CheckEnded) -> shapes.CheckJson:
    shaped: shapes.CheckJson = {"name": check.name, "status": check.status}
    if check.code:
        shaped["code"] = check.code
    if check.reason:
        shaped["reason"] = check.reason
    if check.flaky:
        shaped["flaky"] = True
    if check.tests:
        shaped["tests"] = dict(check.tests)
    return shaped


def _waiver(ruled: RuledWaiver) -> shapes.WaiverJson:
    waiver = ruled.waiver
    shaped: shapes.WaiverJson = {
        "id": waiver.id,
        "check": waiver.check,
        "kind": waiver.kind,
        "name": waiver.name,
        "files": list(waiver.files),
        "new_test": waiver.new_test,
        "output": waiver.output,
        "old_text": waiver.old_text,
        "new_text": waiver.new_text,
        "granted": ruled.granted,
        "rulings": [{"by": r.by, "granted": r.granted, "why": r.why} for r in ruled.rulings],
    }
    if waiver.names:
        shaped["names"] = list(waiver.names)
    if ruled.granted_in is not None:
        shaped["granted_in"] = ruled.granted_in
    return shaped


def _verdict(verdict: Verdict, found: WaiversFound | None) -> shapes.Verdict:
    shaped: shapes.Verdict = {
        "task": verdict.task,
        "role": verdict.role,
        "judge": verdict.judge,
        "attempt": verdict.attempt,
        "commit": verdict.commit,
        "model": verdict.model,
        "verdict": verdict.verdict,
        "summary": verdict.summary,
        "findings": [_finding(finding) for finding in verdict.findings],
    }
    if verdict.ran is not None:
        shaped["ran"] = verdict.ran
    if verdict.criteria:
        shaped["criteria"] = [
            {"id": each.id, "text": each.text, "met": each.met, "evidence": each.evidence}
            for each in verdict.criteria
        ]
    if verdict.waivers:
        names = {waiver.id: waiver.name for waiver in found.waivers} if found else {}
        shaped["waivers"] = [
            {
                "id": each.id,
                "name": names.get(each.id, ""),
                "granted": each.granted,
                "why": each.why,
            }
            for each in verdict.waivers
        ]
    return shaped


def _finding(finding: Finding) -> shapes.FindingJson:
    shaped: shapes.FindingJson = {"severity": finding.severity, "message": finding.message}
    if finding.file is not None:
        shaped["file"] = finding.file
    if finding.line is not None:
        shaped["line"] = finding.line
    if finding.repro is not None:
        shaped["repro"] = finding.repro
    if finding.reproduced is not None:
        shaped["reproduced"] = finding.reproduced
    return shaped


def _validators(state: RunState) -> list[shapes.ValidatorJson]:
    gates = [each.evidence for task in state.tasks.values() for each in task.rounds]
    # A repair that only waits for a person shares the final gate's evidence.
    gates += [whole for whole in state.whole.values() if not any(whole is each for each in gates)]
    return [_validator(name, gates) for name in state.started.judges if name != CONFIRMER]


def _validator(name: str, gates: list[Evidence]) -> shapes.ValidatorJson:
    judged = [gate.verdicts for gate in gates if name in gate.verdicts]
    own = Counter(verdicts[name].verdict for verdicts in judged)
    confirmers = Counter(each[CONFIRMER].verdict for each in judged if CONFIRMER in each)
    return {
        "name": name,
        "passed": own["pass"],
        "failed": own["fail"],
        "confirmed": confirmers["pass"],
        "overruled": confirmers["fail"],
    }
