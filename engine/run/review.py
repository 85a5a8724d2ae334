"""A review: the gate alone, on a commit that no worker of ours made.

It is recorded as one attempt of a sole task, so that the same evidence decides and the same
reports show it. A resume goes on from whichever event came last.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import attrs

from engine.checks.ahead import build_before_running_ahead, running_ahead
from engine.checks.bound import bind_checks
from engine.gate.gate import run_gate
from engine.gate.rules import path_failures
from engine.jobs.attempt import withhold_if_secret
from engine.journal import events as e
from engine.journal.failures import Failure
from engine.journal.state import MAIN, Round, TaskState
from engine.run.active_run import ActiveRun
from engine.run.approval import ask_for_approval, awaiting_approval, rejection_of
from engine.run.task import end_attempt
from engine.workspace.attributes import converted_anew


@asynccontextmanager
async def checking_ahead(run: ActiveRun, reviewed: str | None) -> AsyncIterator[None]:
    """Check the commit under review while the block checks the base."""
    context = run.context
    checks = bind_checks(context.mission, []) if reviewed and not run.state.tasks else ()
    if reviewed and checks:
        # `protect` may be what keeps a change from running its own code in `setup`.
        changes = await run.store.changes(context.base, reviewed)
        converted = await converted_anew(run.store, context.base, reviewed, changes)
        checks = () if path_failures(changes, converted, context.protected, ()) else checks
    await build_before_running_ahead(context.checker.runner, checks)
    async with running_ahead(context.checker.runner, checks, reviewed or context.base):
        yield


async def run_review(run: ActiveRun, commit: str) -> None:
    task = run.state.tasks[MAIN]
    if task.status == "failed":
        return
    await run.recorder.record(e.TaskStarted(task=MAIN))
    failure = await _judge(run, task, commit) or await _ask_person(run, task)
    if failure:
        await run.recorder.record(
            e.TaskEnded(task=MAIN, status=failure.status, code=failure.code, reason=failure.reason)
        )
        return
    await run.recorder.record(e.MergeEnded(head=commit, commits={MAIN: commit}))
    await run.recorder.record(e.TaskEnded(task=MAIN, status="passed"))


async def _judge(run: ActiveRun, task: TaskState, commit: str) -> Failure | None:
    """Return why the commit does not pass. The gate runs unless it has decided already."""
    attempt = await _record_as_attempt(run, task, commit)
    if attempt.ended is None:
        gate = run.gate_input(run.tasks[MAIN], attempt.onto, commit)
        gate = attrs.evolve(gate, verdicts=dict(attempt.evidence.verdicts))
        failure = await run_gate(run.context, gate)
        if failure and failure.status != "failed":
            return failure  # It could not be judged, so the attempt stays open.
        await end_attempt(run, task, failure)
    return None if task.gate_passed else Failure(task.attempt_code, task.reason)


async def _ask_person(run: ActiveRun, task: TaskState) -> Failure | None:
    """Return why a commit that passed the gate is not released, if it has waivers to approve."""
    await ask_for_approval(run.recorder, task)
    if task.phase == "ready":
        return None
    return rejection_of(task) if task.phase == "rejected" else awaiting_approval(run.state, task)


async def _record_as_attempt(run: ActiveRun, task: TaskState, commit: str) -> Round:
    base = run.context.base
    if not task.rounds:
        await run.recorder.record(
            e.AttemptStarted(task=MAIN, attempt=1, round=1, onto=base, start=commit)
        )
    attempt = task.rounds[-1]
    if not attempt.finished:
        withheld = await withhold_if_secret(run.context, commit, base)
        await run.recorder.record(
            e.AttemptSaved(task=MAIN, commit=commit, finished=True, withheld=withheld)
        )
    return attempt
