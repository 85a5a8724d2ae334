"""`gateway.compress`: what is shortened, for whom, and what its receipt says."""

import hashlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.model_server import call
from tests.workers.gateway.door import APIS, GITHUB, open_door, question
from tests.workers.rig import finish
from workers import backend_for
from workers.gateway.client.shortening import shorten


def lines(form, count=40):
    return "".join(form.format(n=n, rest=99 - n) + "\n" for n in range(count))


PASSES = lines("tests/test_a.py::test_{n} \x1b[32mPASSED\x1b[0m [ {n}%]")
LOG = f"{PASSES}E   assert 1 == 2\n{PASSES}"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("\x1b[1;31mred\x1b[0m\r\n\x1b]0;title\x07next", "red\nnext"),
        ("10%\r55%\r100%\ndone", "100%\ndone"),
        ("10%\rerror: disk\r100%", "error: disk\n100%"),
        ("one\x1b[1G\x1b[Ktwo", "two"),
        ("head\nTime: 1 s\n\x1b[1A\x1b[KTime: 2 s\n", "head\nTime: 2 s\n"),
        ("head\n1 failed\n\x1b[9A2 failed\n", "head\n1 failed\n2 failed\n"),
        (
            "error: no route\n" * 50,
            "error: no route\n[... the line above comes 49 more times ...]\n",
        ),
        (
            lines("Fetching {n}%"),
            "Fetching 0%\n[... 38 progress lines left out ...]\nFetching 39%\n",
        ),
        (
            lines("ok {n} - adds"),
            "ok 0 - adds\n[... 38 progress lines left out ...]\nok 39 - adds\n",
        ),
    ],
)
def test_noise_is_left_out(text, left):
    assert shorten(text) == left


@pytest.mark.parametrize(
    "text",
    [
        lines("{n}"),
        lines("2024-01-02,{n}%,{rest}"),
        lines("1/{n}/2024 10.0.0.{n}/24"),
        lines("src/part{n}.py   12   0   100%"),
        lines("src/part{n}.py   12   3   {rest}%"),
        lines("tests/test_a.py::test_{n} FAILED [ {n}%]"),
        lines("tests/test_a.py::test_{n} SKIPPED [ {n}%]"),
        lines("[{n}/40] error: no such file"),
        lines("ok {n} - adds # SKIP"),
        lines("a file from Windows, line {n}\r"),
        "}\n" * 8 + "\n" * 8,
    ],
)
def test_data_and_errors_stay_whole(text):
    assert shorten(text) == text


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(
        st.sampled_from(
            [PASSES, "\r", "\n", "\x1b[3A", "\x1b[G", "7%", "\nerror: 1\n", "\rerror: 2\r"]
        )
    )
)
def test_no_mixture_loses_an_error(pieces):
    text = "".join(pieces)
    short = shorten(text)
    assert [error in short for error in ("error: 1", "error: 2")] == [
        error in text for error in ("error: 1", "error: 2")
    ]


def turn(api, tool, text):
    """A call and its result. Every call has the same id, as some servers give them."""
    blocks = [{"type": "text", "text": text}]
    return {
        "chat": [
            {
                "role": "assistant",
                "tool_calls": [{"id": "c", "function": {"name": tool, "arguments": "{}"}}],
            },
            {"role": "tool", "tool_call_id": "c", "content": text},
        ],
        "responses": [
            {"type": "function_call", "call_id": "c", "name": tool, "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c", "output": text},
        ],
        "anthropic": [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": tool, "input": {}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "c", "content": blocks}],
            },
        ],
        "gemini": [
            {"role": "model", "parts": [{"functionCall": {"name": tool, "args": {}}}]},
            {
                "role": "user",
                "parts": [{"functionResponse": {"name": tool, "response": {"output": text}}}],
            },
        ],
    }[api]


async def send(door, *results):
    path, body = question(door.api, LOG)
    conversation = next(value for value in body.values() if isinstance(value, list))
    for tool, text in results:
        conversation += turn(door.api, tool, text)
    assert (await door.client.post(path, json=body)).status_code == 200


def copies(text, request):
    return request.body.decode().count(json.dumps(text)[1:-1])


@pytest.mark.parametrize("api", APIS)
async def test_only_a_shell_tools_results_are_shortened(rig, server, api):
    server.always("*", "Done.")
    results = [(tool, LOG) for tool in ("run", "read_file", "bash", "run_query", "shell")]
    async with open_door(rig, api, compress=True) as door:
        await send(door, *results)
        await send(door, *results)
        await door.service.set_policy([door.grant])
        await send(door, *results)
    first, again, off = server.requests
    assert (copies(shorten(LOG), first), copies(LOG, first), copies(LOG, off)) == (3, 3, 6)
    assert first.body == again.body
    assert rig.receipts[0].sha256 == hashlib.sha256(first.body).hexdigest()
    saved = [receipt.saved_tokens for receipt in rig.receipts]
    assert saved[0] == saved[1] > 2000
    assert saved[2] == 0


async def test_secrets_are_masked_before_and_after_the_shortening(rig, server):
    server.always("*", "Done.")
    texts = [
        f"{PASSES}word\x1b[0m{GITHUB}",  # it begins a word only while the colour code is there
        f"{PASSES}first-half\n10%\rsecond-half",  # whole only once the meter is gone
    ]
    async with open_door(rig, compress=True, patterns=["first-half\nsecond-half"]) as door:
        await send(door, *[("run", text) for text in texts])
    assert (copies(GITHUB, server.requests[0]), copies("-half", server.requests[0])) == (0, 0)
    assert [(m.kind, m.count) for m in rig.receipts[0].masked] == [
        ("github-token", 1),
        ("pattern", 1),
    ]


async def test_output_in_a_json_object_is_shortened_and_stays_json(rig, server):
    server.always("*", "Done.")
    result = {"code": 1, "stdout": f"{LOG}gh\x1b[0m{GITHUB[2:]}", "note": '{"output": "' + LOG}
    async with open_door(rig, compress=True) as door:
        await send(door, ("shell", json.dumps(result)))
    sent = json.loads(server.requests[0].tool_results[0])
    assert sent.pop("stdout").startswith(f"{shorten(LOG)}[masked:github-token:")
    assert sent == {"code": 1, "note": result["note"]}


async def run_compressed(rig, agent, **fields):
    async with (
        rig.gateway(agent, compress=True) as gateway,
        rig.box(agent) as box,
        backend_for(agent.backend).start(rig.spec(agent, gateway, box, **fields)) as session,
    ):
        return await finish(session)


@pytest.mark.parametrize(
    ("api", "role"), [*((api, "worker") for api in APIS), ("chat", "validator")]
)
async def test_the_built_in_agents_run_is_shortened_for_a_worker_alone(rig, server, api, role):
    (rig.checkout / "log").write_text(LOG)
    server.queue("*", call("run", command="cat log"), call("read_file", path="log"), "Done.")
    run = await run_compressed(rig, rig.agent(model=rig.model(api=api)), role=role)
    assert run.ended == ("completed", None)
    ran, read = server.requests[2].tool_results
    assert ran == server.requests[1].tool_results[0]
    assert ran.startswith(shorten(LOG) if role == "worker" else LOG)
    assert read.count("PASSED") == 80
    assert [bool(r.saved_tokens) for r in rig.receipts] == [False, *[role == "worker"] * 2]
