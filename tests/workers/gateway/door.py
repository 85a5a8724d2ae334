"""The gateway as a service in this process, and a plain client of each API."""

import json
from contextlib import asynccontextmanager

import attrs
import httpx
import trio

import workers
from sandbox import open_helpers
from tests.workers.rig import keep
from workers.wire.registry import WIRES

APIS = ("chat", "responses", "anthropic", "gemini")
TOKEN = "caller-token-0123456789"
# In two pieces, so that no scanner takes this file for a leak.
GITHUB = "ghp" + "_" + "a1B2" * 9
SECRET = 'hunter2 "quoted" \\ é'


def question(api, text, *, stream=True, model="m"):
    """A path and a body."""
    if api == "gemini":
        verb = "streamGenerateContent?alt=sse" if stream else "generateContent"
        body = {"contents": [{"role": "user", "parts": [{"text": text}]}]}
        return f"/v1beta/models/{model}:{verb}", body
    path = {"chat": "chat/completions", "anthropic": "messages"}.get(api, api)
    body = {"model": model, "stream": stream}
    body["input" if api == "responses" else "messages"] = [{"role": "user", "content": text}]
    return f"/v1/{path}", body | ({"max_tokens": 500} if api == "anthropic" else {})


def read_reply(api, response):
    assert response.status_code == 200, response.text
    reader = WIRES[api].reader()
    reader.feed(response.content)
    reader.feed_end()
    return reader.reply().message


def arguments_of(message):
    return [json.loads(call.arguments) for call in message.calls]


@attrs.define
class Door:
    service: workers.Service
    client: httpx.AsyncClient
    grant: workers.Grant
    api: str

    async def ask(self, text="Hello?", headers=None, **options):
        path, body = question(self.api, text, **options)
        return await self.client.post(path, json=body, headers=headers)

    async def hear(self, text="Hello?", **options):
        return read_reply(self.api, await self.ask(text, **options))


@asynccontextmanager
async def open_door(rig, api="chat", entry=(), grant=(), **policy):
    model = rig.model(api=api, **dict(entry))
    granted = workers.Grant(name="laptop", token=TOKEN, models=(model,), **dict(grant))
    [socket] = await trio.open_tcp_listeners(0, host="127.0.0.1")
    client = httpx.AsyncClient(
        base_url=f"http://127.0.0.1:{socket.socket.getsockname()[1]}",
        headers={"authorization": f"Bearer {TOKEN}"},
        trust_env=False,
        verify=False,
        timeout=60,
    )
    opening = workers.open_service(rig.environ, on_receipt=keep(rig.receipts))
    async with opening as service, open_helpers() as helpers, client:
        await service.set_policy([granted], **policy)
        helpers.start_soon(service.serve, socket)
        yield Door(service, client, granted, api)


async def until(condition):
    with trio.fail_after(60):
        while not condition():
            await trio.sleep(0.005)
