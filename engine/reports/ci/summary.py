"""`summary.md`: short enough for a pull request's body, a comment or a step summary."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from engine.journal.events import FINAL, CheckEnded, RulesEnded, StepEnded, Verdict
from engine.journal.state import Evidence, RunState, TaskState
from engine.reports.accounts import accounts
from engine.reports.ci.markdown import block, code, prose, quote, text
from engine.reports.criteria import standing_criteria, standing_of
from engine.reports.evidence import changed_nothing, grounds_of, what_it_ran
from engine.reports.findings import JudgeFinding, mended_findings, standing_findings
from engine.reports.history import History
from engine.reports.outlook import outlook_of
from engine.reports.questions import open_questions
from engine.reports.run_warnings import other_warnings
from engine.reports.rungs import describe_rung, rungs_of
from engine.reports.standing_gates import last_whole_gate, overruling, standing_final_gate
from engine.reports.steps import CheckList, gate_details, notes_of
from engine.reports.usage import describe_usage
from engine.reports.waivers import (
    EDIT_HEADING,
    FAILURE_HEADING,
    ReportedWaiver,
    edit_of,
    facts_of,
    heading_of,
    standing_waivers,
    subject_of,
)
from engine.text import as_last_drawn, counted, duration

_LONGEST = 60_000  # GitHub takes 65,536 characters in a body
_MOST_ROWS = 30
_MOST_NOTES = 10
_MOST_WAIVERS = 20
_MOST_EXPLAINED = 3
_MARKS = {
    **dict.fromkeys(("passed", "pass", "granted", "met"), "✅"),
    **dict.fromkeys(("failed", "fail", "refused", "not met"), "❌"),
    **dict.fromkeys(("paused", "waiting"), "⏸️"),
    "skipped": "⏭️",
}


def summary_markdown(history: History, *, is_local: bool = True) -> str:
    """`is_local` adds what to do next, for a reader who has the run's folder."""
    kept, room = [], _LONGEST
    for part in filter(None, _parts(history, is_local)):
        if len(part) < room:
            kept.append(part)
            room -= len(part) + 2
    kept.append("`report.html`, in the run's folder, has every attempt and its diff.")
    return "\n\n".join(kept) + "\n"


def _parts(history: History, is_local: bool) -> Iterator[str]:
    state, outlook = history.state, outlook_of(history.situation())
    status, reason = outlook.status, outlook.reason
    yield f"## {'Review' if state.is_review else 'Mission'}: {_marked(outlook.title)}"
    yield f"**Goal**\n\n{quote(state.started.goal)}"
    before_logs = (each.partition("\n| ")[0].removesuffix(":") for each in state.revisions)
    revisions = [text(each) for each in before_logs][::-1]
    yield _listed("Revisions, the latest first", revisions, _MOST_NOTES)
    yield f"**{'But' if status == 'passed' else 'Why'}:** {prose(reason)}" if reason else ""
    yield f"**Can it be merged?** {outlook.may_merge}" if is_local and outlook.may_merge else ""
    yield from (f"**Remedy:** {prose(remedy)}" for remedy in outlook.remedies)
    for name, question in list(open_questions(state).items())[:_MOST_NOTES]:
        yield f"**The worker of {code(name)} asks**\n\n{quote(question)}"
    yield _facts(state)
    commands = [f"{code(command, 500)}: {purpose}" for command, purpose in outlook.commands]
    yield _listed("Next", commands, _MOST_ROWS) if is_local else ""
    yield from _grounds(state)
    tasks = list(state.tasks.values())
    several = state.mode == "multi"
    if several:
        yield from _tasks(tasks)
    if gate := last_whole_gate(state):
        yield from _gate(gate, "The whole change" if several else "The gate")
    yield _criteria(state)
    yield from _waivers(history)
    findings = [_finding(judged, several) for judged in standing_findings(state)]
    yield _listed("Findings", findings, _MOST_ROWS)
    mended = [_finding(judged, several) for judged in mended_findings(state)]
    yield _listed("Findings that were mended", mended, _MOST_NOTES)
    overruled = [
        f"Attempt {each.attempt} of {code(task.id)}: {text(verdict.summary, 300)}"
        for task in tasks
        for each in task.rounds
        if (verdict := overruling(each.evidence))
    ]
    yield _listed("Where the confirmer overruled a pass", overruled, _MOST_NOTES)
    gates = [task.last.evidence for task in tasks if task.last]
    gates += filter(None, [standing_final_gate(state)])
    notes = dict.fromkeys(note for each in gates for note in notes_of(each))
    warnings = [f"⚠️ {prose(line)}" for line in (*notes, *other_warnings(state))]
    yield _listed("Worth a look", warnings, _MOST_NOTES)
    rungs = [
        f"{code(name)}, rung {use.rung}: {text(describe_rung(use))}"
        for name, uses in rungs_of(state).items()
        for use in uses
    ]
    yield _listed("The ladder", rungs, _MOST_ROWS)
    yield from _accounts(state)


