"""A session's model as its server has it, reached through the gateway."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

from workers.agent import context_limit
from workers.attachments import Attachment
from workers.models import Model
from workers.session import Progress, SessionSpec

if TYPE_CHECKING:  # `engine check` loads the backends, and should not wait for httpx
    from workers.gateway.client.client import GatewayClient


class ModelConnection:
    """Knows the model in use and its context budget. Both change with a fallback."""

    def __init__(
        self, spec: SessionSpec, client: "GatewayClient", loader: "_ModelLoader", model: Model
    ) -> None:
        self.client = client
        self.model = model
        self._spec = spec
        self._loader = loader
        self._ceiling: int | None = None

    @property
    def budget(self) -> int | None:
        """The most input tokens of one request, if that is known."""
        limit = context_limit(self._spec.agent, self.model)
        return min(filter(None, (limit, self._ceiling)), default=None)

    def cap_budget(self, tokens: int) -> None:
        """Keep to a smaller budget, learnt from a refusal, for as long as this model is used."""
        self._ceiling = tokens

    def can_see(self, file: Attachment) -> bool:
        return self.model.sees(file) and self._spec.gateway.mode != "governed"

    def unmask(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return self.client.unmask(arguments)

    async def follow_fallback(self) -> None:
        """Take up the model that the gateway's client has fallen back to."""
        self.model = await self._loader.load(self.client.model)
        self._ceiling = None


class _ModelLoader:
    """Asks a model's server about it. An embedded model stays loaded until `stack` closes."""

    def __init__(
        self, spec: SessionSpec, progress: Progress, stack: AsyncExitStack, *, with_tools: bool
    ) -> None:
        self._gateway = spec.gateway
        self._progress = progress
        self._stack = stack
        self._with_tools = with_tools

    async def load(self, model: Model) -> Model:
        from workers.backends.window import as_served

        served = as_served(model, self._gateway, self._progress, with_tools=self._with_tools)
        return await self._stack.enter_async_context(served)


@asynccontextmanager
async def connect_model(
    spec: SessionSpec, progress: Progress, *, with_tools: bool
) -> AsyncIterator[ModelConnection]:
    """Connect to the role's model for the length of the block."""
    from workers.gateway.client.client import open_client

    async with (
        open_client(spec.gateway, spec.client_settings, progress.emit) as client,
        AsyncExitStack() as stack,
    ):
        loader = _ModelLoader(spec, progress, stack, with_tools=with_tools)
        yield ModelConnection(spec, client, loader, await loader.load(client.model))
