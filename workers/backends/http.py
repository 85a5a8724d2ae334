"""`http`: the engine's own agent, a streaming tool loop."""

from __future__ import annotations

from workers.backends.base import Capabilities
from workers.backends.conversation import Conversation
from workers.backends.history import History
from workers.backends.instructions import USUAL_NAMES, repository_instructions
from workers.backends.loop import ToolBackend, ToolLoop
from workers.backends.model_client import ModelBackend, open_model_client, task_of
from workers.session import Ending, Progress, SessionSpec
from workers.tools.dispatch import open_toolbox
from workers.wire.messages import Setting


class HttpBackend(ModelBackend, ToolBackend):
    name = "http"
    capabilities = Capabilities(
        resume=True, steering=True, media=True, starts_programs=False, tool_loop=True
    )
    settings_files = USUAL_NAMES
    takes = ModelBackend.takes | ToolBackend.takes

    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        history = History(spec.history, spec.gateway) if spec.history else None
        conversation = Conversation(task_of(spec), history)
        async with (
            open_model_client(spec, progress) as model_client,
            open_toolbox(spec, model_client) as toolbox,
        ):
            answer = spec.answer.tool if spec.answer else None
            system = spec.system + repository_instructions(spec, limit=model_client.budget)
            model_client.setting = Setting(system=system, tools=toolbox.specs, answer=answer)
            return await ToolLoop(spec, progress, toolbox, model_client, conversation).run()


BACKEND = HttpBackend()
