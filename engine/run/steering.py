"""Takes in the messages that people leave in a live run's inbox."""

from collections.abc import Callable

import attrs
import trio

from engine.journal.events import Message
from engine.journal.inbox import no_such_task, waiting_messages
from engine.journal.state import PLAN
from engine.run.active_run import ActiveRun

_POLL_SECONDS = 0.2


async def keep_reading_inbox(run: ActiveRun, on_cancel: Callable[[], None]) -> None:
    """Take in messages as they come, until cancelled."""
    while True:
        await trio.sleep(_POLL_SECONDS)
        await read_inbox(run, on_cancel)


async def read_inbox(run: ActiveRun, on_cancel: Callable[[], None]) -> None:
    """Take in the messages that wait. One for a task stays until the tasks are listed."""
    for waiting in waiting_messages(run.folder):
        message = waiting.message
        if message is None:
            run.recorder.warn(f"The inbox held a file that is not a message: {waiting.path.name}")
        elif message.id in run.state.messages:
            pass  # An engine recorded it, and died before it removed the file.
        elif _has_addressee(run, message):
            await _take_in(run, message, waiting.text(), on_cancel)
        elif run.state.plan is None:
            continue
        else:
            problem = no_such_task(run.state, message.task or "")
            run.recorder.warn(f"`engine {message.kind}` had no effect. {problem}")
        waiting.remove()


def _has_addressee(run: ActiveRun, message: Message) -> bool:
    """Return whether the message is for the run itself, its planner or one of its tasks."""
    is_for_planner = message.task == PLAN and run.context.roles.planner is not None
    return message.task is None or is_for_planner or message.task in run.state.tasks


async def _take_in(
    run: ActiveRun, message: Message, text: str | None, on_cancel: Callable[[], None]
) -> None:
    name = message.task or ""
    if text is None:
        run.recorder.warn(
            f"The text of a `{message.kind}` for {name} is not on this machine, so it is left "
            "out. Send it again with `engine say`."
        )
        if message.kind == "say":
            return
    message = attrs.evolve(message, text=text or "")
    await run.recorder.record(message)
    match message.kind:
        case "cancel":
            on_cancel()
        case "approve" | "reject":
            run.answers.announce(name)
        case "say":
            await run.context.sessions.say(name, message.text)
            task = run.state.addressee(name)
            if task and task.last and task.last.question:
                run.answers.announce(name)
