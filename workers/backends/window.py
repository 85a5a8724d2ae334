"""Learns a local model's real context window, and what else its server can tell of it."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from typing import Any
from weakref import WeakKeyDictionary

import attrs
import httpx
import trio

from workers.events import Notice
from workers.gateway.client.upstream import ssl_context
from workers.gateway.core import Gateway
from workers.models import Model
from workers.session import Progress
from workers.wire.jsontext import decode_object, encode
from workers.wire.registry import key_headers

_ASK_SECONDS = 5
_LOAD_SECONDS = 600
_MAX_PAGE = 2**20
_EMBEDDED_WINDOW = 32_768  # a longer prompt would take a CPU hours


@attrs.frozen
class _Facts:
    window: int | None = None
    quirks: dict[str, Any] = attrs.Factory(dict)
    calls_tools: bool = True


@attrs.define
class _Inquiry:
    """A server is asked once a run, unless it was not ready."""

    lock: trio.Lock = attrs.Factory(trio.Lock)
    facts: _Facts | None = None


_INQUIRIES: WeakKeyDictionary[Gateway, dict[str, _Inquiry]] = WeakKeyDictionary()


@asynccontextmanager
async def as_served(
    model: Model, gateway: Gateway, progress: Progress, *, with_tools: bool
) -> AsyncIterator[Model]:
    """The model as its server really has it. An embedded one stays loaded during the block."""
    if model.api == "embedded":
        from workers.embedded import transport

        progress.emit(Notice(f"loading {model.name}, which is downloaded on its first use"))
        async with aclosing(transport(model)) as loaded:
            trained = await loaded.window() or _EMBEDDED_WINDOW
            yield attrs.evolve(model, context=min(model.context or _EMBEDDED_WINDOW, trained))
    elif model.api == "chat" and (not model.hosted or model.quirks.truncates):
        inquiry = _INQUIRIES.setdefault(gateway, {}).setdefault(model.label, _Inquiry())
        async with inquiry.lock:
            inquiry.facts = inquiry.facts or await _ask(model, gateway)
        yield _informed(model, inquiry.facts or _Facts(), progress, with_tools)
    else:
        yield model


def _informed(model: Model, facts: _Facts, progress: Progress, with_tools: bool) -> Model:
    if facts.window and (model.context or 0) > facts.window:
        smaller = f"the server gives model {model.label} only {facts.window} tokens of context"
        progress.emit(Notice(f"{smaller}, and not the {model.context} of its entry"))
    if with_tools and not facts.calls_tools:
        lack = f"the chat template of model {model.label} has no tool calls"
        progress.emit(Notice(f"{lack}; use another model, or `backend: single` for a judge"))
    context = min(filter(None, (model.context, facts.window)), default=None)
    learnt = {key: value for key, value in facts.quirks.items() if key not in model.quirks.given}
    return attrs.evolve(model, context=context, quirks=attrs.evolve(model.quirks, **learnt))


async def _ask(model: Model, gateway: Gateway) -> _Facts | None:
    """None if the server is not ready to say. No prompt is sent."""
    headers = {"connection": "close", **key_headers(model, gateway.key_for(model)), **model.headers}
    trust = ssl_context(model.secure)
    async with httpx.AsyncClient(
        base_url=model.base_url.removesuffix("/v1"),
        params=model.query,
        headers=headers,
        verify=trust,
        trust_env=False,
    ) as client:
        for ask in (_ask_llama_cpp, _ask_ollama, _ask_for_models):
            try:
                with suppress(AttributeError, LookupError, TypeError, ValueError):
                    return await ask(client, model.name)
            except (httpx.HTTPError, trio.TooSlowError):
                return None if ask is _ask_llama_cpp else _Facts()
    return _Facts()


async def _page(
    client: httpx.AsyncClient, path: str, body: object = None, seconds: float = _ASK_SECONDS
) -> dict[str, Any]:
    content = None if body is None else encode(body)
    data = b""
    with trio.fail_after(seconds):
        async with client.stream(
            "POST" if body else "GET", path, content=content, timeout=None
        ) as response:
            if response.status_code == 503:  # llama.cpp is still loading
                response.raise_for_status()
            async with aclosing(response.aiter_bytes()) as chunks:  # type: ignore[type-var]
                async for chunk in chunks:
                    if len(data := data + chunk) > _MAX_PAGE:
                        break
    return (response.is_success and decode_object(data)) or {}


async def _ask_llama_cpp(client: httpx.AsyncClient, name: str) -> _Facts:
    props = await _page(client, "/props")
    return _Facts(
        _window(props["default_generation_settings"]["n_ctx"]),
        {"images": props.get("modalities", {}).get("vision") is not False, "pdf": False},
        props.get("chat_template_caps", {}).get("supports_tools") is not False,
    )


async def _ask_ollama(client: httpx.AsyncClient, name: str) -> _Facts:
    async def window_once_loaded() -> int | None:
        names = (name.lower(), f"{name.lower()}:latest")
        loaded = (await _page(client, "/api/ps"))["models"] or ()
        mine = [m for m in loaded if str(m.get("name") or m.get("model")).lower() in names]
        return _window(mine[0].get("context_length")) if mine else None

    if (window := await window_once_loaded()) is None:
        await _page(client, "/api/generate", {"model": name}, _LOAD_SECONDS)  # only loads it
        window = await window_once_loaded()
    able = (await _page(client, "/api/show", {"model": name})).get("capabilities")
    quirks = {"truncates": True, "pdf": False, "images": able is None or "vision" in able}
    return _Facts(window, quirks, able is None or "tools" in able)


async def _ask_for_models(client: httpx.AsyncClient, name: str) -> _Facts:
    listed = {entry["id"]: entry for entry in (await _page(client, "/v1/models"))["data"]}[name]
    size = listed.get("max_model_len") or listed.get("context_length") or listed["meta"]["n_ctx"]
    return _Facts(_window(size))


def _window(value: object) -> int | None:
    return value if type(value) is int and value > 0 else None
