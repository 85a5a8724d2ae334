"""Folds events into a run's state, free of I/O.

Theory of operation
-------------------

The journal is a run's only memory. A live engine folds each event before it writes it, and
`resume` and every report fold the same events again, so all of them agree.

The fold is also the last guard against a false pass. An event that cannot follow those before it
raises IllegalEvent. Every handler below makes its checks first and its changes after, so a refused
event leaves the state as it was.

A task's `phase` says where its work stands:

                 attempt failed
                    +------+
                    v      |      gave up
    (added) ----->  working  ----------------> given_up
                    ^     |
      attempt saved |     | gate passed: only with all the evidence, but for a person's grants
                    |     v
             returned    gated ---asked---> held
                    ^     |  |               | |
                    |     |  +---rejected----|-+----> rejected
          sent back |     | released         |
                    |     v                  |
                    +--- ready <--released---+
                          |
                          v
                        merged

    working    it needs an attempt, or has one open
    returned   the same, but its change must first move to the current head
    given_up   another attempt would not help
    gated      it passed its gate, and needs an approval that nobody was asked for yet
    held       it waits for a person
    rejected   a person said no
    ready      it may merge: it needs no approval or has one, and its evidence `proves` it
    merged     it is in the delivery. Nothing leads out of here

A task that needs no approval, or had its answer early, goes through `gated` within one event.
A task needs an approval if it has `approve`, or waivers that only a person can grant. An approval
that does not name the text of all those waivers is dropped, and the task waits for another.
A worker's question changes no phase: its attempt stays open, and goes on once there is an answer.
`resume --retry-failed` takes a failed task to `returned` from wherever it is.

A task's `status` is a separate thing: what the journal last announced of it, for people to read.
A limit, a signal or a fault of the machine can end a task in any phase. That sets its status and
leaves its work where it stands, which is how a resume knows where to go on.
"""

from typing import Literal

import attrs

from engine.journal import events as e
from engine.journal.findings import with_repros
from engine.journal.grants import grants_for, grants_of_gate, pins_of, waivers_to_approve
from engine.journal.outcome import conclusion, task_is_proven, task_passed_gate
from engine.journal.parent import Parent
from engine.journal.question import Question
from engine.journal.state import (
    NOTHING_CHANGED,
    PLAN,
    Evidence,
    JobState,
    Phase,
    Round,
    RunState,
    SessionState,
    TaskKind,
    TaskState,
)
from workers import Usage

FREE_RETURNS = 3

Move = Literal[
    "attempt_started",
    "attempt_saved",
    "attempt_failed",
    "gave_up",
    "gate_passed",
    "asked",
    "released",
    "rejected",
    "stopped",
    "merged",
    "sent_back",
]

# For each phase, the moves that it allows and where they lead.
TRANSITIONS: dict[Phase, dict[Move, Phase]] = {
    "working": {
        "attempt_started": "working",
        "attempt_saved": "working",
        "attempt_failed": "working",
        "gave_up": "given_up",
        "gate_passed": "gated",
    },
    "returned": {
        "attempt_started": "returned",  # until its files are saved, a crash would undo the move
        "attempt_saved": "working",
        "attempt_failed": "returned",
        "gave_up": "given_up",
        "gate_passed": "gated",  # a retry may find a saved attempt that was never judged
    },
    "given_up": {},
    "gated": {
        "asked": "held",
        "released": "ready",
        "rejected": "rejected",
    },
    "held": {
        "asked": "held",  # each engine asks again
        "released": "ready",
        "rejected": "rejected",
        "stopped": "gated",  # it ended for some other reason than the wait
    },
    "rejected": {
        "asked": "rejected",  # the answer overtook the question
    },
    "ready": {
        "asked": "ready",  # likewise
        "merged": "merged",
        "sent_back": "returned",
    },
    "merged": {},
}


class IllegalEvent(RuntimeError):
    """The event cannot follow those before it. The state is as it was."""


def begin(event: e.RunStarted, at: float) -> RunState:
    """Return the state after a journal's first event."""
    state = RunState(
        event, at, event.repo, event.sandbox, event.limits, head=event.base, seq=1, now=at
    )
    if event.parent:
        state.head, state.grants = event.parent.head, dict(event.parent.grants)
        state.plan_said = list(event.parent.plan_said)
    return state


def fold(state: RunState, event: e.Event, at: float) -> None:
    """Change the state by one event, or raise IllegalEvent."""
    if event.folded:
        _apply(state, event, at)
    tick(state, at, running=not isinstance(event, e.RunResumed | e.Woke))


def tick(state: RunState, at: float, *, running: bool = True) -> None:
    """Count an event, of any type. Time between two engines is not the run's."""
    state.seq += 1
    if running:
        state.elapsed += max(0.0, at - state.now)
    state.now = at


