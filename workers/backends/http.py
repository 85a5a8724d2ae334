"""`http`: the engine's own agent, a streaming tool loop."""

from workers.backends.base import Capabilities
from workers.backends.connection import connect_model
from workers.backends.conversation import Conversation
from workers.backends.conversation_file import ConversationFile
from workers.backends.instructions import USUAL_NAMES, repository_instructions
from workers.backends.loop import ToolBackend, ToolLoop
from workers.backends.model_client import HttpModelClient, ModelBackend, task_of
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
        saved_in = ConversationFile(spec.history, spec.gateway) if spec.history else None
        conversation = Conversation(task_of(spec), saved_in)
        async with (
            connect_model(spec, progress, with_tools=True) as connection,
            open_toolbox(spec, connection) as toolbox,
        ):
            answer = spec.answer.tool if spec.answer else None
            system = spec.system + repository_instructions(spec, limit=connection.budget)
            setting = Setting(system=system, tools=toolbox.specs, answer=answer)
            model_client = HttpModelClient(spec, progress, connection, setting)
            return await ToolLoop(spec, progress, toolbox, model_client, conversation).run()


BACKEND = HttpBackend()
