"""`http`: the engine's own agent, a streaming tool loop."""

from __future__ import annotations

from workers.backends.base import Capabilities
from workers.backends.conversation import Conversation
from workers.backends.history import History
from workers.backends.instructions import repository_instructions
from workers.backends.loop import ToolBackend, ToolLoop
from workers.backends.speaker import SpeakingBackend, open_speaker, task_of
from workers.session import Ending, Progress, SessionSpec
from workers.tools.dispatch import open_toolbox
from workers.wire.messages import Setting


class HttpBackend(SpeakingBackend, ToolBackend):
    name = "http"
    capabilities = Capabilities(resume=True, steering=True, media=True)
    takes = SpeakingBackend.takes | ToolBackend.takes

    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        history = History(spec.history, spec.gateway) if spec.history else None
        conversation = Conversation(task_of(spec), history)
        async with open_speaker(spec, progress) as speaker, open_toolbox(spec, speaker) as toolbox:
            answer = spec.answer.tool if spec.answer else None
            system = spec.system + repository_instructions(spec, limit=speaker.budget)
            speaker.setting = Setting(system=system, tools=toolbox.specs, answer=answer)
            return await ToolLoop(spec, progress, toolbox, speaker, conversation).run()


BACKEND = HttpBackend()