def _apply(state: RunState, event: e.Event, at: float) -> None:
    match event:
        case e.BudgetReserved() | e.BudgetSettled():
            _account(state, event)
        case e.SessionStarted():
            state.sessions[event.session or ""] = SessionState(event, at)
        case e.SessionEnded():
            _end_session(state, event, at)
        case e.JobStarted():
            state.jobs[event.id] = JobState(event)
        case e.JobReported() | e.JobEnded():
            _follow_job(state, event)
        case e.GateEvent():
            _add_evidence(state, event)
        case e.FinalEnded():
            state.final = event
        case e.TasksAdded():
            _add_tasks(state, event)
        case e.MergeEnded():
            _merge(state, event)
        case e.Message():
            _take_message(state, event)
        case e.ApprovalRequested() if state.addressee(event.task) is None:
            pass  # It is the plan's, and `tasks.added` has said that the plan is held.
        case e.Warned():
            state.warnings[event.text] = None
        case e.Halted():
            state.halted = event
        case e.RunEnded():
            _end_run(state, event)
        case e.RunResumed():
            _resume(state, event)
        case e.Woke():
            pass
        case _:
            _apply_to_task(state, _task_named(state, event.task, event), event)


def _apply_to_task(state: RunState, task: TaskState, event: e.Event) -> None:
    match event:
        case e.TaskStarted():
            _require(not task.merged, event)
            task.status = "running"
        case e.AttemptStarted():
            _start_attempt(task, event)
        case e.AttemptSaved():
            _save_attempt(state, task, event)
        case e.AttemptEnded():
            _end_attempt(state, task, event)
        case e.ApprovalRequested():
            _move(task, "asked", event)
        case e.TaskReturned():
            _send_back(task, event)
        case e.TaskEnded():
            _end_task(task, event)
        case _:
            raise _illegal(event)


# Tasks


def _move(task: TaskState, move: Move, event: e.Event) -> None:
    """Take the task to its next phase. This may refuse, so it comes before any other change."""
    _require(_allows(task, move), event)
    task.phase = TRANSITIONS[task.phase][move]


def _allows(task: TaskState, move: Move) -> bool:
    return move in TRANSITIONS[task.phase]


def _add_tasks(state: RunState, event: e.TasksAdded) -> None:
    """List the run's tasks. After those, only a repair can be added."""
    _require(all(outline.id not in state.tasks for outline in event.tasks), event)
    kind: TaskKind
    if state.plan is None:
        kind = "sole" if len(event.tasks) == 1 and _starts_afresh(state) else "plain"
        state.plan = event
    else:
        _require(state.whole_change_task is None, event)
        kind = "repair"
    for outline in event.tasks:
        task = state.tasks[outline.id] = TaskState(outline, kind)
        if state.started.parent:
            _inherit(task, state.started.parent)


def _starts_afresh(state: RunState) -> bool:
    """Return whether the listed tasks will make the whole change."""
    parent = state.started.parent
    if parent is None:
        return True
    return parent.head == state.started.base and not (parent.merged or parent.open_revisions)


def _inherit(task: TaskState, parent: Parent) -> None:
    """A task that an earlier run merged is not redone. It brings no evidence."""
    task.said = list(parent.said.get(task.id, ()))
    task.questions = list(parent.questions.get(task.id, ()))
    if task.kind == "plain" and (merged := parent.merged.get(task.id)):
        task.phase, task.status, task.earlier_merge = "merged", "passed", merged
        task.merge_commit = merged.commit


def _start_attempt(task: TaskState, event: e.AttemptStarted) -> None:
    _require(event.round == len(task.rounds) + 1, event)
    _require(task.open_question is None, event)
    _move(task, "attempt_started", event)
    task.rounds.append(Round(event.round, event.attempt, event.onto, event.start, event.inherited))
    # What is said from now on is no answer to a worker that gave up before.
    task.questions = task.answered_questions


def _save_attempt(state: RunState, task: TaskState, event: e.AttemptSaved) -> None:
    current = _open_round(task, event)
    _require(not current.finished, event)  # The gate may have begun on that commit.
    _move(task, "attempt_saved", event)
    current.commit = event.commit
    current.finished = event.finished
    current.worker = event.worker
    current.withheld = event.withheld
    current.unresolved = event.unresolved
    current.last_message = event.last_message
    if event.question:
        current.question = event.question
        task.questions.append(Question(event.question, current.attempt, len(task.said)))
    if task.kind == "repair" and state.final_gate_passed and event.commit == state.head:
        current.evidence = state.whole.get(state.head, Evidence())  # It is that gate, held.


