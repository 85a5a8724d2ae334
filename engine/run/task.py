"""One task's attempts, from wherever its state says that it stands."""

import hashlib

import attrs

from engine.jobs.attempt import AttemptSpec, commit_message, place_of, save_work
from engine.jobs.executor import JobResult
from engine.jobs.last_message import awaiting_answer
from engine.jobs.rebase import rebase
from engine.journal.events import AttemptEnded, AttemptStarted
from engine.journal.failures import Failure
from engine.journal.state import Round, TaskState
from engine.run.active_run import ActiveRun
from engine.run.briefing import gather
from engine.run.stuck import repeats_itself, way_out
from engine.text import counted
from engine.workspace.checkout import Checkout
from engine.workspace.copying import discard
from missions import Task
from workers import Outcome


@attrs.frozen
class _StartingPoint:
    """The files that a worker gets."""

    onto: str  # the parent of what it commits
    start: str  # the commit that holds them
    conflicts: tuple[str, ...] = ()  # the paths that it must resolve
    advice: str = ""  # on the conflicts, to follow the last failure's feedback


async def run_task(run: ActiveRun, task: Task) -> Failure | None:
    """Make attempts until one passes its gate. Return why, if no more can be made."""
    task_state = run.state.tasks[task.id]
    await _salvage(run, task, task_state.last)
    while not task_state.gate_passed:
        failure = _why_no_more_attempts(task_state, run.state.limits.attempts)
        if failure:
            return failure
        result = await run.executor.rejoin(task.id) or await _next_job(run, task, task_state)
        if result is None:
            continue  # The job was lost with its machine. The executor bounds such tries.
        if result.failure and result.failure.status != "failed":
            return result.failure  # It could not be judged, or it asks, so the attempt stays open.
        await end_attempt(run, task_state, result.failure)
    return None


def _why_no_more_attempts(task_state: TaskState, limit: int) -> Failure | None:
    if task_state.phase == "given_up":
        return Failure(task_state.attempt_code, task_state.reason)
    used = task_state.attempts - task_state.forgiven
    if used >= limit:
        reason = f"{task_state.reason} (after {counted(used, 'attempt')})"
        return Failure(task_state.attempt_code, reason)
    return None


async def _salvage(run: ActiveRun, task: Task, last: Round | None) -> None:
    """Commit what a worker had done when its engine died."""
    place = place_of(run.context.workspace, task)
    if last and last.awaits_worker:
        checkout = Checkout.found_at(place, last.start)
        if checkout:
            await save_work(run.context, task, last.onto, checkout, Outcome("aborted"))
    await discard(place)


async def _next_job(run: ActiveRun, task: Task, task_state: TaskState) -> JobResult | None:
    """Run the gate alone if a finished attempt waits for it, and else a worker and the gate."""
    if task_state.open_question:
        return JobResult(awaiting_answer(task_state.open_question))
    saved = await _latest_saved_round(run, task_state)
    is_open = saved is not None and saved is task_state.last and saved.ended is None
    if saved and is_open and saved.finished:
        return await _run_gate_again(run, task, saved)
    return await _run_attempt(run, task, saved, resumed=is_open)


async def _latest_saved_round(run: ActiveRun, task_state: TaskState) -> Round | None:
    """Return the latest round whose commit this machine has, unless the task has started over.

    One that resolves a revision's conflicts starts over from them, since the head lacks a side.
    """
    for each in reversed(task_state.rounds):
        if each.ended and each.ended.start_over:
            return task_state.rounds[0] if run.state.has_conflicts else None
        if each.commit is None:
            continue
        if not each.withheld or await run.store.has(each.commit):
            return each
    return None


async def _run_gate_again(run: ActiveRun, task: Task, saved: Round) -> JobResult | None:
    assert saved.commit is not None
    gate = attrs.evolve(
        run.gate_input(task, saved.onto, saved.commit),
        worker=saved.worker,
        unresolved=saved.unresolved,
        verdicts=dict(saved.evidence.verdicts),
    )
    return await run.executor.execute(gate)


