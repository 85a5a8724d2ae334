"""One task's attempts, from wherever its state says that it stands."""

import hashlib

import attrs

from engine.briefing.gather import gather
from engine.gate.subject import Ruling
from engine.run.attempt import Order, commit_message, place_of, save_work
from engine.run.events import AttemptEnded, AttemptStarted
from engine.run.run import Run
from engine.run.state import Round, TaskState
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


async def pursue(run: Run, task: Task) -> Ruling:
    """Make attempts until one passes its gate, or no more can be made."""
    standing = run.state.tasks[task.id]
    await _salvage(run, task, standing.last)
    while not standing.cleared:
        used = standing.attempts - standing.forgiven
        if standing.final:
            return Ruling("failed", standing.reason)
        if used >= run.state.limits.attempts:
            return Ruling("failed", f"{standing.reason} (after {counted(used, 'attempt')})")
        ruling = await run.crew.rejoin(task.id) or await _next_attempt(run, task, standing)
        if ruling is None:
            continue
        if ruling.status not in ("passed", "failed"):
            return ruling
        await end_attempt(run, standing, ruling)
    return Ruling("passed")


async def _salvage(run: Run, task: Task, last: Round | None) -> None:
    """Commit what a worker had done when its engine died."""
    place = place_of(run.site, task)
    is_open = last and not last.ended and not last.finished
    if last and is_open and (checkout := Checkout.found_at(place, last.start)):
        await save_work(run.site, task, last.onto, checkout, Outcome("aborted"))
    await discard(place)


async def _next_attempt(run: Run, task: Task, standing: TaskState) -> Ruling | None:
    site, head = run.site, run.state.head
    earlier = await _latest_work(run, standing)
    is_open = earlier is not None and earlier is standing.last and not earlier.ended
    if earlier and earlier.commit and is_open and earlier.finished:
        subject = run.subject_of(task, earlier.onto, earlier.commit)
        known = dict(earlier.evidence.verdicts)
        return await run.crew.carry_out(
            attrs.evolve(subject, worker=earlier.worker, verdicts=known)
        )

    onto, start, feedback = head, head, standing.feedback
    if earlier and earlier.commit:
        onto, start = earlier.onto, earlier.commit
        if standing.stale and onto != head:
            merged = await merge(site.store, onto, await site.store.tree_of(head), start)
            onto = head
            start = await site.store.commit(merged.tree, head, commit_message(site, task))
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
            attempt=standing.attempts + 1,
            round=len(standing.rounds) + 1,
            onto=onto,
            start=start,
        )
    )
    order = Order(
        task=task,
        onto=onto,
        subject=run.subject_of(task, onto, start),
        briefing=gather(run, task, onto, has_earlier_work=earlier is not None),
        feedback=feedback.strip(),
        baseline=[check for check in run.state.baseline.values() if check.status == "failed"],
        said=standing.said,
        history=history,
        resumed=is_open,
    )
    return await run.crew.carry_out(order)


async def _latest_work(run: Run, standing: TaskState) -> Round | None:
    for earlier in reversed(standing.rounds):
        if earlier.commit and (not earlier.withheld or await run.site.store.has(earlier.commit)):
            return earlier
    return None


async def end_attempt(run: Run, standing: TaskState, ruling: Ruling) -> None:
    signature, reason, final = None, ruling.reason, ruling.final
    if ruling.grounds and standing.commit and await run.site.store.has(standing.commit):
        tree = await run.site.store.tree_of(standing.commit)
        signature = hashlib.sha256(f"{tree} {ruling.grounds!a}".encode()).hexdigest()[:16]
        if any(
            r.ended and r.ended.signature == signature
            for r in standing.rounds[standing.retried_at :]
        ):
            reason, final = f"stuck, with the same files and the same failure twice: {reason}", True
    await run.journal.record(
        AttemptEnded(
            task=standing.id,
            attempt=standing.attempts + 1,
            status="passed" if ruling.status == "passed" else "failed",
            reason=reason,
            feedback=ruling.feedback,
            signature=signature,
            final=final,
        )
    )
    run.folder.history(standing.id).unlink(missing_ok=True)
