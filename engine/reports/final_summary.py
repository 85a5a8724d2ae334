"""How a run stands: what happened, why, what it cost, and what to type next."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from engine.errors import Refusal
from engine.journal.events import CheckEnded, StepEnded, Verdict
from engine.journal.folder import RunFolder
from engine.journal.grants import waivers_to_approve
from engine.journal.state import PLAN, Evidence, RunState, TaskState
from engine.reports.accounts import account_rows
from engine.reports.evidence import changed_nothing
from engine.reports.evidence_lines import criteria_rows, finding_rows, ground_rows, ran_remark
from engine.reports.headline import headline
from engine.reports.progress import describe_check, describe_step
from engine.reports.remedies import (
    gate_remedies,
    new_run_remedies,
    provider_remedies,
    worker_remedies,
)
from engine.reports.steps import FINDINGS, CheckList, gate_details, notes_of
from engine.reports.styled import HANG, Line, Styled, bold, by_status, dim, joined, table
from engine.reports.waiver_lines import summary_rows
from engine.text import counted, dollars, duration, one_line, printable
from workers import Usage

_FEW_TASKS = 10
_MOST_OF_MANY = 4  # tasks that are named, where there are more than a few
_FEW_CHECKS = 3
_MOST_NOTES = 8
_MOST_APPROVALS = 3
_MOST_OUTPUT = 8  # lines
_LONGEST_REASON = 1000  # a provider's remedy comes after 500 characters of its answer
_ORDER = ("passed", "failed", "budget", "unverified", "interrupted", "skipped", "paused", "running")

SummaryRow = tuple[str, Line]


def describe_run(state: RunState, folder: RunFolder, *, live: bool = False) -> list[Line]:
    ended = state.ended
    (status, _), reason = state.standing(live=live), headline(state, live=live)
    opening: Line = [by_status(status, status.upper()), ": " if reason else ""]
    rows: list[SummaryRow] = [("goal", [one_line(state.started.goal, 160)])]
    rows += _tasks(state)
    rows += _deciding_gate(state)
    rows += finding_rows(state)
    rows += summary_rows(state)
    rows += ground_rows(state)
    rows += account_rows(state)
    rows += [("remedy", [remedy]) for remedy in gate_remedies(state)]
    rows.append(("spent", [f"{describe_usage(state.usage)}, {duration(state.elapsed)}"]))
    has_change = not changed_nothing(state)
    if ended and ended.branch and has_change:
        rows.append(("branch", [bold(ended.branch)]))
    elif ended and ended.head and state.started.plain and has_change:
        rows.append(("change", [shown(folder.path / "change.patch")]))
    rows.append(("folder", [shown(folder.path)]))
    commands = next_steps(_commands(state, folder, live=live))
    return [[*opening, HANG, one_line(reason, _LONGEST_REASON)], *table(rows), *commands]


def next_steps(commands: list[tuple[str, str]]) -> list[Line]:
    """Commands, each with what it is for. A line can be pasted whole."""
    width = max(len(command) for command, _ in commands)
    lines: list[Line] = [[], [bold("Next")]]
    return lines + [
        ["  ", Styled(c.ljust(width), "cyan"), dim(f"  # {why}")] for c, why in commands
    ]


def describe_usage(usage: Usage) -> str:
    cost = "cost unknown" if usage.cost_usd is None else dollars(usage.cost_usd)
    about = "about " if usage.estimated else ""
    return f"{about}{usage.input_tokens + usage.output_tokens:,} tokens, {cost}"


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


def _tasks(state: RunState) -> Iterator[SummaryRow]:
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
        status, name, why = task.standing, one_line(task.id, 60), one_line(task.reason, 100)
        yield "", [by_status(status), " ", bold(name), dim(f": {why}" if why else "")]
    if len(tasks) > most:
        yield "", [dim(f"and {len(tasks) - most} more: engine status --json")]


def _deciding_gate(state: RunState) -> Iterator[SummaryRow]:
    """Yield the rows of the gate that best explains the run's status."""
    task = _deciding_task(state)
    evidence = task.last.evidence if task and task.last else state.whole.get(state.head)
    rows = list(_gate_rows(evidence or Evidence()))
    if rows and state.mode == "multi":
        yield "gate of", [bold(one_line(task.id, 60)) if task else "the whole change"]
    yield from rows


def _deciding_task(state: RunState) -> TaskState | None:
    if not state.ended:
        return None
    required = (task for task in state.tasks.values() if not task.outline.optional)
    first_failed = next((task for task in required if task.status == "failed"), None)
    return state.whole_change_task or first_failed


