"""What the terminal and the page say of a person's messages."""

from engine.journal.events import Message, MessageKind
from engine.journal.state import RunState, TaskState
from engine.reports.next_commands import Situation, resume_command
from engine.text import one_line

_SENT = "Sent."


def acknowledgement(now: Situation, kind: MessageKind, name: str | None) -> str:
    """Say when the message takes effect. Only one that does so at once is called sent."""
    if now.live:
        task = now.state.addressee(name)
        if kind == "say" and task and _is_an_answer(now, task):
            return "Sent. The worker goes on with your answer."
        return _to_a_live_task(now.state, task) if kind == "say" and task else _SENT
    status, _ = now.state.standing(live=False)
    if kind == "say" and status == "passed":  # to an optional task that was left out
        return f"Saved. It takes effect with: engine revise {now.run}"
    resume = resume_command(now)
    if resume is None:
        return f"Saved, but a resume cannot pass. For what will help: engine status {now.run}"
    if kind == "reject" and "--retry-failed" not in resume.command:
        return f"Saved. The run then fails, once it is resumed: {resume.command}"
    return f"Saved. It takes effect with: {resume.command}"


def _is_an_answer(now: Situation, task: TaskState) -> bool:
    if now.has_unread_say(task.id):
        return task.open_question is not None
    latest = len(task.said) - 1  # The engine has taken the message in already.
    return any(each.position == latest and not each.gave_up for each in task.questions)


def describe_answer(answer: Message) -> str:
    """Say who approved or rejected a task or a plan, and why."""
    verb = "Approved" if answer.kind == "approve" else "Rejected"
    who = one_line(answer.by, 60) or "a person"
    return f"{verb} by {who}: {answer.text}" if answer.text else f"{verb} by {who}."


def _to_a_live_task(state: RunState, task: TaskState) -> str:
    if _worker_listens(state, task):
        return _SENT
    if task.status == "pending":
        return "Saved. The worker gets it when the task starts."
    if task.status != "running":
        return "Saved. The task has stopped, so its worker gets it only if the task is tried again."
    return (
        "Saved. No worker of this task can take a message now. "
        "The next attempt gets it, if there is one."
    )


def _worker_listens(state: RunState, task: TaskState) -> bool:
    sessions = (each.started for each in state.sessions.values() if each.ended is None)
    is_on_this_machine = not state.jobs
    return is_on_this_machine and any(s.task == task.id and s.steerable for s in sessions)
