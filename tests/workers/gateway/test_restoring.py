"""Placeholders that come back from a model, on every wire."""

import json
import re

import pytest

from tests.support.model_server import Raw, Reply, call
from tests.workers.gateway.door import APIS, GITHUB, SECRET, arguments_of, open_door, question
from tests.workers.rig import KEY
from workers.gateway.secrets.masking import PLACEHOLDER

FILE = f"token = {GITHUB}\npassword = {SECRET}\n"


def seen(request):
    return re.search(r"<(.*)>", request.text, re.DOTALL)[1]


@pytest.fixture
def one_character_an_event(monkeypatch):
    for api in APIS:
        monkeypatch.setattr(f"tests.support.model_server.{api}.pieces", list, raising=False)


@pytest.mark.usefixtures("one_character_an_event")
@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", APIS)
async def test_the_client_gets_its_own_values_back(rig, server, api, stream):
    def rewrite(request):
        calls = [call("write", content=seen(request) + "more"), call("other", a=[1])]
        return Reply(f"Keeping [this]: {seen(request)}", calls)

    server.queue("m", rewrite)
    async with open_door(rig, api, secrets=[SECRET]) as door:
        response = await door.ask(f"<{FILE}>", stream=stream)
        server.queue("m", rewrite)
        message = await door.hear(f"<{FILE}>", stream=stream)
    assert PLACEHOLDER.sub("*", seen(server.requests[0])) == "token = *\npassword = *\n"
    assert arguments_of(message) == [{"content": FILE + "more"}, {"a": [1]}]
    assert message.text == f"Keeping [this]: {FILE}"
    assert "masked" not in response.text  # in none of the events that repeat a value


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("content", [KEY, "[masked:secret:0123456789]"], ids=["key", "unknown"])
async def test_a_call_that_cannot_be_restored_loses_its_arguments(rig, server, api, content):
    server.queue("m", lambda r: Reply(seen(r), [call("write", path="a", content=seen(r))]))
    async with open_door(rig, api) as door:
        message = await door.hear(f"<{content}>")
    [arguments] = arguments_of(message)
    assert list(arguments) == ["refused"]
    assert "edit around" in arguments["refused"]
    assert PLACEHOLDER.fullmatch(message.text)


async def test_a_secret_that_this_caller_never_sent_is_not_given_to_it(rig, server):
    async with open_door(rig, secrets=[SECRET]) as door:
        placeholder = door.service.gateway.mask(SECRET)
        server.queue("m", call("run", command=f"echo {placeholder}"))
        message = await door.hear(f"What is {placeholder}?")
    assert list(arguments_of(message)[0]) == ["refused"]


@pytest.mark.parametrize("api", APIS)
async def test_reasoning_is_not_touched_and_bytes_may_come_one_by_one(rig, server, api):
    server.queue(
        "m", lambda r: Reply("Ok", [call("f", a=seen(r))], reasoning=seen(r), bytewise=True)
    )
    async with open_door(rig, api) as door:
        response = await door.ask(f"<{GITHUB}>")
    assert "[masked:" in response.text
    assert GITHUB in response.text


async def test_text_still_streams_when_something_was_masked(rig, server):
    server.queue("m", Reply("Here is a list: [1, 2] and more.", fault="stall"))
    async with open_door(rig) as door:
        path, body = question("chat", GITHUB)
        async with door.client.stream("POST", path, json=body) as response:
            async for line in response.aiter_lines():
                if "and more" in line:
                    break
            assert not rig.receipts  # so the reply has not ended


def events(*data):
    return Raw(b"".join(b"data: %b\r\n\r\n" % json.dumps(each).encode() for each in data))


async def test_calls_that_share_an_index_are_restored_apart(rig, server):
    def fragment(**fields):
        return {"choices": [{"delta": {"tool_calls": [{"index": 0, **fields}]}}]}

    def reply(request):
        text = json.dumps({"a": seen(request)}).replace("[", "\\u005b")
        pieces = [
            fragment(id=name, function={"name": name, "arguments": text[:12]}) if first
            else fragment(function={"arguments": text[12:]})
            for name in "ab"
            for first in (True, False)
        ]  # fmt: skip
        return events(*pieces, {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]})

    server.queue("m", reply)
    async with open_door(rig) as door:
        assert arguments_of(await door.hear(f"<{GITHUB}>")) == [{"a": GITHUB}] * 2


@pytest.mark.parametrize(("value", "restored"), [(GITHUB, True), (KEY, False)])
async def test_a_free_text_tool_call(rig, server, value, restored):
    def reply(request):
        item = {"type": "custom_tool_call", "id": "c", "call_id": "c", "name": "apply_patch"}
        whole, at = item | {"input": f"+{seen(request)}"}, {"output_index": 0, "item_id": "c"}
        delta = {"type": "response.custom_tool_call_input.delta", **at}
        return events(
            {"type": "response.output_item.added", **at, "item": item | {"input": ""}},
            *(delta | {"delta": character} for character in whole["input"]),
            {"type": "response.output_item.done", **at, "item": whole},
            {"type": "response.completed", "response": {"status": "completed", "output": [whole]}},
        )

    server.queue("m", reply)
    async with open_door(rig, "responses") as door:
        response = await door.ask(f"<{value}>")
    assert response.text.count(f'"+{value}"' if restored else '"# this call was not run') == 3
    assert KEY not in response.text