def _accounts(state: RunState) -> Iterator[str]:
    """A caveat of an earlier run may still hold, so those follow."""
    several, parent = state.mode == "multi", state.started.parent
    said = [(f"Of {code(n)}:\n\n" if several else "", a) for n, a in accounts(state).items()]
    earlier = dict.fromkeys(parent.accounts if parent else ())
    repeats = accounts(state).values()
    said += [("In an earlier run:\n\n", each) for each in earlier if each not in repeats]
    if said:
        yield "### What the worker says (unverified)\n\nNo check or judge has confirmed this."
    yield from (whose + quote(account) for whose, account in said[:_MOST_NOTES])
    if len(said) > _MOST_NOTES:
        yield f"And {len(said) - _MOST_NOTES} more."


def _marked(status: str) -> str:
    return f"{_MARKS.get(status, '⚠️')} {status}"


def _facts(state: RunState) -> str:
    facts = [f"Run {code(state.id)}", text(describe_usage(state.usage)), duration(state.elapsed)]
    if state.started.parent:
        facts.append(f"with the earlier runs {text(describe_usage(state.chain_usage))}")
    if state.delivered:
        facts.append(f"commit {code(state.head[:12])}")
    if state.branch and not changed_nothing(state):
        facts.append(f"branch {code(state.branch)}")
    return " · ".join([*facts, f"sandbox {code(state.sandbox)}"])


def _grounds(state: RunState) -> Iterator[str]:
    grounds = grounds_of(state)
    for title, holds in (("What the pass rests on", True), ("What is missing", False)):
        items = [
            f"`{each.word}`: {text(each.text, 1000)}" for each in grounds if each.holds is holds
        ]
        yield _listed(title, items, _MOST_NOTES)


def _criteria(state: RunState) -> str:
    criteria, several = standing_criteria(state), state.mode == "multi"
    rows = [
        (
            text(each.id) + (f" of {code(each.task)}" if several and each.task else ""),
            text(each.text, 300),
            _marked(standing_of(each.is_met)),
            text(" ".join(each.sentences), 900),
        )
        for each in criteria[:_MOST_ROWS]
    ]
    table = _table(("Criterion", "Text", "Ruling", "Evidence"), rows, len(criteria))
    return f"### Criteria\n\n{table}" if rows else ""


def _tasks(tasks: Sequence[TaskState]) -> Iterator[str]:
    tally = Counter(task.status for task in tasks)
    yield f"### {counted(len(tasks), 'task')}: " + ", ".join(f"{n} {s}" for s, n in tally.items())
    urgent = sorted(tasks, key=lambda task: (task.status == "passed", task.status == "skipped"))
    rows = [
        (
            code(task.id) + (" (optional)" if task.outline.optional else ""),
            _marked(task.status),
            "in an earlier run" if task.inherited else str(task.attempts),
            text(task.reason, 200),
        )
        for task in urgent[:_MOST_ROWS]
    ]
    yield _table(("Task", "Status", "Attempts", "Why"), rows, len(tasks))


