"""A role's `hooks`: commands that read each tool call as JSON, in the sandbox."""

from collections.abc import Mapping, Sequence

from workers.shell import Shell
from workers.tools.base import ToolContext
from workers.wire.jsontext import encode

_HOOK_SECONDS = 120
_MAX_OUTPUT = 4000


async def objection(
    hooks: Sequence[Shell], ctx: ToolContext, call: Mapping[str, object]
) -> str | None:
    """What the first hook that fails has to say. One that times out has failed."""
    for hook in hooks:
        done = await ctx.box.run(
            ["sh", "-c", hook.script],
            stdin=encode(call) + b"\n",
            cwd=ctx.workdir,
            env={**ctx.env, **hook.env},
            timeout=_HOOK_SECONDS,
            limit=_MAX_OUTPUT,
            cutter=ctx.cutter,
            merge_stderr=True,
        )
        if done.timed_out:
            return f"it timed out after {_HOOK_SECONDS}s"
        if done.exit_code != 0:
            return done.stdout.decode(errors="replace").strip() or f"exit status {done.exit_code}"
    return None
