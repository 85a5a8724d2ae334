"""`http`: the engine's own agent, a streaming tool loop."""

from __future__ import annotations

from workers.backends.base import Capabilities
from workers.backends.history import History
from workers.backends.loop import ToolLoop
from workers.backends.speaker import ModelSpeaker, SpeakingBackend
from workers.gateway.link import open_link
from workers.session import Ending, Progress, SessionSpec
from workers.tools.dispatch import Toolbox
from workers.wire.messages import Setting


class HttpBackend(SpeakingBackend):
    name = "http"
    capabilities = Capabilities(resume=True, steering=True)

    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        toolbox = Toolbox(spec)
        setting = Setting(system=spec.system, tools=toolbox.specs)
        history = History(spec.history, spec.gateway.mask) if spec.history else None
        async with open_link(spec, progress.emit) as link:
            speaker = ModelSpeaker(spec.agent, setting, link, progress)
            return await ToolLoop(spec, progress, toolbox, speaker, history).run()


BACKEND = HttpBackend()
