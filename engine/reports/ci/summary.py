"""`summary.md`: short enough for a pull request's body, a comment or a step summary."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from engine.journal.state import REPAIR, Evidence, RunState, TaskState
from engine.reports.ci.markdown import block, code, text
from engine.reports.final_summary import describe_usage
from engine.reports.findings import Remark, final_evidence, overruling, standing_remarks
from engine.reports.history import History
from engine.text import counted, duration

_LONGEST = 60_000  # GitHub takes 65,536 characters in a body
_MOST_ROWS = 30
_MOST_NOTES = 10
_MARKS = {"passed": "✅", "pass": "✅", "failed": "❌", "fail": "❌", "skipped": "⏭️", "paused": "⏸️"}


def summary_markdown(history: History) -> str:
    kept, room = [], _LONGEST
    for part in filter(None, _parts(history)):
        if len(part) < room:
            kept.append(part)
            room -= len(part) + 2
    kept.append("`report.html`, in the run's folder, has every attempt and its diff.")
    return "\n\n".join(kept) + "\n"


def _parts(history: History) -> Iterator[str]:
    state, (status, reason) = history.state, history.standing
    yield f"## {'Review' if state.started.launch.review else 'Mission'}: {_marked(status)}"
    yield f"**Goal:** {text(state.started.goal)}"
    yield f"**Why:** {text(reason)}" if reason else ""
    yield _facts(state)
    tasks, gate = list(state.tasks.values()), final_evidence(state)
    if len(tasks) > 1:
        yield from _tasks(tasks)
    if gate is None and (sole := tasks[0] if len(tasks) == 1 else state.tasks.get(REPAIR)):
        gate = sole.last.evidence if sole.last else None
    if gate:
        yield from _gate(gate, "The whole change" if len(tasks) > 1 else "The gate")
    remarks = standing_remarks(state)
    yield _listed("Findings", [_remark(r, len(tasks) > 1) for r in remarks], _MOST_ROWS)
    overruled = [
        f"Attempt {each.attempt} of {code(task.id)}: {text(verdict.summary, 300)}"
        for task in tasks
        for each in task.rounds
        if (verdict := overruling(each.evidence))
    ]
    yield _listed("Where the confirmer overruled a pass", overruled, _MOST_NOTES)
    gates = [task.last.evidence for task in tasks if task.last]
    notes = dict.fromkeys(note for each in gates if each.rules for note in each.rules.notes)
    warnings = [f"⚠️ {text(line)}" for line in (*notes, *state.warnings)]
    yield _listed("Worth a look", warnings, _MOST_NOTES)


def _marked(status: str) -> str:
    return f"{_MARKS.get(status, '⚠️')} {status}"


def _facts(state: RunState) -> str:
    facts = [f"Run {code(state.id)}", text(describe_usage(state.usage)), duration(state.elapsed)]
    if state.delivered:
        facts.append(f"commit {code(state.head[:12])}")
    if state.branch:
        facts.append(f"branch {code(state.branch)}")
    return " · ".join([*facts, f"sandbox {code(state.sandbox)}"])


def _tasks(tasks: Sequence[TaskState]) -> Iterator[str]:
    tally = Counter(task.status for task in tasks)
    yield f"### {counted(len(tasks), 'task')}: " + ", ".join(f"{n} {s}" for s, n in tally.items())
    urgent = sorted(tasks, key=lambda task: (task.status == "passed", task.status == "skipped"))
    rows = [
        (
            code(task.id) + (" (optional)" if task.outline.optional else ""),
            _marked(task.status),
            str(task.attempts),
            text(task.reason, 200),
        )
        for task in urgent[:_MOST_ROWS]
    ]
    yield _table(("Task", "Status", "Attempts", "Why"), rows, len(tasks))


def _gate(evidence: Evidence, title: str) -> Iterator[str]:
    faults = evidence.rules.faults if evidence.rules else ()
    rows = [("rule", _marked("failed"), text(fault, 300)) for fault in faults]
    checks = sorted(evidence.checks.values(), key=lambda check: check.status == "passed")
    for check in checks[:_MOST_ROWS]:
        counts = ", ".join(f"{n} {kind}" for kind, n in (check.tests or {}).items() if n)
        status = "flaky" if check.flaky else check.status
        rows.append((code(check.name), _marked(status), text(check.reason or counts, 300)))
    for verdict in evidence.verdicts.values():
        judge = text(verdict.judge, 60) + (f" ({code(verdict.model)})" if verdict.model else "")
        rows.append((judge, _marked(verdict.verdict), text(verdict.summary)))
    if rows:
        total = len(rows) + len(checks[_MOST_ROWS:])
        yield f"### {title}\n\n" + _table(("Step", "Result", "Detail"), rows, total)
    for check in checks[:3]:
        if check.status == "failed" and check.output.strip():
            yield f"The output of {code(check.name)}:\n\n{block(check.output[-3000:].strip())}"


def _remark(remark: Remark, name_task: bool) -> str:
    finding, verdict = remark.finding, remark.verdict
    source = text(verdict.judge, 60)
    source += f", on {code(verdict.task)}" if name_task and verdict.task else ""
    where = f" {code(finding.place)}" if finding.place else ""
    return f"**{finding.severity}**{where}: {text(finding.message)} ({source})"


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]], total: int) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heads, ["---"] * len(heads), *rows)]
    return "\n".join(lines) + (f"\n\nAnd {total - len(rows)} more." if total > len(rows) else "")


def _listed(title: str, items: Sequence[str], most: int) -> str:
    sizes = itertools.accumulate(map(len, items[:most]))
    lines = list(items[: sum(size < _LONGEST // 3 for size in sizes)])
    lines += [f"And {len(items) - len(lines)} more."] if len(items) > len(lines) else []
    return "\n- ".join([f"### {title}\n", *lines]) if items else ""