def _end_attempt(state: RunState, task: TaskState, event: e.AttemptEnded) -> None:
    current = _open_round(task, event)
    if event.status == "passed":
        _require(task_passed_gate(state, task), event)
        _move(task, "gate_passed", event)
        _apply_decision(state, task, event)
    elif event.final:
        _move(task, "gave_up", event)
    else:
        _move(task, "attempt_failed", event)
    if event.code == "worker_gave_up":
        why = current.last_message or event.reason
        task.questions.append(Question(why, current.attempt, len(task.said), gave_up=True))
    current.ended = event
    if current.inherited:  # Fresh limits: it uses no attempt, and no worker is stuck by it.
        task.retried_at = len(task.rounds)
    else:
        task.attempts += 1
    task.conflicts = ()
    _note_reasons(task, event)


def _apply_decision(state: RunState, task: TaskState, event: e.Event) -> None:
    """Release or reject a task that has passed its gate, unless it must wait for an answer."""
    waivers, answer = waivers_to_approve(state, task), task.decision
    if not waivers and not task.outline.approve:
        _release(state, task, event)
    elif answer and _is_rejection(answer):
        _move(task, "rejected", event)
        task.evidence.answer = answer
    elif answer and pins_of(waivers).issubset(answer.pins):
        task.evidence.answer = answer
        _release(state, task, event)
    else:
        task.decision = None  # If there was an approval, it came early or was for other text.


def _release(state: RunState, task: TaskState, event: e.Event) -> None:
    _move(task, "released", event)
    task.grants |= grants_of_gate(state, task)


def _send_back(task: TaskState, event: e.TaskReturned) -> None:
    _move(task, "sent_back", event)
    task.returns += 1
    if task.returns <= FREE_RETURNS and not task.rounds[-1].inherited:
        task.attempts -= 1  # Losing a race to merge is not the worker's fault.
    task.decision = None  # The approval was of the old commit.
    task.conflicts = event.conflicts
    if event.broke:
        task.broke.append(event.broke)
    _note_reasons(task, event)


def _note_reasons(task: TaskState, event: e.AttemptEnded | e.TaskReturned) -> None:
    task.code = event.code
    task.attempt_code = event.code or "attempt_failed"
    task.reason = event.reason
    task.feedback = event.feedback


def _merge(state: RunState, event: e.MergeEnded) -> None:
    tasks = [_task_named(state, name, event) for name in event.commits]
    _require(all(_allows(task, "merged") and task_is_proven(state, task) for task in tasks), event)
    state.head = event.head
    state.merges.append(event)
    state.merge_numbers[event.head] = len(state.merges)
    for task in tasks:
        _move(task, "merged", event)
        task.merge_commit = event.commits[task.id]
        task.merge_number = len(state.merges)
        state.grants |= grants_of_gate(state, task)
        # A crash may come before its `task.ended`, and it has passed all the same.
        task.status, task.code, task.reason = "passed", None, ""


def _end_task(task: TaskState, event: e.TaskEnded) -> None:
    says_passed = event.status == "passed"
    _require(says_passed == task.merged, event)
    if task.held and event.status != "paused":
        _move(task, "stopped", event)
    task.status = event.status
    task.code = event.code
    task.reason = event.reason
    task.because = event.because


# The gate


def _add_evidence(state: RunState, event: e.GateEvent) -> None:
    match event:
        case e.CheckEnded(stage="base"):
            state.baseline[event.name] = event
        case e.CheckEnded(stage="merge"):
            pass  # It decides whether a batch merges, and is no part of any gate.
        case e.CheckEnded():
            _evidence_for(state, event).checks[event.owner, event.name] = event
        case e.RulesEnded():
            _evidence_for(state, event).rules = event
        case e.WaiversFound():
            _add_waivers(state, event)
        case e.EvidenceFound():
            _note_found(_evidence_for(state, event), event)
        case e.ReprosEnded():
            _note_repros(_evidence_for(state, event), event)
        case e.StepEnded():
            _evidence_for(state, event).steps[event.step] = event
        case e.Verdict():
            verdicts = _evidence_for(state, event).verdicts
            _require(event.judge not in verdicts, event)  # No judge is asked until it agrees.
            verdicts[event.judge] = event


def _add_waivers(state: RunState, event: e.WaiversFound) -> None:
    evidence = _evidence_for(state, event)
    grants = grants_for(state, state.tasks.get(event.task or ""))
    evidence.waivers = event
    evidence.earlier_grants = {pin: grants[pin] for pin in pins_of(event.waivers) if pin in grants}


def _note_found(evidence: Evidence, event: e.EvidenceFound) -> None:
    evidence.found = event
    for key, check in evidence.checks.items():
        if check.name in event.flaky:
            evidence.checks[key] = attrs.evolve(check, flaky=True)


def _note_repros(evidence: Evidence, event: e.ReprosEnded) -> None:
    evidence.repros.update((result.repro, result.reproduced) for result in event.results)
    for judge, verdict in evidence.verdicts.items():
        evidence.verdicts[judge] = with_repros(verdict, evidence.repros)


