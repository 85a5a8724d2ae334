"""Serves one session's model to the program that runs it, with a token for a key."""

import hmac
import re
import secrets
from typing import Any, Protocol

import attrs
import trio

from workers.errors import SessionFailed, out_of_turns
from workers.events import Event, Notice
from workers.gateway.client.client import GatewayClient
from workers.gateway.retries import Interrupted, ProviderFailed, StillDown
from workers.gateway.server.inbound import Inbound
from workers.gateway.server.relay import MENDABLE, Relay
from workers.gateway.server.rewriting import objects_at
from workers.gateway.server.server import (
    ClientRequest,
    GatewayServer,
    Refused,
    TokenHolder,
    spoken_as,
)
from workers.models import Model, apis_of
from workers.wire.base import Request
from workers.wire.messages import Reply

_WEB_TOOL = re.compile(
    r"web_?(search|fetch)|x_search|mcp|google_?(search|maps)|url_?context"
    r"|plugins|search_parameters",  # OpenRouter's and xAI's, which are keys of the body
    re.IGNORECASE,
)
_MOST_REFUSALS_IN_A_ROW = 8
_MOST_UNANSWERED = 200  # requests that were turned away or abandoned, in the whole session


@attrs.frozen(kw_only=True)
class ListenerSettings:
    """All that a listener knows of the program that it serves."""

    max_turns: int
    login: bool = False  # it runs on a subscription, so its requests have no price
    retries_broken_streams: bool = True  # if not, it gets a hosted model's reply only when whole


class TurnCounter(Protocol):
    """Where a listener counts the session's turns, and reports."""

    turns: int

    def emit(self, event: Event) -> None: ...


