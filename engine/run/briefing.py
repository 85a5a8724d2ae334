"""Draws a worker's briefing from the state of its run."""

import attrs

from engine.briefing.facts import Briefing, OtherTask, Relation
from engine.journal.events import CheckEnded
from engine.journal.state import Evidence, Round, RunState, TaskState
from engine.run.active_run import ActiveRun
from engine.text import Mask, one_line
from missions import Task

_LONGEST_TITLE = 120
_MOST_FAILURES = 10


def gather(run: ActiveRun, task: Task, onto: str, *, has_earlier_work: bool) -> Briefing:
    """Return the briefing for an attempt whose commit will lie on `onto`."""
    state, mask = run.state, run.mask
    task_state = state.tasks[task.id]
    judged = next((each for each in reversed(task_state.rounds) if each.ended), None)
    others = [
        OtherTask(other.id, _title(other, mask), _relation(state, task, other, onto))
        for other in run.roster.around(task)
    ]
    failures = _failures(_last_evidence(state, task, judged))
    return Briefing(
        limits=state.limits,
        last_attempt=run.last_attempt_of(task),
        check_seconds={name: check.seconds for name, check in state.baseline.items()},
        others=tuple(others),
        other_count=len(run.tasks) - 1,
        has_earlier_work=has_earlier_work,
        last_message=judged.last_message if judged else "",
        set_aside=_set_aside(task_state, mask),
        more_failures=tuple(
            attrs.evolve(check, reason=mask(check.reason), output=mask(check.output))
            for check in failures[1 : 1 + _MOST_FAILURES]
        ),
    )


def _set_aside(task: TaskState, mask: Mask) -> tuple[str, ...]:
    ended = task.attempts_since_retry
    if not (ended and ended[-1].start_over):
        return ()
    failed = [each for each in ended if each.status == "failed"][-_MOST_FAILURES:]
    return tuple(f"Attempt {each.attempt}: {one_line(mask(each.reason), 400)}" for each in failed)


def _title(task: Task, mask: Mask) -> str:
    return one_line(mask(task.prompt), _LONGEST_TITLE)


def _relation(state: RunState, task: Task, other: Task, onto: str) -> Relation:
    task_state = state.tasks[other.id]
    if task_state.inherited:
        return "merged"
    if task_state.merge_number and task_state.merge_number <= state.merge_numbers.get(onto, 0):
        return "merged"
    if task_state.status in ("failed", "skipped"):
        return "dropped"
    needs_it = task.id in other.needs or task.group in other.needs
    shares_lock = task.lock is not None and task.lock == other.lock
    return "after" if needs_it or (shares_lock and not task_state.merged) else "beside"


def _last_evidence(state: RunState, task: Task, judged: Round | None) -> Evidence:
    """Return the evidence that the attempt answers. For the first repair, the final gate's."""
    if judged:
        return judged.evidence
    if state.tasks[task.id].kind == "repair" and state.final:
        return state.whole.get(state.final.commit, Evidence())
    return Evidence()


def _failures(evidence: Evidence) -> list[CheckEnded]:
    return [check for check in evidence.checks.values() if check.status == "failed"]
