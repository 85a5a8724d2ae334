"""Steering: messages that people leave in the run's folder, and the engine takes in."""

import json
import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from engine.errors import Refusal
from engine.files import write_whole
from engine.run.codec import plain, replay, to_event
from engine.run.events import Message
from engine.run.folder import RunFolder
from engine.run.state import PLAN, RunState
from engine.text import listing

Kind = Literal["say", "approve", "reject", "cancel"]


def leave_message(folder: RunFolder, kind: Kind, task: str | None = None, text: str = "") -> bool:
    """Returns whether an engine is there to read it now. If not, the next one will."""
    live = folder.is_live()
    if kind == "cancel" and not live:
        raise Refusal(f"No engine is running {folder.path}, so there is nothing to cancel.")
    if task is not None:
        state = replay(folder.events)
        task = PLAN if task == "planner" and task not in state.tasks else task
        _ensure_addressee(state, kind, task)
        for_the_plan = kind == "approve" and task not in state.tasks
        if for_the_plan and state.plan and folder.plan_digest() not in (None, state.plan.digest):
            raise Refusal(
                "plan.yaml was edited, and an approval is of the plan as the planner wrote it. "
                f"To run yours: engine run {folder.plan}"
            )
    name = f"{time.time_ns()}-{secrets.token_hex(4)}"
    message = Message(id=name, kind=kind, task=task, text=text)
    folder.inbox.mkdir(exist_ok=True)
    write_whole(folder.inbox / f"{name}.json", json.dumps(plain(message)).encode())
    return live


def _ensure_addressee(state: RunState, kind: Kind, name: str) -> None:
    task = state.tasks.get(name)
    if task is None:
        if name == PLAN and (state.plan is None or state.plan_held):
            return
        if state.plan is None and kind == "say":
            return  # the tasks are not listed yet
        names = [PLAN] * state.plan_held + list(state.tasks)
        raise Refusal(f"The run has no task '{name}'. It has: {listing(names)}")
    if task.merged:
        raise Refusal(f"The task {name} has passed and is merged, so it takes no more messages.")
    if kind != "say" and not task.outline.approve:
        raise Refusal(f"The task {name} does not wait for approval: it has no `approve: true`.")
    if kind != "say" and task.decision:
        raise Refusal(f"The task {name} has had its answer already: {task.decision.kind}.")


def waiting_messages(folder: RunFolder) -> Iterator[tuple[Path, Message | None]]:
    """Each file, oldest first, with its message. None stands for one that cannot be read."""
    for path in sorted(folder.inbox.glob("[!.]*.json")):
        try:
            message = to_event({**json.loads(path.read_bytes()), "type": Message.type})
        except Exception:  # whatever is wrong with a stray file, the run goes on
            message = None
        yield path, message if isinstance(message, Message) else None


def drop_cancels(folder: RunFolder) -> None:
    """Those that wait when an engine takes the folder were meant for an earlier one."""
    for path, message in waiting_messages(folder):
        if message and message.kind == "cancel":
            path.unlink()
