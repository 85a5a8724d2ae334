"""How a run stands: what happened, why, what it cost, and what to type next."""

import os
import shlex
from collections import Counter

from engine.run.folder import RunFolder
from engine.run.state import PLAN, RunState
from engine.text import counted, duration, one_line
from workers import Usage

_MOST_TASKS = 20


def describe_run(state: RunState, folder: RunFolder, *, live: bool = False) -> str:
    ended = state.ended
    status = ended.status if ended else "running" if live else "interrupted"
    reason = ended.reason if ended else "" if live else "its engine died"
    lines = [status.upper() + (f": {one_line(reason, 600)}" if reason else "")]
    if len(state.tasks) > 1 or not ended:
        lines += _tasks(state)
    rows = [("spent", f"{describe_usage(state.usage)}, {duration(state.elapsed)}")]
    if ended and ended.branch:
        rows.append(("branch", ended.branch))
    elif ended and ended.head and state.started.plain:
        rows.append(("change", _shown(folder, "change.patch")))
    rows.append(("folder", _shown(folder)))
    rows += [("next", command) for command in ([] if live else _next_commands(state, folder))]
    return "\n".join([*lines, *(f"  {name:<7}{one_line(value, 1000)}" for name, value in rows)])


def describe_usage(usage: Usage) -> str:
    cost = "cost unknown" if usage.cost_usd is None else f"${usage.cost_usd:.4f}"
    about = "about " if usage.estimated else ""
    return f"{about}{usage.input_tokens + usage.output_tokens:,} tokens, {cost}"


def _tasks(state: RunState) -> list[str]:
    tasks = list(state.tasks.values())
    tally = Counter("paused" if task.held else task.status for task in tasks)
    lines = [f"  {counted(len(tasks), 'task')}: " + ", ".join(f"{n} {s}" for s, n in tally.items())]
    if len(tasks) > _MOST_TASKS:
        tasks = [task for task in tasks if task.status not in ("passed", "pending")]
    for task in tasks[:_MOST_TASKS]:
        status = "paused" if task.held else task.status
        lines.append(
            f"    {status:<11} {one_line(task.id, 60)}  {one_line(task.reason, 160)}".rstrip()
        )
    return lines if state.tasks else []


def _next_commands(state: RunState, folder: RunFolder) -> list[str]:
    resume, ended = f"engine resume {_shown(folder)}", state.ended
    held = [PLAN] if state.plan_held else [task.id for task in state.tasks.values() if task.held]
    approvals = [f"engine approve {_shown(folder)} {shlex.quote(name)}" for name in held[:3]]
    match ended.status if ended else None:
        case "passed":
            return [f"git merge {shlex.quote(ended.branch)}"] if ended and ended.branch else []
        case "failed":
            return [] if state.started.launch.review else [f"{resume} --retry-failed"]
        case "budget" if state.elapsed >= state.limits.time:
            return [f"{resume} --limit time={round(2 * state.limits.time)}"]
        case "budget" if state.limits.cost is not None:
            return [f"{resume} --limit cost={2 * state.limits.cost:g}"]
        case "budget" if state.limits.tokens is not None:
            return [f"{resume} --limit tokens={2 * state.limits.tokens}"]
        case "budget":
            return []
    return [*approvals, resume]


def _shown(folder: RunFolder, name: str = "") -> str:
    path = folder.path / name
    return shlex.quote(min(str(path), os.path.relpath(path), key=len))