class SessionListener(GatewayServer, TokenHolder):
    """Serves one session's program, and records what its model really did.

    That record is what the program's own account is held against.

    A request with no tools, from a program that has offered some, is an aside: a title or a
    summary. It is metered like any other, but its success says nothing of the session's.
    """

    def __init__(
        self, client: GatewayClient, settings: ListenerSettings, progress: TurnCounter
    ) -> None:
        super().__init__(client.gateway, client.session)
        self.client = client
        self.token = f"session-{secrets.token_hex(24)}"
        self.last_reply: Reply | None = None
        self.failure: SessionFailed | None = None  # of the last request
        self.gave_up = trio.Event()  # set when `failure` is final
        self._settings = settings
        self._progress = progress
        self._uses_tools = False
        self._failures_in_a_row = 0
        self._unanswered = 0
        self._open_turns = 0
        client.set_caller(self.reference_to(self.token))

    @property
    def models(self) -> list[Model]:
        return [self.client.model]

    def fault(self) -> SessionFailed | None:
        """Why a program that ends now has not succeeded."""
        return self.failure or (self._abandoned() if self._open_turns else None)

    def admit(self, token: str) -> TokenHolder | None:
        return self if hmac.compare_digest(token.encode(), self.token.encode()) else None

    def note_refusal(self) -> None:
        self._unanswered += 1
        if self._unanswered > _MOST_UNANSWERED:
            reason = f"over {_MOST_UNANSWERED} of its requests were refused or abandoned"
            self._give_up(SessionFailed("crashed", reason))

    def choose(self, api: str, name: str | None) -> Model:
        """Whatever it asks for, a role that names a model gets that model."""
        model = self.client.model
        if api not in apis_of(model):
            raise Refused(404, "route", f"this session's model speaks the `{model.api}` API")
        model = spoken_as(model, api)
        if model.name:
            return model
        if not name or not re.fullmatch(r"[\w.:/@\[\]-]{1,200}", name, re.ASCII):
            raise Refused(400, "model", "the request names no model")
        named = model.named(name)
        return attrs.evolve(named, price=None) if self._settings.login else named

    async def serve_request(
        self, model: Model, incoming: ClientRequest, connection: Inbound
    ) -> None:
        if self.failure and self.gave_up.is_set():
            raise Refused(402, "session_over", self.failure.reason)
        if self._progress.turns >= self._settings.max_turns:
            spent = out_of_turns(self._progress.turns)
            self._give_up(spent)
            raise Refused(402, "session_over", spent.reason)
        if _asks_for_the_web(incoming.body or {}):
            raise Refused(
                400, "provider_tool", "a session may not use a provider's web or MCP tools"
            )
        has_tools = bool(_tools_in(incoming.body or {}))
        self._uses_tools |= has_tools
        while await self._relay(model, *self.prepare(model, incoming, connection), has_tools):
            model = self.choose(incoming.api, None)

    async def _relay(self, model: Model, request: Request, relay: Relay, has_tools: bool) -> bool:
        """Returns whether the request should go again, to a fallback."""
        own_model = self.client.model
        # Programs put up with few broken streams, so the gateway sees the rest of an outage out.
        takes_none = model.hosted and not self._settings.retries_broken_streams
        relay.holds_all = takes_none or isinstance(self.failure, Interrupted)
        try:
            reply = await self._send(model, request, relay, has_tools)
        except SessionFailed as failed:
            final = self._is_final(failed, relay.committed, has_tools)
            if final and isinstance(failed, ProviderFailed) and self._turn_from(own_model, failed):
                if not relay.committed:
                    return True
                final = False
            self._record(failed, has_tools)
            try:
                await relay.fail(failed)
            finally:
                if final:
                    self._give_up(failed)
        except BaseException:  # the client left; a cancellation may come in a group
            self.note_refusal()
            self._record(self._abandoned(), has_tools)
            raise
        else:
            self._progress.turns += 1
            self._record(reply, has_tools)
            await relay.finish()
        return False

    async def _send(self, model: Model, request: Request, relay: Relay, has_tools: bool) -> Reply:
        is_turn = has_tools or not self._uses_tools
        if is_turn:
            self._open_turns += 1
        try:
            return await self.client.send(model, request, relay, allow_empty=True)
        finally:
            if is_turn:
                self._open_turns -= 1

    def _turn_from(self, model: Model, failed: ProviderFailed) -> bool:
        """Another request may have turned to the fallback already."""
        if self.client.model is model and not self.client.fall_back(failed):
            return False
        self._failures_in_a_row = 0
        return True

    def _record(self, result: Reply | SessionFailed, has_tools: bool) -> None:
        if self.gave_up.is_set() or (self._uses_tools and not has_tools):
            return
        if isinstance(result, Reply):
            self.last_reply, self.failure, self._failures_in_a_row = result, None, 0
        else:
            self.failure = result

    def _abandoned(self) -> SessionFailed:
        if self.client.held_up:
            return SessionFailed("provider", f"the program stopped waiting: {self.client.held_up}")
        return SessionFailed("crashed", "the program left before its model had answered")

    def _is_final(self, failed: SessionFailed, mid_stream: bool, has_tools: bool) -> bool:
        if isinstance(failed, Interrupted):
            return False
        if isinstance(failed, StillDown):
            return True
        self._failures_in_a_row += 1
        upstream = failed.failure if isinstance(failed, ProviderFailed) else None
        if upstream and mid_stream and upstream.worth_retrying:
            self._progress.emit(Notice(failed.reason))
            return self._failures_in_a_row > self.client.model.most_retries
        mendable = failed.cause == "context" or (upstream and upstream.kind in MENDABLE)
        # A program that picks its own models may pick another for an aside, and do without it.
        picked_for_aside = not has_tools and not self.client.model.name
        if mendable or (picked_for_aside and upstream and upstream.kind == "no_model"):
            return self._failures_in_a_row > _MOST_REFUSALS_IN_A_ROW
        return True

    def _give_up(self, failed: SessionFailed) -> None:
        if not self.gave_up.is_set():
            self.failure = failed
            self.gave_up.set()


def _tools_in(body: dict[str, Any]) -> list[dict[str, Any]]:
    holders = [body, *objects_at(body, "input")]  # Responses takes tools as an input item too
    return [tool for holder in holders for tool in objects_at(holder, "tools")]


def _asks_for_the_web(body: dict[str, Any]) -> bool:
    """A provider's own tool is named by its type or, in Gemini's API, by its key."""
    tools = _tools_in(body)
    words = [
        *filter(body.get, body),
        *(word for tool in tools for word in (*tool, tool.get("type"))),
    ]
    return any(_WEB_TOOL.search(str(word)) for word in words)
