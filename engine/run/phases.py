"""The course of a run: the base, the plan, the tasks, the final gate and the repair."""

from collections.abc import Sequence

import attrs
import trio

from engine.gate.gate import run_gate
from engine.jobs.attempt import withhold_if_secret
from engine.journal import events as e
from engine.journal.failures import Failure
from engine.journal.inbox import waiting_messages
from engine.journal.outcome import head_is_proven, is_done, obstacles
from engine.journal.state import MAIN, PLAN, REPAIR, Evidence
from engine.preflight.baseline import try_the_base
from engine.preflight.lookup import look_up_models, roles_with_work
from engine.run.active_run import ActiveRun
from engine.run.planning import outline, repair_task, settle_tasks
from engine.run.scheduler import Scheduler
from engine.run.stop import Stop
from engine.run.task import end_attempt
from engine.text import listing
from sandbox import open_nursery

_INBOX_EVERY = 0.2


class Phases:
    def __init__(self, run: ActiveRun, stop: Stop, ignored: Sequence[str]) -> None:
        self._run, self._stop, self._ignored = run, stop, ignored
        self._scheduler: Scheduler | None = None

    async def follow(self) -> None:
        await self._read_inbox()
        async with open_nursery() as nursery:
            nursery.start_soon(self._keep_reading_inbox)
            if halt := await self._follow():
                await self._run.journal.record(
                    e.Halted(status=halt.status, reason=halt.reason, code=halt.code)
                )
            nursery.cancel_scope.cancel()

    async def _follow(self) -> Failure | None:
        run, state = self._run, self._run.state
        if is_done(state):
            return None
        run.update_ledger()
        await look_up_models(run.context, roles_with_work(run.context.roles, state))
        await try_the_base(run.context, self._ignored)
        if halt := await settle_tasks(run) or await self._await_plan_approval():
            return halt
        if reviewed := state.started.launch.reviewed:
            await self._review(reviewed)
            return None
        for task in run.tasks.values():
            run.context.roles.worker_for(
                task
            )  # an item's own role is prepared now, not hours later
        await self._schedule()
        if len(state.tasks) == 1 or state.has_repair or not state.delivered:
            return None
        if blocking := obstacles(state):
            if all(status == "failed" for status, _ in blocking):
                await self._check_partial_delivery()
            return None
        await self._judge_the_whole()
        all_passed = all(task.merged for task in state.tasks.values())
        if state.final and state.final.status == "failed" and all_passed:
            run.tasks[REPAIR] = repair_task(run)
            await run.journal.record(e.TasksAdded(tasks=(outline(run.tasks[REPAIR]),)))
            await self._schedule()
        return None

    async def _schedule(self) -> None:
        self._scheduler = Scheduler(self._run)
        await self._scheduler.run()
        self._run.update_ledger()

    async def _await_plan_approval(self) -> Failure | None:
        state = self._run.state
        if not state.plan_held:
            return None
        if decision := state.plan_decision:
            return Failure(
                "rejected", f"the plan was rejected: {decision.text or 'no reason given'}"
            )
        await self._run.journal.record(e.ApprovalRequested(task=PLAN))
        return Failure("awaiting_approval", f"the plan waits for approval: {self._run.folder.plan}")

    async def _judge_the_whole(self) -> None:
        run, state = self._run, self._run.state
        if head_is_proven(state) or (state.final and state.final.commit == state.head):
            return
        gate = run.final_gate_input(state.head)
        if left_out := [task.id for task in state.tasks.values() if not task.merged]:
            prompt = f"{gate.prompt}\n\nThese optional tasks are left out: {listing(left_out, 50)}"
            gate = attrs.evolve(gate, prompt=prompt)
        known = dict(state.whole.get(state.head, Evidence()).verdicts)
        failure = await run_gate(run.context, attrs.evolve(gate, verdicts=known))
        ended = e.FinalEnded(commit=state.head, status="passed")
        if failure:
            ended = attrs.evolve(
                ended,
                status=failure.status,
                code=failure.code,
                reason=failure.reason,
                feedback=failure.feedback,
            )
        await run.journal.record(ended)

    async def _check_partial_delivery(self) -> None:
        """The run cannot pass, so no judge is paid. What it does deliver should still hold."""
        run, head = self._run, self._run.state.head
        for bound in run.own_checks(task.id for task in run.merged_tasks()):
            result = await run.context.checker.run(bound, head)
            await run.journal.record(result.event(bound, None, "final", head))
            if result.failure:
                run.journal.warn(
                    f"On the delivered commit, check `{bound.label}`: {result.failure.reason}"
                )

    async def _review(self, commit: str) -> None:
        """The gate alone, on a commit that no worker of ours made."""
        run, base = self._run, self._run.context.base
        record, task = run.journal.record, run.state.tasks[MAIN]
        if task.status == "failed":
            return
        await record(e.TaskStarted(task=MAIN))
        if task.last is None:
            await record(e.AttemptStarted(task=MAIN, attempt=1, round=1, onto=base, start=commit))
        assert task.last is not None
        if not task.last.finished:
            withheld = await withhold_if_secret(run.context, commit, base)
            await record(e.AttemptSaved(task=MAIN, commit=commit, finished=True, withheld=withheld))
        if not task.last.ended:
            gate = run.gate_input(run.tasks[MAIN], base, commit)
            known = dict(task.last.evidence.verdicts)
            failure = await run_gate(run.context, attrs.evolve(gate, verdicts=known))
            if failure and failure.status != "failed":
                await record(
                    e.TaskEnded(
                        task=MAIN, status=failure.status, reason=failure.reason, code=failure.code
                    )
                )
                return
            await end_attempt(run, task, failure)
        if task.gate_passed:
            await record(e.MergeEnded(head=commit, commits={MAIN: commit}))
        await record(
            e.TaskEnded(
                task=MAIN,
                status="passed" if task.merged else "failed",
                reason=task.reason,
                code=task.code,
            )
        )

    async def _keep_reading_inbox(self) -> None:
        while True:
            await trio.sleep(_INBOX_EVERY)
            await self._read_inbox()

    async def _read_inbox(self) -> None:
        run = self._run
        for waiting in waiting_messages(run.folder):
            message = waiting.message
            if message and message.task not in (None, PLAN) and run.state.plan is None:
                continue  # its task is not listed yet
            if message is None:
                run.journal.warn(f"The inbox held a file that is no message: {waiting.path.name}")
            elif message.id not in run.state.messages:
                await self._take_in(message, waiting.text())
            waiting.remove()

    async def _take_in(self, message: e.Message, text: str | None) -> None:
        name, journal = message.task or "", self._run.journal
        if text is None:
            journal.warn(
                f"The text of a `{message.kind}` for {name} is not on this machine, so it is left "
                "out. Send it again with `engine say`."
            )
            if message.kind == "say":
                return
        await journal.record(message := attrs.evolve(message, text=text or ""))
        if message.kind == "cancel":
            self._stop.request("interrupted", "the run was cancelled")
        elif message.kind != "say":
            if self._scheduler:
                self._scheduler.reconsider(name)
        else:
            await self._run.context.sessions.say(name, message.text)
