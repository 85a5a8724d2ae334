"""The work that a revision's parent left without a pass."""

import attrs

from engine.jobs.start import Start, move_work
from engine.journal.parent import Work
from engine.journal.state import CONFLICTS, Round, RunState, TaskState
from engine.workspace.store import Store

_NOT_HANDED_IN = "An earlier run stopped before this work was handed in."
_NO_ANSWER = "No answer was given, unless a revision has it."


async def parents_start(state: RunState, store: Store, *, mission_changed: bool) -> Start:
    """Return the parent's head, with its unpassed work on the whole change."""
    earlier, conflicts = state.started.parent, state.tasks.get(CONFLICTS)
    if state.repair and state.repair.merged:
        return Start(state.head)
    has_conflicts = state.has_conflicts
    draft = earlier.draft if earlier else None
    if (conflicts and conflicts.merged) or (state.final_gate_passed and not state.repair):
        draft = None
    holder = state.repair or (conflicts if has_conflicts else None)
    if holder:
        draft = await _last_work(holder, store, mission_changed=mission_changed) or draft
    if draft is None:
        return Start(state.head)
    if state.open_revisions and holder is not None and holder is not state.repair:
        draft = attrs.evolve(draft, finished=False)  # Its worker was not given the text to do.
    if draft.onto != state.head:
        draft = await move_work(store, draft, state.head)
    return Start(state.head, draft, has_conflicts)


async def work_of_tasks(state: RunState, store: Store, *, mission_changed: bool) -> dict[str, Work]:
    """Return the last work of each task that did not merge, in this run or one before it."""
    work = dict(state.started.parent.work) if state.started.parent else {}
    for task in state.listed_tasks:
        if task.merged:
            work.pop(task.id, None)
        elif last := await _last_work(task, store, mission_changed=mission_changed):
            work[task.id] = last
    return work


async def _last_work(task: TaskState, store: Store, *, mission_changed: bool) -> Work | None:
    """Half-done work goes to a worker, since weak checks could pass it.

    But one that gave up on a wrong check may have done the task, so a changed mission gates that.
    """
    saved = [each for each in task.rounds if each.commit and not each.withheld]
    if not saved or saved[-1].commit is None:
        return None
    last, commit = saved[-1], saved[-1].commit
    tree = await store.tree_of(commit)
    handed_in = [await store.tree_of(r.commit) for r in saved if r.commit and r.finished]
    gave_up = last.ended is not None and last.ended.code == "worker_gave_up"
    may_be_done = gave_up and mission_changed and tree != await store.tree_of(last.onto)
    return Work(
        onto=last.onto,
        commit=commit,
        finished=(tree in handed_in or may_be_done) and not last.unresolved,
        feedback=_feedback(task, last),
        conflicts=last.unresolved,
    )


def _feedback(task: TaskState, last: Round) -> str:
    """Return why the work was not accepted, and what its worker asked in vain."""
    why = task.feedback or (task.reason if last.ended else _NOT_HANDED_IN)
    unanswered = (each.text for each in task.questions if task.answer_to(each) is None)
    return "\n\n".join([why, *(f"You wrote: {text}\n{_NO_ANSWER}" for text in unanswered)])
