"""`single`: one request, not streamed and with no tools. It suits small local judges."""

from __future__ import annotations

import trio

from workers.backends.base import Capabilities, system_without_answer_tool
from workers.backends.speaker import ModelSpeaker, SpeakingBackend
from workers.errors import SessionFailed
from workers.gateway.link import open_link
from workers.session import Ending, Progress, SessionSpec
from workers.wire.messages import Setting, ToolSpec, User

_GIVE_UP_SECONDS = 600


class SingleBackend(SpeakingBackend):
    name = "single"
    capabilities = Capabilities(tools=False)

    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        answer = spec.answer
        setting = Setting(
            system=system_without_answer_tool(spec),
            answer=ToolSpec(answer.name, answer.description, answer.schema) if answer else None,
            stream=False,
        )
        async with open_link(spec, progress.emit) as link:
            speaker = ModelSpeaker(spec.agent, setting, link, progress)
            speaker.hear(User(spec.prompt))
            with trio.move_on_after(_GIVE_UP_SECONDS):
                turn = await speaker.speak()
                progress.turns = 1
                if turn.cut:
                    return Ending(turn.text, partial="the reply was cut off at the output limit")
                return Ending(turn.text, partial="it called a tool" if turn.calls else None)
        raise SessionFailed("provider", "the model gave no reply in 10 minutes")


BACKEND = SingleBackend()
