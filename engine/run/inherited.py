"""The work that a revision's tasks start from, and what merged tasks of earlier runs allow."""

from engine.checks.old_tests import TestFiles
from engine.jobs.attempt import commit_message, withhold_if_secret
from engine.jobs.start import move_work
from engine.journal.events import AttemptEnded, AttemptSaved, AttemptStarted, Event
from engine.journal.failures import Code, Failure
from engine.journal.parent import MergedTask, Work
from engine.journal.state import CONFLICTS, REPAIR, RunState, TaskState
from engine.run.active_run import ActiveRun
from engine.run.task import run_task
from engine.workspace.merge import merge_file
from engine.workspace.store import Change, Entry, Store
from missions import Task


async def run_task_from_earlier_work(run: ActiveRun, task: Task) -> Failure | None:
    """Run a task. If an earlier run left work on it, that is its first round."""
    task_state = run.state.tasks[task.id]
    work = _earlier_work(run.state, task_state)
    if work and task_state.commit is None:
        await _take_over(run, task, work)
    return await run_task(run, task)


def _earlier_work(state: RunState, task: TaskState) -> Work | None:
    parent = state.started.parent
    if parent is None:
        return None
    if state.is_listed(task):
        return parent.work.get(task.id)
    is_taken = CONFLICTS in state.tasks and task.id != CONFLICTS
    return None if is_taken else parent.draft


async def _take_over(run: ActiveRun, task: Task, work: Work) -> None:
    """Record the work as a round that uses no attempt. It goes to the gate if it is finished."""
    store, head, task_state = run.store, run.state.head, run.state.tasks[task.id]
    work = await move_work(store, work, head, commit_message(run.state.id, task, run.mask))
    if task.id == REPAIR and not await store.changes(head, work.commit):
        return  # The final gate has just failed those very files.
    if not (withheld := await withhold_if_secret(run.context, work.commit, head)):
        await run.context.archive.keep(work.commit, head)
    attempt, number = task_state.attempts + 1, len(task_state.rounds) + 1
    events: list[Event] = [
        AttemptStarted(
            task=task.id,
            attempt=attempt,
            round=number,
            onto=head,
            start=work.commit,
            inherited=True,
        ),
        AttemptSaved(
            task=task.id,
            commit=work.commit,
            finished=work.finished,
            withheld=withheld,
            unresolved=work.conflicts,
        ),
    ]
    if not work.finished:
        code: Code = "merge_conflict" if work.conflicts else "worker_unfinished"
        reason = "it has conflicts" if work.conflicts else "the earlier work needs a worker"
        events.append(
            AttemptEnded(
                task=task.id,
                attempt=attempt,
                status="failed",
                code=code,
                reason=reason,
                feedback=work.feedback,
            )
        )
    await run.recorder.record(*events)


async def accept_inherited_tests(run: ActiveRun) -> None:
    """Note what earlier runs' tasks made of the files that this mission still lets them change."""
    mission = run.context.mission
    by_mission = TestFiles(mission.tests)
    for task in run.state.merged_tasks:
        merged, tests = task.earlier_merge, run.tasks[task.id].tests or mission.tests
        if merged is None or not (tests.may_change or merged.freed):
            continue
        by_task = TestFiles(tests)
        for path, entry in (await _written(run.store, merged, run.context.base)).items():
            is_no_test_here = by_mission.kind(path) is not None and by_task.kind(path) is None
            if path in by_task.free:
                run.freed[path] = entry
            if path in merged.freed and (path in by_task.free or is_no_test_here):
                run.accepted[path] = entry


async def _written(store: Store, merged: MergedTask, base: str) -> dict[str, Entry | None]:
    """Return the files that a task changed, each with the base's later edits merged in.

    One that conflicts with those is left out, so that the base's own version judges the change.
    """
    changes = await store.changes(f"{merged.commit}^", merged.commit)
    written = {change.path: change.new for change in changes}
    for later in await store.changes(merged.base, base):
        if later.path not in written or written[later.path] == later.new:
            continue
        own = Change(later.path, later.old, written.pop(later.path))
        if later.new and (entry := await merge_file(store, own, later.new)):
            written[later.path] = entry
    return written
