"""The listener, spoken to as a CLI would."""

from contextlib import asynccontextmanager

import attrs
import httpx
import pytest
import trio

from sandbox import open_helpers
from tests.support.model_server import Reply, Status, Tokens
from tests.workers.rig import KEY
from workers import Agent, Settled
from workers.gateway.client.client import open_client
from workers.gateway.server.listener import ListenerSettings, SessionListener
from workers.session import Progress

PRICE = {"input": 3, "output": 15, "cached": 0.3}
ASK = {
    "model": "m",
    "max_tokens": 500,
    "stream": True,
    "messages": [{"role": "user", "content": "?"}],
}


@asynccontextmanager
async def listening(rig, agent=None, outage=0, **settings):
    model = rig.model(api="anthropic", price=PRICE)
    agent = agent or Agent(backend="claude", model=model, **settings)
    progress = Progress()
    [socket] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    url = f"http://127.0.0.1:{socket.socket.getsockname()[1]}/v1"
    async with rig.gateway(agent, outage=outage) as gateway:
        opening = open_client(gateway, rig.spec(agent, gateway).client_settings, progress.emit)
        async with opening as sender, open_helpers() as helpers:
            listener = SessionListener(
                sender, ListenerSettings(max_turns=agent.max_turns), progress
            )
            helpers.start_soon(listener.serve, socket)
            headers = {"x-api-key": listener.token}
            options = {"headers": headers, "trust_env": False, "verify": False, "timeout": 60}
            async with httpx.AsyncClient(base_url=url, **options) as client:
                yield client


@pytest.mark.parametrize("stream", [True, False])
async def test_both_wires_come_to_the_same_counts_and_cost(rig, server, stream):
    server.always("m", Reply("Hello.", usage=Tokens(1000, 100, cached=400)))
    await rig.run(rig.agent("http" if stream else "single", model=rig.model(price=PRICE)))
    async with listening(rig) as client:
        response = await client.post("/messages", json={**ASK, "stream": stream, "model": "dearer"})
    assert "Hello." in response.text
    chat, anthropic = (receipt.usage for receipt in rig.receipts)
    assert chat == anthropic
    assert (chat.input_tokens, chat.cached_tokens, chat.output_tokens) == (1000, 400, 100)
    assert chat.cost_usd == pytest.approx(0.0018 + 0.00012 + 0.0015)
    assert (server.requests[1].model, server.requests[1].headers["x-api-key"]) == ("m", KEY)


async def test_what_it_does_not_serve_goes_nowhere(rig, server):
    async with listening(rig) as client:
        responses = [
            await client.post("/messages", json=ASK, headers={"x-api-key": KEY}),
            await client.post("/messages/batches", json=ASK),
            await client.get("/messages"),
            await client.post("/messages", content=b"not JSON"),
            await client.post("/messages", json={**ASK, "max_tokens": -5}),
            await client.post("/messages/count_tokens", json=ASK),
        ]
    assert [response.status_code for response in responses] == [401, 404, 404, 400, 400, 200]
    assert responses[-1].json()["input_tokens"] > 0
    assert not server.requests


async def test_refusals_come_in_the_providers_own_form(rig, server):
    rig.limit(tokens=10)
    async with listening(rig, context_budget=100) as client:
        long = await client.post("/messages", json={**ASK, "system": "word " * 500})
        poor = await client.post("/messages", json=ASK)
    assert (long.status_code, poor.status_code, server.requests) == (400, 402, [])
    assert long.json()["error"]["message"].startswith("prompt is too long")


@pytest.mark.parametrize("fault", ["cut", "unfinished"])
async def test_a_broken_stream_is_never_ended_cleanly(rig, server, fault):
    server.queue("m", Reply("Hello.", fault=fault))
    async with listening(rig) as client:
        with pytest.raises(httpx.TransportError):
            await client.post("/messages", json=ASK)


async def test_a_client_that_leaves_frees_its_reservation(rig, server):
    rig.limit(cost=1)
    server.queue("m", Reply("Hello.", fault="stall"))
    async with listening(rig) as client:
        async with client.stream("POST", "/messages", json=ASK):
            pass
        with trio.fail_after(30):
            while not rig.receipts:
                await trio.sleep(0.01)
    reserved, settled = rig.entries
    assert settled == Settled(reserved.id, "s1", "m", reserved.usage)


async def test_a_providers_own_tools_are_no_way_out_of_the_sandbox(rig, server):
    server.always("m", "Hello.")
    extras = [
        {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]},
        {"tools": [{"urlContext": {}}]},
        {"mcp_servers": [{"name": "elsewhere"}]},
        {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]},
        {"tools": [{"type": "openrouter:web_search"}]},
        {"plugins": [{"id": "web"}]},
        {"search_parameters": {"mode": "on"}},
        {"tools": [{"name": "web_search"}], "mcp_servers": []},  # the client's own
    ]
    async with listening(rig) as client:
        responses = [await client.post("/messages", json=ASK | extra) for extra in extras]
    assert [response.status_code for response in responses] == [400] * 7 + [200]
    assert [receipt.reasons for receipt in rig.receipts] == [("provider_tool",)] * 7 + [()]


async def test_a_flood_of_refusals_ends_the_session(rig, server, monkeypatch):
    monkeypatch.setattr("workers.gateway.server.listener._MOST_UNANSWERED", 3)
    async with listening(rig) as client:
        for _ in range(4):
            await client.post("/files", json={})
        assert (await client.post("/messages", json=ASK)).status_code == 402
    assert not server.requests


async def test_codexs_tools_in_an_input_item_count_and_its_headers_go_on(rig, server):
    server.always("m", Status(404))
    model = attrs.evolve(rig.model(api="responses"), name="")
    item = {"type": "additional_tools", "tools": [{"type": "function", "name": "exec_command"}]}
    aside = {"model": "m", "input": [{"role": "user", "content": "?"}]}
    turn = aside | {"input": [item, *aside["input"]]}
    headers = {"x-codex-beta-features": "a,b", "x-openai-internal-codex-responses-lite": "true"}
    async with listening(rig, Agent(backend="codex", model=model)) as client:
        responses = [
            await client.post("/responses", json=body, headers=headers)
            for body in (aside, turn, turn)
        ]
    # A missing model ends the session at a turn, and not at an aside.
    assert [response.status_code for response in responses] == [404, 404, 402]
    assert headers.items() <= server.requests[1].headers.items()
