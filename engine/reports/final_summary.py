"""How a run stands: what happened, why, what it cost, and what to type next."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.journal.events import CheckEnded, StepEnded, Verdict
from engine.journal.folder import RunFolder
from engine.journal.state import Evidence, RunState
from engine.reports.accounts import account_rows
from engine.reports.acknowledgement import describe_answer
from engine.reports.evidence import changed_nothing
from engine.reports.evidence_lines import criteria_rows, finding_rows, ground_rows, ran_remark
from engine.reports.next_commands import Situation
from engine.reports.outlook import outlook_of
from engine.reports.progress import describe_check, describe_step
from engine.reports.questions import question_rows
from engine.reports.run_warnings import merge_warnings
from engine.reports.rungs import rung_rows
from engine.reports.standing_gates import deciding_gate
from engine.reports.steps import FINDINGS, CheckList, gate_details, notes_of
from engine.reports.styled import HANG, Line, Row, Styled, bold, by_status, dim, joined, table
from engine.reports.usage import describe_usage
from engine.reports.waiver_lines import summary_rows
from engine.text import as_last_drawn, counted, duration, one_line, printable

_FEW_TASKS = 10
_MOST_OF_MANY = 4  # tasks that are named, where there are more than a few
_FEW_CHECKS = 3
_MOST_NOTES = 8
_MOST_OUTPUT = 8  # lines
_LONGEST_REASON = 1000  # a provider's remedy comes after 500 characters of its answer
_ORDER = ("passed", "failed", "budget", "unverified", "interrupted", "skipped", "paused", "running")


def describe_run(state: RunState, folder: RunFolder, *, live: bool = False) -> list[Line]:
    ended = state.ended
    outlook = outlook_of(Situation.of(state, folder, name_of(folder), live=live))
    reason = one_line(outlook.reason, _LONGEST_REASON)
    opening: Line = [by_status(outlook.status, outlook.title.upper()), ": " if reason else ""]
    rows: list[Row] = [("goal", [one_line(state.started.goal, 160)])]
    rows += _revision_rows(state)
    rows += _tasks(state)
    rows += _deciding_gate_rows(state, reason)
    rows += finding_rows(state)
    rows += summary_rows(state)
    rows += ground_rows(state)
    rows += account_rows(state)
    rows += question_rows(state)
    rows += rung_rows(state)
    rows += [("merge?", [outlook.may_merge])] if outlook.may_merge else []
    rows += [("remedy", [remedy]) for remedy in outlook.remedies]
    rows.append(("spent", [f"{describe_usage(state.usage)}, {duration(state.elapsed)}"]))
    if state.started.parent:
        rows.append(("", [dim(f"with the earlier runs: {describe_usage(state.chain_usage)}")]))
    has_change = not changed_nothing(state)
    if ended and ended.branch and has_change:
        rows.append(("branch", [bold(ended.branch)]))
    elif ended and ended.head and state.started.plain and has_change:
        rows.append(("change", [shown(folder.path / "change.patch")]))
    rows.append(("folder", [shown(folder.path)]))
    return [[*opening, HANG, reason], *table(rows), *next_steps(outlook.commands)]


def next_steps(commands: Sequence[tuple[str, str]]) -> list[Line]:
    """Commands, each with what it is for. A line can be pasted whole."""
    width = max(len(command) for command, _ in commands)
    lines: list[Line] = [[], [bold("Next")]]
    return lines + [
        ["  ", Styled(c.ljust(width), "cyan"), dim(f"  # {why}")] for c, why in commands
    ]


def tally(state: RunState) -> Line:
    counts = Counter(task.standing for task in state.tasks.values())
    statuses = [status for status in (*_ORDER, "pending") if counts[status]]
    return joined([by_status(status, f"{counts[status]} {status}") for status in statuses], ", ")


def name_of(folder: RunFolder) -> str:
    """The shortest thing to type for it: its id where that finds it, else its path."""
    with suppress(Refusal):
        if RunFolder.find(Path(folder.path.name)).path == folder.path.resolve():
            return shlex.quote(folder.path.name)
    return shown(folder.path)


def shown(path: Path) -> str:
    relative = os.path.relpath(path)
    return shlex.quote(min(str(path), f"./{relative}" if relative[0] == "-" else relative, key=len))


def _revision_rows(state: RunState) -> Iterator[Row]:
    parent = state.started.parent
    if parent is None:
        return
    yield "revises", [parent.run, f": {one_line(parent.text, 160)}" if parent.text else ""]
    earlier = parent.revisions[:-1] if parent.text else parent.revisions
    if earlier:
        count = counted(len(earlier), "earlier request")
        yield "", [dim(f"after {count}, most recently: {one_line(earlier[-1], 120)}")]
    if parent.merged_ref:
        yield "merges", [one_line(parent.merged_ref)]
    for warning in merge_warnings(state):
        yield "warning", [Styled(warning, "yellow")]


def _tasks(state: RunState) -> Iterator[Row]:
    tasks = list(state.tasks.values())
    if tasks and tasks[0].kind == "sole" and state.ended:
        if tasks[0].attempts > 1:
            yield "attempts", [str(tasks[0].attempts)]
        return
    if tasks:
        yield "tasks", tally(state)
    if len(tasks) > _FEW_TASKS:
        tasks = [task for task in tasks if task.status not in ("passed", "pending")]
        tasks.sort(key=lambda task: (not task.held, _ORDER.index(task.standing)))
    most = _FEW_TASKS if len(state.tasks) <= _FEW_TASKS else _MOST_OF_MANY
    for task in tasks[:most]:
        status, name = task.standing, one_line(task.id, 60)
        why = "in an earlier run" if task.inherited else one_line(task.reason, 100)
        yield "", [by_status(status), " ", bold(name), dim(f": {why}" if why else "")]
    if len(tasks) > most:
        yield "", [dim(f"and {len(tasks) - most} more: engine status --json")]


def _deciding_gate_rows(state: RunState, headline: str) -> Iterator[Row]:
    task, evidence = deciding_gate(state)
    rows = list(_gate_rows(evidence, headline))
    if rows and state.mode == "multi":
        whose: Line = ["the task ", bold(one_line(task.id, 60))] if task else ["the whole change"]
        yield "gate of", whose
    yield from rows


def _gate_rows(evidence: Evidence, headline: str) -> Iterator[Row]:
    for detail in gate_details(evidence):
        match detail:
            case StepEnded() if detail.step != FINDINGS:  # the findings have rows of their own
                yield "step", describe_step(detail)
            case CheckList():
                yield from _check_rows(detail.checks, headline)
            case Verdict():
                yield _verdict_row(detail)
    yield from criteria_rows(evidence.verdicts.values())
    if evidence.answer:
        yield "answer", [one_line(describe_answer(evidence.answer), 400)]
    notes = notes_of(evidence)
    for note in notes[:_MOST_NOTES]:
        yield "note", [one_line(note, 400)]
    if len(notes) > _MOST_NOTES:
        yield "", [dim(f"and {len(notes) - _MOST_NOTES} more: engine show")]


def _check_rows(checks: Sequence[CheckEnded], headline: str) -> Iterator[Row]:
    """Yield a row for each check, but only one for many that passed."""
    clean = [check for check in checks if _is_clean(check)]
    if len(clean) > _FEW_CHECKS:
        yield "checks", [by_status("passed", f"{counted(len(clean), 'check')} passed")]
        checks = [check for check in checks if not _is_clean(check)]
    for check in checks:
        is_in_headline = f"`{check.name}`: {check.reason}" in headline
        yield "check", describe_check(attrs.evolve(check, reason="") if is_in_headline else check)
        if check.status == "failed":
            output = printable(as_last_drawn(check.output)).strip().splitlines()
            for line in output[-_MOST_OUTPUT:]:
                yield "", [dim(f"| {line[:200]}")]


def _is_clean(check: CheckEnded) -> bool:
    return check.status == "passed" and not check.flaky


def _verdict_row(verdict: Verdict) -> Row:
    said: Line = [by_status(verdict.verdict), f": {one_line(verdict.summary, 300)}"]
    return one_line(verdict.judge, 20), said + ran_remark(verdict)
