"""Events into state, free of I/O. Running, resuming and reporting all replay this."""

from engine.journal import events as e
from engine.journal.outcome import conclude, task_is_proven
from engine.journal.state import PLAN, Evidence, JobState, Round, RunState, SessionState, TaskState
from workers import Usage

FREE_RETURNS = 3


class IllegalEvent(RuntimeError):
    """The event cannot follow those before it. The state is as it was."""


def begin(event: e.RunStarted, at: float) -> RunState:
    return RunState(
        event, at, event.repo, event.sandbox, event.limits, head=event.base, seq=1, now=at
    )


def tick(state: RunState, at: float, *, running: bool = True) -> None:
    """Count an event, of any type. Time between two engines is not the run's."""
    state.seq += 1
    if running:
        state.elapsed += max(0.0, at - state.now)
    state.now = at


def fold(state: RunState, event: e.Event, at: float) -> None:
    _apply(state, event, at)
    tick(state, at, running=not isinstance(event, e.RunResumed))


def _apply(state: RunState, event: e.Event, at: float) -> None:
    match event:
        case e.BudgetReserved():
            state.reserved[event.id] = (event.session or "", event.model, event.usage)
        case e.BudgetSettled():
            state.reserved.pop(event.id, None)
            _charge(state, event.session or "", event.model, event.usage)
        case e.SessionStarted():
            state.sessions[event.session or ""] = SessionState(event, at)
        case e.SessionEnded():
            session = state.sessions[event.session or ""]
            session.ended, session.until = event, at
        case e.JobStarted():
            state.jobs[event.id] = JobState(event)
        case e.JobReported():
            state.jobs[event.id].reports.add(event.report)
            state.jobs[event.id].spent += event.spent
        case e.JobEnded():
            del state.jobs[event.id]
            if event.forfeit:
                _charge(state, event.id, "(lost leases)", event.forfeit)
        case e.RunResumed():
            _resume(state, event)
        case e.Warned():
            state.warnings[event.text] = None
        case e.Halted():
            state.halted = event
        case e.RunEnded():
            _require(event.status != "passed" or conclude(state)[0] == "passed", event)
            state.ended, state.branch = event, event.branch or state.branch
        case e.TasksAdded():
            _require(not any(outline.id in state.tasks for outline in event.tasks), event)
            state.plan = state.plan or event
            state.tasks |= {outline.id: TaskState(outline) for outline in event.tasks}
        case e.CheckEnded(stage="base"):
            state.baseline[event.name] = event
        case e.CheckEnded(stage="merge"):
            pass
        case e.GateEvent() if event.folded:
            _weigh(state, event)
        case e.FinalEnded():
            state.final = event
        case e.MergeEnded():
            _merge(state, event)
        case e.Message():
            _hear(state, event)
        case e.ApprovalRequested() if state.addressee(event.task) is None:
            pass  # the plan's
        case _ if event.folded:
            _require(event.task in state.tasks, event)
            _advance(state, state.tasks[event.task or ""], event)


def _advance(state: RunState, task: TaskState, event: e.Event) -> None:
    last = task.last
    if isinstance(event, e.TaskEnded):
        _require((event.status == "passed") == bool(task.merged), event)
        task.status, task.reason, task.because = event.status, event.reason, event.because
        task.code = event.code
        task.held = task.held and event.status == "paused"
        return
    _require(not task.merged, event)
    match event:
        case e.TaskStarted():
            task.status = "running"
        case e.AttemptStarted():
            _require(not task.gate_passed and event.round == len(task.rounds) + 1, event)
            task.rounds.append(Round(event.round, event.attempt, event.onto, event.start))
        case e.AttemptSaved() if last and not last.ended and not last.finished:
            last.commit, last.finished, last.worker = event.commit, event.finished, event.worker
            last.unresolved = event.unresolved
            last.withheld, task.needs_rebase = event.withheld, False
            last.last_message = event.last_message
        case e.AttemptEnded() if last and not last.ended:
            _require(event.status != "passed" or task_is_proven(state, task), event)
            last.ended = event
            task.attempts += 1
            task.gate_passed = event.status == "passed"
            task.final = event.final
            task.code = event.code
            task.attempt_code = event.code or "attempt_failed"
            task.reason, task.feedback, task.conflicts = event.reason, event.feedback, ()
        case e.TaskReturned() if task.gate_passed:
            task.returns += 1
            task.attempts -= task.returns <= FREE_RETURNS
            task.gate_passed, task.needs_rebase, task.decision = False, True, None
            task.reason, task.feedback = event.reason, event.feedback
            task.code = event.code
            task.attempt_code = event.code or "attempt_failed"
            task.conflicts = event.conflicts
            task.broke += filter(None, [event.broke])
        case e.ApprovalRequested() if task.gate_passed:
            task.held = task.decision is None
        case _:
            _require(False, event)