def _evidence_for(state: RunState, event: e.GateEvent) -> Evidence:
    """Return the evidence that the event adds to: its task's open round's, or the final gate's."""
    if event.task is None:
        return state.whole.setdefault(event.commit, Evidence())
    current = _open_round(_task_named(state, event.task, event), event)
    _require(current.commit == event.commit, event)
    return current.evidence


# People


def _take_message(state: RunState, message: e.Message) -> None:
    state.messages.add(message.id)
    task = state.addressee(message.task)
    if task is not None:
        _tell_task(state, task, message)
    elif message.task == PLAN:
        _tell_planner(state, message)


def _tell_task(state: RunState, task: TaskState, message: e.Message) -> None:
    if message.kind == "say":
        task.said.append(message.text)
    elif task.decision is None:  # The first answer counts.
        task.decision = message
        if _allows(task, "released"):
            _apply_decision(state, task, message)


def _tell_planner(state: RunState, message: e.Message) -> None:
    if message.kind == "say":
        state.plan_said.append(message.text)
    elif state.plan_decision is None:
        state.plan_decision = message


# Ending and resuming


def _end_run(state: RunState, event: e.RunEnded) -> None:
    if event.status == "passed":
        _require(conclusion(state).status == "passed", event)
    state.ended = event
    state.branch = event.branch or state.branch


def _resume(state: RunState, event: e.RunResumed) -> None:
    """Reopen whatever was left unfinished, and with `retry_failed` what failed too."""
    state.repo = event.repo
    state.sandbox = event.sandbox
    state.limits = event.limits
    state.resumed = True
    state.ended = None
    state.halted = None
    state.warnings.pop(NOTHING_CHANGED, None)  # A retried task may yet change something.

    # A request that was never settled may have been sent, so its worst case counts as spent.
    for session, model, usage in state.reserved.values():
        _charge(state, session, model, usage)
    state.reserved.clear()

    if state.final and state.final.status != "failed" and not state.has_repair:
        state.final = None
    if event.retry_failed and _is_rejection(state.plan_decision):
        state.plan_decision = None
    # A repair's gate is the final one, so no other task may merge after it was added.
    for task in [state.repair] if state.repair else state.tasks.values():
        if task.status == "failed" and event.retry_failed:
            _retry(task)
        elif task.status not in ("passed", "failed"):
            task.status, task.because = "pending", None


def _retry(task: TaskState) -> None:
    """Give a failed task all its attempts again, from its last files."""
    if task.decision and _is_rejection(task.decision):
        task.feedback = f"A person rejected the change. {task.decision.text}"
        task.attempt_code = "rejected"
        task.grants = {}  # They may be what the person objects to.
    task.phase = "returned"
    task.status = "pending"
    task.decision = None
    task.forgiven = task.attempts
    task.retried_at = len(task.rounds)
    task.returns = 0


def _is_rejection(decision: e.Message | None) -> bool:
    return decision is not None and decision.kind == "reject"


# Sessions, jobs and money


def _end_session(state: RunState, event: e.SessionEnded, at: float) -> None:
    session = state.sessions[event.session or ""]
    session.ended = event
    session.until = at


def _follow_job(state: RunState, event: e.JobReported | e.JobEnded) -> None:
    job = state.jobs[event.id]
    if isinstance(event, e.JobReported):
        job.reports.add(event.report)
        job.spent += event.spent
        return
    del state.jobs[event.id]
    if event.forfeit:
        _charge(state, event.id, "(lost leases)", event.forfeit)


def _account(state: RunState, event: e.BudgetReserved | e.BudgetSettled) -> None:
    session = event.session or ""
    if isinstance(event, e.BudgetReserved):
        state.reserved[event.id] = (session, event.model, event.usage)
        return
    state.reserved.pop(event.id, None)
    _charge(state, session, event.model, event.usage)


def _charge(state: RunState, session: str, model: str, usage: Usage) -> None:
    state.usage += usage
    state.spend[session, model] = state.spend.get((session, model), Usage()) + usage


# Refusing


def _task_named(state: RunState, name: str | None, event: e.Event) -> TaskState:
    if name is None or name not in state.tasks:
        raise _illegal(event)
    return state.tasks[name]


def _open_round(task: TaskState, event: e.Event) -> Round:
    if task.last is None or task.last.ended:
        raise _illegal(event)
    return task.last


def _require(holds: bool, event: e.Event) -> None:
    if not holds:
        raise _illegal(event)


def _illegal(event: e.Event) -> IllegalEvent:
    # Without the event's text, which is not masked yet.
    return IllegalEvent(f"{event.type} cannot happen to {event.task or 'the run'} now")