def _gate(evidence: Evidence, title: str) -> Iterator[str]:
    rows = list(_gate_rows(evidence))
    checks = _failed_first(evidence.checks.values())
    if rows:
        left_out = len(checks[_MOST_ROWS:])
        table = _table(("Step", "Result", "Detail"), rows, len(rows) + left_out)
        yield f"### {title}\n\n{table}"
    for check in checks[:3]:
        output = as_last_drawn(check.output)[-3000:].strip()
        if check.status == "failed" and output:
            yield f"The output of {code(check.name)}:\n\n{block(output)}"


def _gate_rows(evidence: Evidence) -> Iterator[tuple[str, str, str]]:
    for detail in gate_details(evidence):
        match detail:
            case StepEnded():
                yield code(detail.step), _marked(detail.status), text(detail.reason)
            case RulesEnded():
                for fault in detail.faults:
                    yield "rule", _marked("failed"), text(fault, 300)
            case CheckList():
                for check in _failed_first(detail.checks)[:_MOST_ROWS]:
                    yield _check_row(check)
            case Verdict():
                model = f" ({code(detail.model)})" if detail.model else ""
                result = ", ".join(filter(None, (_marked(detail.verdict), what_it_ran(detail))))
                yield text(detail.judge, 60) + model, result, text(detail.summary)


def _failed_first(checks: Iterable[CheckEnded]) -> list[CheckEnded]:
    return sorted(checks, key=lambda check: check.status == "passed")


def _check_row(check: CheckEnded) -> tuple[str, str, str]:
    counts = ", ".join(f"{n} {kind}" for kind, n in (check.tests or {}).items() if n)
    status = "flaky" if check.flaky else check.status
    return code(check.name), _marked(status), text(check.reason or counts, 300)


def _waivers(history: History) -> Iterator[str]:
    """Yield a table of the waivers, and the texts of the first few."""
    state = history.state
    waivers = standing_waivers(state)
    if not waivers:
        return
    several = state.mode == "multi"
    rows = [
        (
            _waiver_id(each, several),
            text(subject_of(each.waiver), 300),
            f"{_MARKS.get(each.status, '⚠️')} {each.standing}",
            text(" ".join(each.rulings), 300),
        )
        for each in waivers[:_MOST_WAIVERS]
    ]
    table = _table(("Waiver", "For", "Ruling", "Why"), rows, len(waivers))
    yield f"### {heading_of(waivers)}\n\n{table}"
    for each in waivers[:_MOST_EXPLAINED]:
        yield "\n\n".join(_explained(each, several))


def _waiver_id(reported: ReportedWaiver, name_task: bool) -> str:
    whose = f" of {code(reported.task or FINAL)}" if name_task else ""
    return text(reported.waiver.id) + whose


def _explained(reported: ReportedWaiver, name_task: bool) -> Iterator[str]:
    waiver = reported.waiver
    yield f"**{_waiver_id(reported, name_task)}**"
    yield "\n".join(f"- {text(fact)}" for fact in facts_of(waiver))
    if edit := "\n".join(edit_of(waiver, context=3)):
        yield f"{EDIT_HEADING}:\n\n{block(edit)}"
    yield f"{FAILURE_HEADING}:\n\n{block(waiver.output.strip())}"


def _finding(judged: JudgeFinding, name_task: bool) -> str:
    finding, verdict = judged.finding, judged.verdict
    source = text(verdict.judge, 60)
    source += f", on {code(verdict.task)}" if name_task and verdict.task else ""
    where = f" {code(finding.place)}" if finding.place else ""
    repro = f". {judged.standing}: {code(finding.repro, 400)}" if finding.repro else ""
    return f"**{finding.severity}**{where}: {text(finding.message)} ({source}){repro}"


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]], total: int) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows)]
    return "\n".join(lines) + (f"\n\nAnd {total - len(rows)} more." if total > len(rows) else "")


def _listed(title: str, items: Sequence[str], most: int) -> str:
    """Return a titled list of the first items, within a third of the summary's room."""
    if not items:
        return ""
    lines = []
    room = _LONGEST // 3
    for item in items[:most]:
        room -= len(item)
        if room <= 0:
            break
        lines.append(item)
    if len(lines) < len(items):
        lines.append(f"And {len(items) - len(lines)} more.")
    return "\n- ".join([f"### {title}\n", *lines])
