"""How a program reaches its model: a listener inside its sandbox, and a token for it."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import attrs
import trio

from sandbox import open_helpers
from workers.backends.base import ending_of
from workers.backends.programs.recipe import Address, FinalReport
from workers.errors import SessionFailed
from workers.models import Model
from workers.session import Ending, Progress, SessionSpec
from workers.wire.jsontext import clean

if TYPE_CHECKING:  # `engine check` loads the backends, and should not wait for httpx
    from workers.gateway.server.listener import SessionListener

_LOOPBACK = "localhost,127.0.0.1,::1"


@attrs.frozen
class ModelEndpoint:
    """What `open_line` gives. Without a listener, the gateway serves the program no model."""

    spec: SessionSpec
    listener: SessionListener | None = None
    address: Address | None = None

    @property
    def env(self) -> dict[str, str]:
        """The role's and the session's variables."""
        direct = dict.fromkeys(("NO_PROXY", "no_proxy") if self.address else (), _LOOPBACK)
        return {**direct, **self.spec.agent.env, **self.spec.env}

    def admit(self, text: str) -> str:
        """Text as it may enter the sandbox."""
        return self.spec.gateway.masker.mask_known(clean(text))

    async def wait_until_given_up(self) -> None:
        await (self.listener.gave_up if self.listener else trio.Event()).wait()

    def raise_failure(self) -> None:
        """Programs claim success after their last request has failed."""
        if self.listener and (fault := self.listener.fault()):
            raise fault

    def ending(self, name: str, report: FinalReport) -> Ending:
        """Return how the session ended, going by the program's report and the gateway's record.

        What a program runs can write to its output, so an answer must be the model's own.
        """
        text = report.text
        if self.listener is None:
            return ending_of(text, refused=report.refused)
        if (reply := self.listener.last_reply) is None:
            return Ending(text, partial=f"{name} never asked its model")
        if reply.finish == "length":
            raise SessionFailed("crashed", f"{name} stopped at a reply that was cut off")
        if report.refused or reply.finish == "refusal":
            return ending_of(text, refused=True)
        mask, message = self.spec.gateway.mask, reply.message
        last_part = [piece.text for piece in message.pieces if piece.kind == "text"][-1:]
        for said in (message.text.strip(), *map(str.strip, last_part)):
            # Some programs keep the text of a stream that broke in front of the whole one.
            if said and not message.calls and mask(text.strip()).endswith(mask(said)):
                return Ending(said)
        return Ending(text, partial="it is not what the model last said")


@asynccontextmanager
async def open_line(
    spec: SessionSpec,
    progress: Progress,
    *,
    served: bool = True,
    retries_broken_streams: bool = True,
) -> AsyncIterator[ModelEndpoint]:
    """The role's model, if it has one, is served for the length of the block."""
    if not served or spec.agent.model is None:
        yield ModelEndpoint(spec)
        return
    from workers.gateway.client.client import open_client
    from workers.gateway.server.listener import ListenerSettings, SessionListener

    assert spec.box is not None
    settings = ListenerSettings(
        max_turns=spec.agent.max_turns,
        login=spec.agent.login,
        retries_broken_streams=retries_broken_streams,
    )
    async with (
        open_client(spec.gateway, spec.client_settings, progress.emit) as client,
        open_helpers() as helpers,
    ):
        listener = SessionListener(client, settings, progress)
        socket = await spec.box.listen()
        helpers.start_soon(listener.serve, socket)
        url = f"http://127.0.0.1:{socket.socket.getsockname()[1]}"
        yield ModelEndpoint(spec, listener, Address(url, listener.token))


def usual_variables(model: Model, gateway: Address) -> dict[str, str]:
    """Those that the SDKs of the model's API read."""
    prefix = {"anthropic": "ANTHROPIC", "gemini": "GEMINI"}.get(model.api, "OPENAI")
    addresses = {
        "ANTHROPIC": {"ANTHROPIC_BASE_URL": gateway.url},
        "GEMINI": {"GOOGLE_GEMINI_BASE_URL": gateway.url},
        "OPENAI": dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{gateway.url}/v1"),
    }
    names = dict.fromkeys((f"{prefix}_MODEL", "ENGINE_MODEL") if model.name else (), model.name)
    return {**addresses[prefix], f"{prefix}_API_KEY": gateway.token, **names}