def _weigh(state: RunState, event: e.GateEvent) -> None:
    if event.task is None:
        evidence = state.whole.setdefault(event.commit, Evidence())
    else:
        last = state.tasks[event.task].last
        if last is None or last.ended or last.commit != event.commit:
            raise IllegalEvent(f"{event.type} is not about the open attempt of {event.task}")
        evidence = last.evidence
    match event:
        case e.StepEnded():
            evidence.steps[event.step] = event
        case e.RulesEnded():
            evidence.rules = event
        case e.CheckEnded():
            evidence.checks[event.owner, event.name] = event
        case e.Verdict():
            _require(event.judge not in evidence.verdicts, event)  # a fail is never rolled again
            evidence.verdicts[event.judge] = event


def _merge(state: RunState, event: e.MergeEnded) -> None:
    tasks = [state.tasks[name] for name in event.commits]
    _require(
        all(task.gate_passed and not task.merged and is_released(task) for task in tasks), event
    )
    number = len(state.merges) + 1
    for task in tasks:
        task.merged, task.status, task.reason = event.commits[task.id], "passed", ""
        task.merge_number, task.code = number, None
    state.merge_numbers[event.head] = number
    state.head = event.head
    state.merges.append(event)


def is_released(task: TaskState) -> bool:
    """Whether it needs no approval, or has one."""
    return not task.outline.approve or bool(task.decision and task.decision.kind == "approve")


def _hear(state: RunState, message: e.Message) -> None:
    state.messages.add(message.id)
    if task := state.addressee(message.task):
        if message.kind == "say":
            task.said.append(message.text)
        elif task.decision is None:
            task.decision, task.held = message, False
    elif message.task == PLAN:
        if message.kind == "say":
            state.plan_said.append(message.text)
        elif state.plan_decision is None:
            state.plan_decision = message


def _resume(state: RunState, event: e.RunResumed) -> None:
    state.repo, state.sandbox, state.limits = event.repo, event.sandbox, event.limits
    state.ended = state.halted = None
    state.resumed = True
    for session, model, usage in state.reserved.values():
        _charge(state, session, model, usage)
    state.reserved.clear()
    if state.final and state.final.status != "failed":
        state.final = None
    if event.retry_failed and state.plan_decision and state.plan_decision.kind == "reject":
        state.plan_decision = None
    for task in state.tasks.values():
        if task.status == "failed" and event.retry_failed:
            if task.decision and task.decision.kind == "reject":
                task.feedback = f"A person rejected the change. {task.decision.text}"
            task.forgiven, task.retried_at, task.returns = task.attempts, len(task.rounds), 0
            task.gate_passed = task.final = False
            task.needs_rebase, task.decision = True, None
        elif task.status in ("passed", "failed"):
            continue
        task.status, task.because = "pending", None


def _charge(state: RunState, session: str, model: str, usage: Usage) -> None:
    state.usage += usage
    state.spend[session, model] = state.spend.get((session, model), Usage()) + usage


def _require(holds: bool, event: e.Event) -> None:
    if not holds:
        # Without the event's text, which is not masked yet.
        raise IllegalEvent(f"{event.type} cannot happen to {event.task or 'the run'} now")
