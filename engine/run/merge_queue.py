"""Merges tasks that passed: as a batch that is checked once, and halved when it fails."""

from collections.abc import Sequence

import attrs

from engine.checks.bound import bind_checks, without_final
from engine.jobs.attempt import commit_message
from engine.jobs.merge_check import MergeCheck
from engine.journal.events import MergeEnded, TaskReturned
from engine.run.active_run import ActiveRun
from engine.text import listing
from engine.workspace.merge import merge


@attrs.frozen
class Candidate:
    task: str
    onto: str
    commit: str
    paths: frozenset[str]


async def merge_batch(run: ActiveRun, batch: Sequence[Candidate]) -> list[Candidate]:
    """Merge the batch, or send tasks back, and return those that must wait for another batch.

    The first never waits.
    """
    store, head = run.context.store, run.state.head
    tip, commits = head, {}
    included: list[Candidate] = []
    postponed: list[Candidate] = []
    for candidate in batch:
        commit = candidate.commit
        if candidate.onto != tip:
            merged = await merge(store, candidate.onto, tip, commit)
            if merged.conflicts and included:
                postponed.append(candidate)  # what it conflicts with may yet fail
                continue
            if merged.conflicts:
                await run.recorder.record(_conflicted(candidate, merged.conflicts))
                continue
            message = commit_message(
                run.context.run, run.tasks[candidate.task], run.context.gateway.mask
            )
            commit = await store.commit(merged.tree, tip, message)
        tip = commits[candidate.task] = commit
        included.append(candidate)
    if not included:
        return postponed

    as_gated = len(included) == 1 and tip == included[0].commit
    returned = None if as_gated else await _check(run, included, head, tip)
    if returned is None:
        if not as_gated:
            await run.context.archive.keep(tip, head)
        await run.recorder.record(MergeEnded(head=tip, commits=commits))
        await run.accept_freed_tests(commits)
    elif len(included) == 1:
        await run.recorder.record(returned)
    else:
        middle = len(included) // 2
        postponed += await merge_batch(run, included[:middle])
        postponed += await merge_batch(run, included[middle:])
    return postponed


async def _check(
    run: ActiveRun, batch: Sequence[Candidate], head: str, tip: str
) -> TaskReturned | None:
    """Run the batch's checks, the mission's, and those of the tasks that it has not yet met."""
    names, starts = [candidate.task for candidate in batch], {c.onto for c in batch}
    unmet: list[str] = []
    for earlier in reversed(run.state.merges):
        starts.discard(earlier.head)
        if not starts:
            break
        unmet += earlier.commits
    bound_checks = bind_checks(run.context.mission, [run.tasks[name] for name in names + unmet])
    job = MergeCheck(tuple(names), head, tip, without_final(bound_checks))
    result = None
    while result is None:  # The executor limits how often a job is cut short.
        result = await run.executor.execute(job)
    failure = result.failure
    if failure is None:
        return None
    return TaskReturned(
        code="merge_broke_check",
        task=names[0],
        reason=f"once merged, {failure.reason}",
        feedback="Your change passed alone, but fails beside the work that was merged since. Both "
        f"are now in your checkout.\n\n{failure.feedback}",
        broke=None if failure.owner in names else failure.owner,
    )


def _conflicted(candidate: Candidate, paths: tuple[str, ...]) -> TaskReturned:
    return TaskReturned(
        task=candidate.task,
        code="merge_conflict",
        reason=f"it conflicts with merged work in {listing(paths)}",
        feedback="Your change passed alone, but conflicts with work that was merged since. Both "
        "are now in your checkout. Keep what each means, and leave no conflict markers.",
        conflicts=paths,
    )
