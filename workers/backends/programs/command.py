"""`command`: any program. It reads the prompt on standard input, and prints its last word."""

from collections.abc import Mapping

import trio

from sandbox import open_helpers
from workers.agent import Agent
from workers.backends.base import (
    MODEL_SETTINGS,
    Backend,
    Capabilities,
    exit_failure,
    prompt_with_context,
)
from workers.backends.programs.line import ModelEndpoint, open_line, usual_variables
from workers.backends.programs.settings import check_model_settings
from workers.events import Text
from workers.session import Ending, Progress, SessionSpec

_MAX_OUTPUT = 2**20
_MAX_SHOWN = 16 * 1024
_GRACE_SECONDS = 3  # to leave its files in order once its model is gone


class CommandBackend(Backend):
    name = "command"
    capabilities = Capabilities(uses_model=False, plain_command=True)
    takes = MODEL_SETTINGS | {"command", "fallback"}
    needs = "command"

    def prepare(self, agent: Agent, environ: Mapping[str, str]) -> Agent:
        check_model_settings(agent)
        return super().prepare(agent, environ)

    async def run(self, spec: SessionSpec, progress: Progress) -> Ending:
        box, model, done = spec.box, spec.agent.model, None
        assert box is not None
        assert spec.agent.command is not None
        progress.turns = 0 if model else 1
        # A judge's input is one JSON object, which has no place for context files.
        prompt = spec.prompt if spec.answer else prompt_with_context(spec)
        async with (
            open_line(spec, progress) as endpoint,
            open_helpers() as helpers,
        ):
            helpers.start_soon(_stop_when_given_up, endpoint, helpers.cancel_scope)
            usual = usual_variables(model, endpoint.address) if model and endpoint.address else {}
            done = await box.run(
                ["sh", "-c", spec.agent.command],
                stdin=endpoint.admit(prompt).encode(),
                cwd=spec.workdir,
                env={**usual, **endpoint.env},
                limit=_MAX_OUTPUT,
                cutter=spec.gateway.cutter,
            )
        text = done.stdout.decode(errors="replace") if done else ""
        progress.exit_code = done.exit_code if done else None
        if text:
            progress.emit(Text(spec.gateway.mask(text)[-_MAX_SHOWN:]))
        endpoint.raise_failure()
        assert done is not None
        if done.exit_code != 0:
            what = f"the command passed its `{done.exceeded}` limit, and"
            output = done.stderr or done.stdout
            raise exit_failure(
                spec, what if done.exceeded else "the command", done.exit_code, output
            )
        flooded = done.stdout_truncated
        return Ending(text, partial="the command printed over 1 MiB" if flooded else None)


async def _stop_when_given_up(endpoint: ModelEndpoint, scope: trio.CancelScope) -> None:
    await endpoint.wait_until_given_up()
    scope.deadline = trio.current_time() + _GRACE_SECONDS


BACKEND = CommandBackend()
