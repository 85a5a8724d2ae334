"""Only one valid object, through the tool or as the whole final message, is an answer."""

import json

import pytest

from tests.support.model_server import Call, Raw, Reply, call
from tests.workers.rig import FAIL, PASS, VERDICT
from workers import SetupError, SteeringRefused

GOOD = json.dumps(PASS)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (f" {GOOD}\n", PASS),
        (f"```json\n{GOOD}\n```", PASS),
        (f"```\r\n{GOOD}\r\n```\n", PASS),
        ("pass", None),
        (f"Not approved. The diff holds {GOOD}", None),
        (f"{GOOD}\nBut in fact it fails.", None),
        (f"It says:\n```json\n{GOOD}\n```", None),
        (f"```\n{GOOD}\n```\n```\n{json.dumps(FAIL)}\n```", None),
        (f"```\n{GOOD}", None),
        ('{"verdict": "fail", "verdict": "pass"}', None),
        ('{"verdict": "pass", "line": NaN}', None),
        ('{"verdict": "maybe"}', None),
        (f"[{GOOD}]", None),
        pytest.param("[" * 50_000, None, id="deep"),
    ],
)
async def test_a_final_message(rig, server, text, answer):
    server.queue("m", text)
    run = await rig.run(rig.agent("single"), answer=VERDICT)
    assert (run.outcome.status, run.outcome.answer) == ("completed", answer)
    assert bool(run.outcome.reason) == (answer is None)


@pytest.mark.parametrize(
    "first",
    [
        call("verdict", verdict="great"),
        Call("verdict", '{"verdict": "fail", "verdict": "pass"}'),
        [Call("verdict", PASS), Call("verdict", FAIL)],
        Reply(json.dumps(FAIL), [Call("verdict", PASS)]),
        Reply(calls=[Call("verdict", PASS)], finish="length"),
    ],
)
async def test_a_faulty_call_goes_back_to_the_model(rig, server, first):
    server.queue("m", first, [call("run", command="touch ran"), Call("verdict", FAIL)])
    run = await rig.run(answer=VERDICT, writes=False)
    assert run.outcome.answer == FAIL
    assert all(result.startswith("Error") for result in server.requests[1].tool_results)
    assert server.requests[0].tools == ["read_file", "list_files", "search", "run", "verdict"]
    assert not (rig.checkout / "ran").exists()


async def test_prose_is_not_asked_about_again(rig, server):
    server.always("m", "It passes.")
    run = await rig.run(answer=VERDICT)
    assert (run.outcome.status, run.outcome.answer, len(server.requests)) == ("completed", None, 1)


async def test_single_asks_once_with_a_schema_and_distrusts_a_cut_reply(rig, server):
    server.queue("m", Reply(GOOD, finish="length"))
    assert (await rig.run(rig.agent("single"), answer=VERDICT)).outcome.answer is None
    [request] = server.requests
    assert (request.stream, request.tools) == (False, [])
    assert request.json["response_format"]["json_schema"]["schema"] == VERDICT.schema


async def test_single_keeps_only_the_end_of_a_huge_body(rig, server):
    server.queue("m", Raw(b'{"a": "' + b"x" * 9 * 2**20 + b'the end"}', "application/json"))
    run = await rig.run(rig.agent("single"))
    assert run.ended == ("failed", "provider")
    assert "bytes were dropped" in run.outcome.reason
    assert "the end" in run.outcome.reason


async def test_single_refuses_steering_and_resuming(rig):
    async with rig.session(rig.agent("single")) as session:
        with pytest.raises(SteeringRefused):
            await session.send("Hurry.")
    (rig.folder / "history").touch()
    with pytest.raises(SetupError, match="cannot resume"):
        await rig.run(rig.agent("single"), history=rig.folder / "history")
