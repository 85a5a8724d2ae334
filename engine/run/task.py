"""One task's attempts, from wherever its state says that it stands."""

import hashlib

import attrs

from engine.gate.input import Ruling
from engine.jobs.attempt import AttemptSpec, commit_message, place_of, save_work
from engine.journal.events import AttemptEnded, AttemptStarted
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


async def run_task(run: ActiveRun, task: Task) -> Ruling:
    """Make attempts until one passes its gate, or no more can be made."""
    task_state = run.state.tasks[task.id]
    await _salvage(run, task, task_state.last)
    while not task_state.gate_passed:
        used = task_state.attempts - task_state.forgiven
        if task_state.final:
            return Ruling("failed", task_state.reason)
        if used >= run.state.limits.attempts:
            return Ruling("failed", f"{task_state.reason} (after {counted(used, 'attempt')})")
        ruling = await run.executor.rejoin(task.id) or await _next_attempt(run, task, task_state)
        if ruling is None:
            continue
        if ruling.status not in ("passed", "failed"):
            return ruling
        await end_attempt(run, task_state, ruling)
    return Ruling("passed")


async def _salvage(run: ActiveRun, task: Task, last: Round | None) -> None:
    """Commit what a worker had done when its engine died."""
    place = place_of(run.context, task)
    is_open = last and not last.ended and not last.finished
    if last and is_open and (checkout := Checkout.found_at(place, last.start)):
        await save_work(run.context, task, last.onto, checkout, Outcome("aborted"))
    await discard(place)


async def _next_attempt(run: ActiveRun, task: Task, task_state: TaskState) -> Ruling | None:
    context, head = run.context, run.state.head
    earlier = await _latest_work(run, task_state)
    is_open = earlier is not None and earlier is task_state.last and not earlier.ended
    if earlier and earlier.commit and is_open and earlier.finished:
        gate = run.gate_input(task, earlier.onto, earlier.commit)
        known = dict(earlier.evidence.verdicts)
        return await run.executor.execute(attrs.evolve(gate, worker=earlier.worker, verdicts=known))

    onto, start, feedback = head, head, task_state.feedback
    if earlier and earlier.commit:
        onto, start = earlier.onto, earlier.commit
        if task_state.needs_rebase and onto != head:
            merged = await merge(context.store, onto, await context.store.tree_of(head), start)
            onto = head
            start = await context.store.commit(merged.tree, head, commit_message(context, task))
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
    )
    return await run.executor.execute(spec)


async def _latest_work(run: ActiveRun, task_state: TaskState) -> Round | None:
    for earlier in reversed(task_state.rounds):
        if earlier.commit and (not earlier.withheld or await run.context.store.has(earlier.commit)):
            return earlier
    return None


async def end_attempt(run: ActiveRun, task_state: TaskState, ruling: Ruling) -> None:
    signature, reason, final = None, ruling.reason, ruling.final
    if ruling.grounds and task_state.commit and await run.context.store.has(task_state.commit):
        tree = await run.context.store.tree_of(task_state.commit)
        signature = hashlib.sha256(f"{tree} {ruling.grounds!a}".encode()).hexdigest()[:16]
        if any(
            r.ended and r.ended.signature == signature
            for r in task_state.rounds[task_state.retried_at :]
        ):
            reason, final = f"stuck, with the same files and the same failure twice: {reason}", True
    await run.journal.record(
        AttemptEnded(
            task=task_state.id,
            attempt=task_state.attempts + 1,
            status="passed" if ruling.status == "passed" else "failed",
            reason=reason,
            feedback=ruling.feedback,
            signature=signature,
            final=final,
        )
    )
    run.folder.history(task_state.id).unlink(missing_ok=True)