async def _run_attempt(
    run: ActiveRun, task: Task, saved: Round | None, *, resumed: bool
) -> JobResult | None:
    task_state = run.state.tasks[task.id]
    point = await _starting_point(run, task, saved)
    history = run.folder.history(task.id)
    history.parent.mkdir(exist_ok=True)
    if not resumed:  # A conversation goes on only among the files that it left.
        history.unlink(missing_ok=True)
    await run.recorder.record(
        AttemptStarted(
            task=task.id,
            attempt=task_state.attempts + 1,
            round=len(task_state.rounds) + 1,
            onto=point.onto,
            start=point.start,
        )
    )
    worker = run.context.roles.worker_for(task, task_state.attempts + 1)
    spec = AttemptSpec(
        task=task,
        onto=point.onto,
        gate=run.gate_input(task, point.onto, point.start),
        briefing=gather(run, task, point.onto, has_earlier_work=saved is not None),
        feedback=f"{task_state.feedback}\n\n{point.advice}".strip(),
        baseline=[c for c in run.state.baseline.values() if c.status == "failed" and not c.holdout],
        said=task_state.said,
        questions=tuple(task_state.questions),
        questions_left=task_state.questions_left if worker.asks else None,
        history=history,
        resumed=resumed,
        conflicts=point.conflicts,
    )
    return await run.executor.execute(spec)


async def _starting_point(run: ActiveRun, task: Task, saved: Round | None) -> _StartingPoint:
    """Return the head, or the task's earlier work. A returned task's is moved to the head."""
    head = run.state.head
    if saved is None or saved.commit is None:
        return _StartingPoint(onto=head, start=head)
    was_returned = run.state.tasks[task.id].phase == "returned"
    if not was_returned or saved.onto == head:
        return _StartingPoint(saved.onto, saved.commit, saved.unresolved)

    message = commit_message(run.state.id, task, run.mask)
    rebased = await rebase(run.store, saved.commit, saved.onto, head, message)
    conflicts = tuple(dict.fromkeys([*saved.unresolved, *rebased.conflicts]))
    return _StartingPoint(head, rebased.commit, conflicts, rebased.feedback)


async def end_attempt(run: ActiveRun, task_state: TaskState, failure: Failure | None) -> None:
    """Record that an attempt was used, and whether another could help."""
    if failure is None:
        ended = AttemptEnded(task=task_state.id, attempt=task_state.attempts + 1, status="passed")
    else:
        ended = await _failed_attempt(run, task_state, failure)
    await run.recorder.record(ended)
    run.folder.history(task_state.id).unlink(missing_ok=True)


async def _failed_attempt(run: ActiveRun, task_state: TaskState, failure: Failure) -> AttemptEnded:
    signature = await _signature(run, task_state, failure)
    sequel = None
    if repeats_itself(task_state, signature):
        task = run.tasks[task_state.id]
        rungs = len(run.context.roles.ladder_for(task))
        sequel = way_out(task_state, rungs, run.last_attempt_of(task))
        reason = f"stuck, with the same files and the same failure twice: {failure.reason}"
        failure = attrs.evolve(failure, code="stuck", reason=reason)
    return AttemptEnded(
        task=task_state.id,
        attempt=task_state.attempts + 1,
        status="failed",
        code=failure.code,
        reason=failure.reason,
        feedback=failure.feedback,
        signature=signature,
        final=sequel == "end" or failure.code == "worker_gave_up",
        start_over=sequel == "start_over",
    )


async def _signature(run: ActiveRun, task_state: TaskState, failure: Failure) -> str | None:
    """Return a digest that is equal for the same files with the same failure."""
    commit = task_state.commit
    if not failure.key or commit is None or not await run.store.has(commit):
        return None
    tree = await run.store.tree_of(commit)
    return hashlib.sha256(f"{tree} {failure.key!a}".encode()).hexdigest()[:16]
