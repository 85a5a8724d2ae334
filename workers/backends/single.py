"""`single`: one request, not streamed and with no tools. It suits small local judges."""

import math

from workers.backends.base import Capabilities, ending_of, system_without_answer_tool
from workers.backends.connection import connect_model
from workers.backends.conversation import Conversation
from workers.backends.model_client import HttpModelClient, ModelBackend, task_of
from workers.errors import SessionFailed
from workers.session import Ending, Progress, SessionSpec
from workers.wire.messages import Setting

_GIVE_UP_SECONDS = 600


class SingleBackend(ModelBackend):
    name = "single"
    capabilities = Capabilities(tools=False, media=True, starts_programs=False)

    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        async with connect_model(spec, progress, with_tools=False) as connection:
            setting = Setting(
                system=system_without_answer_tool(spec),
                answer=spec.answer.tool if spec.answer else None,
                stream=False,
            )
            model_client = HttpModelClient(spec, progress, connection, setting)
            # A hosted model may think for longer. The session's `timeout` holds for it.
            with progress.time_limit(math.inf if connection.model.hosted else _GIVE_UP_SECONDS):
                turn = await model_client.next_turn(Conversation(task_of(spec)))
                progress.turns = 1
                if turn.cut:
                    return Ending(turn.text, partial="the reply was cut off at the output limit")
                if turn.calls:
                    return Ending(turn.text, partial="it called a tool")
                return ending_of(turn.text, refused=turn.refused)
        raise SessionFailed("provider", "the model gave no reply in 10 minutes")


BACKEND = SingleBackend()
