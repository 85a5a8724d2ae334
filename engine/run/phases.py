"""The phases of a run: the base, the plan, the tasks, the final gate and the repair.

Each phase reads from the state what is left of it, so a resume is this same path again.
"""

from collections.abc import Sequence

import attrs

from engine.gate.gate import run_gate
from engine.journal import events as e
from engine.journal.grants import waivers_of_change
from engine.journal.outcome import head_is_proven, is_done, obstacles
from engine.journal.state import Evidence, RunState
from engine.preflight.baseline import try_the_base
from engine.preflight.lookup import look_up_models, roles_with_work
from engine.run.active_run import ActiveRun
from engine.run.inherited import run_task_from_earlier_work
from engine.run.merge_queue import merge_batch
from engine.run.planning import add_last_task, ask_for_plan_approval, hold_whole_change, list_tasks
from engine.run.review import checking_ahead, run_review
from engine.run.scheduler import Scheduler


async def run_phases(run: ActiveRun, ignored: Sequence[str]) -> None:
    """Take the run as far as it can go. The state then says how it stands."""
    state = run.state
    if is_done(state):
        return
    run.update_ledger()
    context = run.context
    roles = roles_with_work(context.roles, state)
    await look_up_models(roles, context.mission, context.gateway, run.recorder.warn)
    reviewed = state.started.launch.reviewed
    async with checking_ahead(run, reviewed):
        await try_the_base(context, ignored, state.baseline)
        halt = await list_tasks(run) or await ask_for_plan_approval(run)
        if halt:
            await run.recorder.record(
                e.Halted(status=halt.status, code=halt.code, reason=halt.reason)
            )
        elif reviewed:
            await run_review(run, reviewed)
        else:
            await _work(run)


async def _work(run: ActiveRun) -> None:
    """Run the tasks, and then judge and repair the whole change."""
    state = run.state
    _prepare_workers(run)
    await _run_tasks(run)
    if state.whole_change_task or not state.merged_tasks:
        return  # That task's own gate is the final one, or there is nothing to judge.

    obstacle_statuses = {status for status, _ in obstacles(state)}
    if obstacle_statuses == {"failed"} and state.delivered:
        await _check_partial_delivery(run)
    if obstacle_statuses:
        return

    if state.open_revisions or state.has_conflicts:
        await add_last_task(run)  # Its gate is the final one.
        await _run_tasks(run)
        return

    await _run_final_gate(run)
    if _needs_repair(state):
        await add_last_task(run)
        await _run_tasks(run)
    elif _needs_a_person(state):
        await hold_whole_change(run)
        await _run_tasks(run)


def _prepare_workers(run: ActiveRun) -> None:
    """Resolve each task's own role, so that a fault in one shows now and not hours later."""
    for task in run.tasks.values():
        run.context.roles.ladder_for(task)


async def _run_tasks(run: ActiveRun) -> None:
    await Scheduler(run, run_task_from_earlier_work, merge_batch).run()
    run.update_ledger()


async def _run_final_gate(run: ActiveRun) -> None:
    """Judge the whole change against the goal, unless this head has been judged."""
    state, head = run.state, run.state.head
    was_judged = state.final is not None and state.final.commit == head
    if was_judged or head_is_proven(state):
        return

    gate = run.final_gate_input(head)
    gate = attrs.evolve(gate, verdicts=dict(state.whole.get(head, Evidence()).verdicts))
    failure = await run_gate(run.context, gate)
    if failure is None:
        await run.recorder.record(e.FinalEnded(commit=head, status="passed"))
        return
    await run.recorder.record(
        e.FinalEnded(
            commit=head,
            status=failure.status,
            code=failure.code,
            reason=failure.reason,
            feedback=failure.feedback,
        )
    )


def _needs_repair(state: RunState) -> bool:
    """Return whether every task passed, and the whole change failed all the same."""
    whole_failed = state.final is not None and state.final.status == "failed"
    return whole_failed and all(task.merged for task in state.tasks.values())


def _needs_a_person(state: RunState) -> bool:
    """Return whether the final gate passed, and left waivers that have no grant."""
    return state.final_gate_passed and not all(each.granted for each in waivers_of_change(state))


async def _check_partial_delivery(run: ActiveRun) -> None:
    """Run the merged tasks' checks on the head, and warn of each that fails.

    The run cannot pass, so no judge is paid. What it does deliver should still hold.
    """
    head = run.state.head
    for bound in run.own_checks(task.id for task in run.merged_tasks()):
        result = await run.context.checker.run(bound, head)
        await run.recorder.record(result.event(bound, None, "final", head))
        if result.failure:
            run.recorder.warn(
                f"On the delivered commit, check `{bound.label}`: {result.failure.reason}"
            )
