"""The gateway on its own, for agents that are run by hand."""

import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager

import attrs

from workers.errors import SessionFailed, SetupError
from workers.gateway.budget.ledger import Ledger
from workers.gateway.client.client import GatewayClient
from workers.gateway.client.settings import USUAL_SHELL_TOOLS, ClientSettings
from workers.gateway.client.upstream import Upstream
from workers.gateway.core import Gateway, open_gateway
from workers.gateway.server.inbound import Inbound
from workers.gateway.server.server import (
    ClientRequest,
    GatewayServer,
    Refused,
    TokenHolder,
    spoken_as,
)
from workers.gateway.shared.receipts import Mode, Receipt
from workers.models import Model, apis_of

_SHORTEST_TOKEN = 16


@attrs.frozen(kw_only=True)
class Grant:
    """What one token is good for."""

    name: str
    token: str = attrs.field(repr=False)
    models: tuple[Model, ...]
    max_cost: float | None = None
    context_budget: int | None = None


class _Grantee(TokenHolder):
    """A named caller. What it has spent outlasts any change of the policy."""

    def __init__(self, grant: Grant, gateway: Gateway, upstream: Upstream) -> None:
        self.grant: Grant | None = grant
        settings = ClientSettings(session=grant.name, shell_tools=USUAL_SHELL_TOOLS)
        self.client = GatewayClient(gateway, settings, lambda event: None, upstream)

    @property
    def models(self) -> list[Model]:
        return list(self.grant.models) if self.grant else []

    def choose(self, api: str, name: str | None) -> Model:
        spoken = [model for model in self.models if api in apis_of(model)]
        if not spoken:
            raise Refused(404, "route", f"no model of this token speaks the `{api}` API")
        # An opaque body shows no name, so it passes only where there is no other to choose.
        if name is None and len(spoken) == 1:
            return spoken_as(spoken[0], api)
        by_name = {model.name: model for model in spoken} | {m.label: m for m in spoken}
        if name not in by_name:
            labels = ", ".join(model.label for model in spoken)
            raise Refused(403, "model", f"on this route the token is good only for: {labels}")
        return spoken_as(by_name[name], api)

    async def serve_request(
        self, model: Model, incoming: ClientRequest, connection: Inbound
    ) -> None:
        request, relay = self.prepare(model, incoming, connection)
        grant = self.grant

        def still_allowed() -> bool:
            now = self.grant
            if not (now and grant and now.token == grant.token):
                return False
            return any(spoken_as(other, incoming.api) == model for other in now.models)

        try:
            await self.client.send(model, request, relay, allow_empty=True, allowed=still_allowed)
        except SessionFailed as failed:
            await relay.fail(failed)
        else:
            await relay.finish()


class Service(GatewayServer):
    """Made by `open_service`. It knows no token until `set_policy` gives it some."""

    keep_alive = True
    at_once = 256

    def __init__(self, gateway: Gateway, upstream: Upstream) -> None:
        super().__init__(gateway, "")
        self._upstream = upstream
        self._grantees: dict[str, _Grantee] = {}
        self._by_digest: dict[bytes, _Grantee] = {}  # so that a look-up's timing tells nothing

    def admit(self, token: str) -> TokenHolder | None:
        return self._by_digest.get(_digest(token))

    async def set_policy(
        self,
        grants: Sequence[Grant],
        *,
        secrets: Sequence[str] = (),
        patterns: Sequence[str] = (),
        mode: Mode = "developer",
        compress: bool = False,
    ) -> None:
        """All at once, or with SetupError not at all. Requests that wait are judged anew."""
        _check(grants)
        models = {model.label: model for grant in grants for model in grant.models}
        await self.gateway.set_policy(models.values(), secrets, patterns, mode)
        self.gateway.compress = compress
        self.gateway.guard(grant.token for grant in grants)
        for grantee in self._grantees.values():
            grantee.grant = None
        self._by_digest = {}
        for grant in grants:
            if grant.name not in self._grantees:
                self._grantees[grant.name] = _Grantee(grant, self.gateway, self._upstream)
            grantee = self._grantees[grant.name]
            self._by_digest[_digest(grant.token)] = grantee
            grantee.grant = grant
            grantee.client.set_caller(self.reference_to(grant.token))
            grantee.client.set_limits(grant.max_cost, grant.context_budget)


@asynccontextmanager
async def open_service(
    environ: Mapping[str, str],
    *,
    on_receipt: Callable[[Receipt], Awaitable[None]],
    show_provider_errors: bool = False,
) -> AsyncIterator[Service]:
    opening = open_gateway(
        (),
        environ,
        ledger=Ledger(),
        on_receipt=on_receipt,
        show_provider_errors=show_provider_errors,
    )
    async with opening as gateway, aclosing(Upstream(environ)) as upstream:
        yield Service(gateway, upstream)


def _check(grants: Sequence[Grant]) -> None:
    holders: dict[str, str] = {}
    for grant in grants:
        token, who = grant.token, f"the caller {grant.name}"
        if len(token) < _SHORTEST_TOKEN or not all("!" <= char <= "~" for char in token):
            raise SetupError(
                f"{who} needs a token of at least {_SHORTEST_TOKEN} ASCII characters, with no "
                "space; `openssl rand -hex 24` makes one"
            )
        if holders.setdefault(token, grant.name) != grant.name:
            raise SetupError(f"{who} has the token of {holders[token]}; give each its own")
        for model in grant.models:
            if grant.max_cost is not None and not model.priced:
                raise SetupError(
                    f"{who} has a `max_cost`, but model {model.label} has no known price; "
                    "give it a `price`"
                )


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()