def _gate_rows(evidence: Evidence) -> Iterator[SummaryRow]:
    for detail in gate_details(evidence):
        match detail:
            case StepEnded() if detail.step != FINDINGS:  # the findings have rows of their own
                yield "step", describe_step(detail)
            case CheckList():
                yield from _check_rows(detail.checks)
            case Verdict():
                yield _verdict_row(detail)
    yield from criteria_rows(evidence.verdicts.values())
    notes = notes_of(evidence)
    for note in notes[:_MOST_NOTES]:
        yield "note", [one_line(note, 400)]
    if len(notes) > _MOST_NOTES:
        yield "", [dim(f"and {len(notes) - _MOST_NOTES} more: engine show")]


def _check_rows(checks: Sequence[CheckEnded]) -> Iterator[SummaryRow]:
    """Yield a row for each check, but only one for many that passed."""
    clean = [check for check in checks if _is_clean(check)]
    if len(clean) > _FEW_CHECKS:
        yield "checks", [by_status("passed", f"{counted(len(clean), 'check')} passed")]
        checks = [check for check in checks if not _is_clean(check)]
    for check in checks:
        yield "check", describe_check(check)
        if check.status == "failed":
            output = printable(check.output).strip().splitlines()
            for line in output[-_MOST_OUTPUT:]:
                yield "", [dim(f"| {line[:200]}")]


def _is_clean(check: CheckEnded) -> bool:
    return check.status == "passed" and not check.flaky


def _verdict_row(verdict: Verdict) -> SummaryRow:
    said: Line = [by_status(verdict.verdict), f": {one_line(verdict.summary, 300)}"]
    return one_line(verdict.judge, 20), said + ran_remark(verdict)


def _commands(state: RunState, folder: RunFolder, *, live: bool) -> list[tuple[str, str]]:
    run = name_of(folder)
    ended, resume = state.ended, f"engine resume {run}"
    approvals = list(_approvals(state, run))
    if live:
        return [*approvals, (f"engine status {run} --watch", "follow it")]
    match ended.status if ended else None:
        case "passed" | "failed" if state.is_review:
            return [(f"engine show {run}", "read what the gate found"), *new_run_remedies(state)]
        case "passed" if changed_nothing(state):
            return [(f"engine show {run}", "read what the worker did"), *new_run_remedies(state)]
        case "passed":
            take = (f"engine apply {run}", "bring it into your files")
            if ended and ended.branch:
                take = (f"git merge {shlex.quote(ended.branch)}", "take it")
            return [(f"engine diff {run}", "read the change"), take]
        case "failed":
            return [
                (f"engine show {run}", "read what happened"),
                (f"engine diff {run}", "see the work"),
                *worker_remedies(state, run),
                (f"{resume} --retry-failed", "try again"),
                *new_run_remedies(state),
            ]
        case "unverified" if remedies := provider_remedies(state, folder, run):
            return [*approvals, *remedies]
        case "budget" if limits := _doubled_limits(state):
            return [(f"{resume} {limits}", "go on")]
        case "budget":
            return [(f"engine show {run}", "see what filled the context")]
    return [*approvals, (resume, "go on")]


def _approvals(state: RunState, run: str) -> Iterator[tuple[str, str]]:
    if state.plan_held:
        yield f"engine show {run} {PLAN}", "read the plan"
        yield f"engine approve {run} {PLAN}", "let it go on"
        return
    held = {task.id: waivers_to_approve(state, task) for task in state.tasks.values() if task.held}
    if any(held.values()):
        yield f"engine show {run} --waivers", "read each waiver in full"
    if held:
        yield f"engine diff {run}", "read the change"
    for name, waivers in list(held.items())[:_MOST_APPROVALS]:
        if waivers:
            yield (
                f"engine approve {run} {shlex.quote(name)}",
                f"grant {counted(len(waivers), 'waiver')}",
            )
            yield f"engine reject {run} {shlex.quote(name)}", "or fail it"
        else:
            yield f"engine approve {run} {shlex.quote(name)}", "let it go on"


def _doubled_limits(state: RunState) -> str:
    """Return flags that double the limits that stopped the run, or "" if a context budget did."""
    limits, usage = state.limits, state.usage
    if state.elapsed >= limits.time:
        return f"--limit time={duration(2 * limits.time)}"
    causes = {session.ended.cause for session in state.sessions.values() if session.ended}
    if "budget" not in causes:
        return ""
    shares_used = {}  # by the doubled limit
    if limits.cost is not None:
        doubled_cost = 2 * limits.cost or 1
        shares_used[f"cost={doubled_cost:g}"] = (usage.cost_usd or 0) / (limits.cost or 1)
    if limits.tokens:
        tokens = usage.input_tokens + usage.output_tokens
        shares_used[f"tokens={2 * limits.tokens}"] = tokens / limits.tokens
    fullest = max(shares_used.values(), default=0)
    nearly_reached = [limit for limit, share in shares_used.items() if share >= fullest / 2]
    return " ".join(f"--limit {limit}" for limit in nearly_reached)
