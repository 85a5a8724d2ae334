"""The tool that has the engine update a checkout's dependencies."""

from workers.tools.base import ToolContext, tool
from workers.tools.results import Output
from workers.tools.shell import run

UPDATE_PROGRAM = "engine-update-dependencies"
_SECONDS = 3600  # the engine ends the command sooner


@tool(
    "Install the dependencies that the manifests now name, and bring the lock file up to date. "
    "Call it after you edit a manifest. It can download, and your shell cannot.",
    writes=True,
)
async def update_dependencies(ctx: ToolContext) -> Output:
    return await run.run(ctx, {"command": UPDATE_PROGRAM, "timeout": _SECONDS})
