"""One task's attempts, from wherever its state says that it stands."""

import hashlib

import attrs

from engine.jobs.attempt import AttemptSpec, commit_message, place_of, save_work
from engine.jobs.executor import JobResult
from engine.journal.events import AttemptEnded, AttemptStarted
from engine.journal.failures import Failure
from engine.journal.state import Round, TaskState
from engine.run.active_run import ActiveRun
from engine.run.briefing import gather
from engine.text import counted, listing
from engine.workspace.checkout import Checkout
from engine.workspace.copying import discard
from engine.workspace.merge import merge
from missions import Task
from workers import Outcome

_UNMARKED = (
    "\nA file with no markers is binary, or one side deleted it. "
    "`git log -p HEAD~` shows what the merged work did to it."
)


async def run_task(run: ActiveRun, task: Task) -> Failure | None:
    """Make attempts until one passes its gate, or no more can be made."""
    task_state = run.state.tasks[task.id]
    await _salvage(run, task, task_state.last)
    while not task_state.gate_passed:
        used = task_state.attempts - task_state.forgiven
        code = task_state.attempt_code
        if task_state.final:
            return Failure(code, task_state.reason)
        if used >= run.state.limits.attempts:
            return Failure(code, f"{task_state.reason} (after {counted(used, 'attempt')})")
        result = await run.executor.rejoin(task.id) or await _next_attempt(run, task, task_state)
        if result is None:
            continue
        if result.failure and result.failure.status != "failed":
            return result.failure
        await end_attempt(run, task_state, result.failure)
    return None


async def _salvage(run: ActiveRun, task: Task, last: Round | None) -> None:
    """Commit what a worker had done when its engine died."""
    place = place_of(run.context.workspace, task)
    is_open = last and not last.ended and not last.finished
    if last and is_open and (checkout := Checkout.found_at(place, last.start)):
        await save_work(run.context, task, last.onto, checkout, Outcome("aborted"))
    await discard(place)


async def _next_attempt(run: ActiveRun, task: Task, task_state: TaskState) -> JobResult | None:
    context, head = run.context, run.state.head
    earlier = await _latest_work(run, task_state)
    is_open = earlier is not None and earlier is task_state.last and not earlier.ended
    if earlier and earlier.commit and is_open and earlier.finished:
        gate = run.gate_input(task, earlier.onto, earlier.commit)
        known = dict(earlier.evidence.verdicts)
        return await run.executor.execute(
            attrs.evolve(gate, worker=earlier.worker, unresolved=earlier.unresolved, verdicts=known)
        )

    onto, start, feedback = head, head, task_state.feedback
    conflicts: tuple[str, ...] = ()
    if earlier and earlier.commit:
        onto, start, conflicts = earlier.onto, earlier.commit, earlier.unresolved
        if task_state.needs_rebase and onto != head:
            merged = await merge(context.store, onto, await context.store.tree_of(head), start)
            onto = head
            start = await context.store.commit(
                merged.tree, head, commit_message(context.run, task, context.gateway.mask)
            )
            if merged.conflicts:
                feedback += f"\n\nResolve the conflicts in: {listing(merged.conflicts, 50)}"
                feedback += _UNMARKED
    # A conversation goes on only among the files that it left.
    history = run.folder.history(task.id)
    history.parent.mkdir(exist_ok=True)
    if not is_open:
        history.unlink(missing_ok=True)
    await run.journal.record(
        AttemptStarted(
            task=task.id,
            attempt=task_state.attempts + 1,
            round=len(task_state.rounds) + 1,
            onto=onto,
            start=start,
        )
    )
    spec = AttemptSpec(
        task=task,
        onto=onto,
        gate=run.gate_input(task, onto, start),
        briefing=gather(run, task, onto, has_earlier_work=earlier is not None),
        feedback=feedback.strip(),
        baseline=[check for check in run.state.baseline.values() if check.status == "failed"],
        said=task_state.said,
        history=history,
        resumed=is_open,
        conflicts=conflicts,
    )
    return await run.executor.execute(spec)


async def _latest_work(run: ActiveRun, task_state: TaskState) -> Round | None:
    for earlier in reversed(task_state.rounds):
        if earlier.commit and (not earlier.withheld or await run.context.store.has(earlier.commit)):
            return earlier
    return None


async def end_attempt(run: ActiveRun, task_state: TaskState, failure: Failure | None) -> None:
    """Record that an attempt was used, and whether another could help."""
    ended = AttemptEnded(task=task_state.id, attempt=task_state.attempts + 1, status="passed")
    if failure:
        signature = await _signature(run, task_state, failure)
        earlier = [each.ended for each in task_state.rounds[task_state.retried_at :] if each.ended]
        if signature and any(each.signature == signature for each in earlier):
            reason = f"stuck, with the same files and the same failure twice: {failure.reason}"
            failure = attrs.evolve(failure, code="stuck", reason=reason)
        ended = attrs.evolve(
            ended,
            status="failed",
            code=failure.code,
            reason=failure.reason,
            feedback=failure.feedback,
            signature=signature,
            final=failure.code in ("stuck", "worker_gave_up"),
        )
    await run.journal.record(ended)
    run.folder.history(task_state.id).unlink(missing_ok=True)


async def _signature(run: ActiveRun, task_state: TaskState, failure: Failure) -> str | None:
    """Return a digest that is equal for the same files with the same failure."""
    store, commit = run.context.store, task_state.commit
    if not (failure.key and commit and await store.has(commit)):
        return None
    tree = await store.tree_of(commit)
    return hashlib.sha256(f"{tree} {failure.key!a}".encode()).hexdigest()[:16]
