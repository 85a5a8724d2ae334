"""Steering: messages that people leave in the run's folder, and the engine takes in.

Only the engine knows every secret, so a message's text waits for it outside that folder.
"""

import getpass
import json
import secrets
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import attrs

from engine.errors import Refusal
from engine.files import write_whole
from engine.journal.codec import replay, to_event
from engine.journal.events import Message, MessageKind, Waiver
from engine.journal.folder import RunFolder, cache_folder
from engine.journal.grants import pins_of, waivers_to_approve
from engine.journal.state import PLAN, RunState
from engine.text import listing


@attrs.frozen
class Waiting:
    """A file of the inbox."""

    path: Path
    message: Message | None = None  # None if it is no message
    cache: Path | None = None  # that of the sender, if the text is there

    def text(self) -> str | None:
        """Return the message's text, or None if it stayed behind on another machine."""
        if self.cache is None:
            return self.message.text if self.message else ""
        with suppress(OSError, ValueError):
            return str(json.loads(_text_file(self.cache, self.path.stem).read_bytes()))
        return None

    def remove(self) -> None:
        self.path.unlink()
        if self.cache:
            with suppress(OSError, ValueError):
                _text_file(self.cache, self.path.stem).unlink()


@attrs.frozen
class Posted:
    live: bool  # an engine is there to read it now
    granted: Sequence[Waiver]


def leave_message(
    folder: RunFolder, kind: MessageKind, task: str | None = None, text: str = ""
) -> bool:
    """Put a message in the inbox, and return whether an engine is there to read it now."""
    return post_message(folder, kind, task, text).live


def post_message(folder: RunFolder, kind: MessageKind, task: str | None, text: str) -> Posted:
    """Put a message in the inbox. An approval names the text of the waivers that wait now."""
    live = folder.is_live()
    granted: list[Waiver] = []
    if kind == "cancel" and not live:
        raise Refusal(f"No engine is running {folder.path}, so there is nothing to cancel.")
    if task is not None:
        state = replay(folder.events)
        task = PLAN if task == "planner" and task not in state.tasks else task
        _ensure_addressee(state, kind, task)
        addressee = state.addressee(task)
        if kind == "say" and addressee and addressee.open_question and not text.strip():
            raise Refusal(f"The answer is empty. The worker of {task} waits for some text.")
        if kind == "approve" and addressee:
            granted = waivers_to_approve(state, addressee)
        for_the_plan = kind == "approve" and addressee is None
        if for_the_plan and state.plan and folder.plan_digest() not in (None, state.plan.digest):
            raise Refusal(
                "plan.yaml was edited, and an approval is of the plan as the planner wrote it. "
                f"To run yours: engine run {folder.plan}"
            )
    name = f"{time.time_ns()}-{secrets.token_hex(4)}"
    record = {"id": name, "kind": kind, "task": task, "pins": sorted(pins_of(granted))}
    with suppress(KeyError, OSError):  # a container's user may have no name
        record["by"] = getpass.getuser()
    folder.inbox.mkdir(exist_ok=True)
    if text:
        record["cache"] = str(cache := cache_folder())
        _text_file(cache, name).parent.mkdir(mode=0o700, exist_ok=True)
        write_whole(_text_file(cache, name), json.dumps(text).encode())
    write_whole(folder.inbox / f"{name}.json", json.dumps(record).encode())
    return Posted(live, granted)


def _ensure_addressee(state: RunState, kind: MessageKind, name: str) -> None:
    task = state.addressee(name)
    if task is None:
        if name == PLAN and (state.plan is None or state.plan_held):
            return
        if state.plan is None and kind == "say":
            return  # the tasks are not listed yet
        raise Refusal(no_such_task(state, name))
    if task.merged:
        raise Refusal(f"The task {name} has passed and is merged, so it takes no more messages.")
    if kind == "say":
        return
    if task.decision:
        raise Refusal(f"The task {name} has already been answered, with `{task.decision.kind}`.")
    if not task.outline.approve and not waivers_to_approve(state, task):
        raise Refusal(
            f"The task {name} does not wait for approval: it has no `approve: true`, and is not "
            "held for a waiver."
        )


def no_such_task(state: RunState, name: str) -> str:
    """Say that the name is no task's, and which names are."""
    names = list(state.tasks)
    if state.plan_held:
        names.insert(0, PLAN)
    return f"The run has no task '{name}'. It has: {listing(names)}"


def waiting_messages(folder: RunFolder) -> Iterator[Waiting]:
    """Yield the files of the inbox, oldest first."""
    for path in sorted(folder.inbox.glob("[!.]*.json")):
        waiting = Waiting(path)
        with suppress(Exception):  # whatever is wrong with a stray file, the run goes on
            record = json.loads(path.read_bytes())
            if isinstance(message := to_event({**record, "type": Message.type}), Message):
                cache = Path(record["cache"]) if "cache" in record else None
                waiting = Waiting(path, message, cache)
        yield waiting


def drop_cancels(folder: RunFolder) -> None:
    """Remove the cancels that wait for a new engine, since they were meant for an earlier one."""
    for waiting in waiting_messages(folder):
        if waiting.message and waiting.message.kind == "cancel":
            waiting.remove()


def _text_file(cache: Path, name: str) -> Path:
    """Return where a text waits. The suffix keeps a foreign inbox from naming any other file."""
    return cache / "messages" / f"{name}.said"
