"""`command`: any program. It reads the prompt on standard input, and prints its last word."""

from __future__ import annotations

from workers.backends.base import Backend, Capabilities, exit_failure
from workers.events import Text
from workers.session import Ending, Progress, SessionSpec
from workers.wire.jsontext import clean

_MAX_OUTPUT = 2**20
_MAX_SHOWN = 16 * 1024


class CommandBackend(Backend):
    name = "command"
    capabilities = Capabilities(uses_model=False)
    takes = frozenset({"command"})
    needs = "command"

    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        assert spec.box is not None
        assert spec.agent.command is not None
        progress.turns = 1
        done = await spec.box.run(
            ["sh", "-c", spec.agent.command],
            stdin=clean(spec.prompt).encode(),
            cwd=spec.workdir,
            env={**spec.agent.env, **spec.env},
            limit=_MAX_OUTPUT,
        )
        progress.exit_code = done.exit_code
        text = done.stdout.decode(errors="replace")
        if text:
            progress.emit(Text(spec.gateway.mask(text)[-_MAX_SHOWN:]))
        if done.exit_code != 0:
            raise exit_failure(spec, "the command", done.exit_code, done.stderr or done.stdout)
        flooded = done.truncated and len(done.stdout) > _MAX_OUTPUT
        return Ending(text, partial="the command printed over 1 MiB" if flooded else None)


BACKEND = CommandBackend()
