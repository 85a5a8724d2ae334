"""The CLI runner, with stub programs that misbehave as real ones do."""

import json

import pytest
import trio

import workers
from tests.support.model_server import Status
from tests.workers.rig import PASS, VERDICT


def result(**fields):
    event = {"type": "result", "subtype": "success", "is_error": False, "result": "Done.", **fields}
    return f"printf '%s\\n' '{json.dumps(event)}'\n"


def stub(rig, body, **settings):
    program = rig.folder / "tools/bin/claude"
    program.parent.mkdir(parents=True)
    program.write_text(f"#!/bin/sh\n{body}")
    program.chmod(0o755)
    return rig.agent("claude", command=str(program), model=rig.model(api="anthropic"), **settings)


ASK_THE_MODEL = """python3 - <<'END'
import os, http.client
gateway = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
key = {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
gateway.request("POST", "/v1/messages", '{"max_tokens": 9, "messages": []}', key)
gateway.getresponse().read()
END
"""


@pytest.mark.parametrize(
    ("body", "said"),
    [
        (result(is_error=True, result="API Error: no"), "API Error: no"),
        (result(subtype="error_max_turns", result=None), "error_max_turns"),
        (result(is_error=True) + result(), "reported an error"),
        ("echo not JSON; echo it broke >&2", "no final result"),
        (result() + "echo it broke >&2; exit 3", "status 3: it broke"),
    ],
)
async def test_a_false_success_fails_with_its_cause(rig, body, said):
    run = await rig.run(stub(rig, body))
    assert (run.ended, run.outcome.text) == (("failed", "crashed"), "")
    assert said in run.outcome.reason


async def test_the_gateways_record_overrules_a_claimed_success(rig, server):
    server.always("m", Status(400))
    assert (await rig.run(stub(rig, ASK_THE_MODEL + result()))).ended == ("failed", "provider")


async def test_an_answer_must_be_what_the_model_said(rig, server):
    server.always("m", "This is wrong.")
    run = await rig.run(stub(rig, ASK_THE_MODEL + result(result=json.dumps(PASS))), answer=VERDICT)
    assert (run.outcome.status, run.outcome.answer) == ("completed", None)


async def test_one_that_lingers_after_its_result_is_ended(rig, monkeypatch):
    monkeypatch.setattr("workers.backends.programs.watch._GRACE_SECONDS", 0.3)
    run = await rig.run(stub(rig, result() + "sleep 1000"))
    assert (run.ended, run.outcome.text) == (("completed", None), "Done.")


async def test_a_long_prompt_arrives_while_the_output_floods(rig):
    flood = "head -c 20971520 /dev/zero | tr '\\0' x; echo; head -c 5000000 /dev/zero >&2\n"
    prompt = "é" * 150 * 1024
    run = await rig.run(stub(rig, flood + "cat > prompt\n" + result()), prompt=prompt)
    assert (run.ended, run.outcome.text) == (("completed", None), "Done.")
    assert (rig.checkout / "prompt").read_text() == prompt
    assert ["skipped a line" in notice.text for notice in run.of(workers.Notice)] == [True]


@pytest.mark.slow
@pytest.mark.parametrize(("then", "cause"), [("sleep 1000", "timeout"), (result(), None)])
async def test_no_detached_grandchild_outlives_the_session(rig, then, cause):
    detach = "(setsid sh -c 'while :; do echo x >> log; sleep 0.01; done' &)\n"
    wait = "until [ -e log ]; do sleep 0.01; done\n"
    async with rig.session(stub(rig, detach + wait + then, timeout=2 if cause else 60)) as session:
        async for _ in session:
            pass
        size = (rig.checkout / "log").stat().st_size
        await trio.sleep(0.2)
        assert (session.outcome.cause, (rig.checkout / "log").stat().st_size) == (cause, size)


async def test_the_probe_launches_it_in_the_sandbox(rig):
    agent = stub(rig, "exec no-such-interpreter")
    async with rig.box(agent) as box:
        with pytest.raises(workers.SetupError, match=r"no-such-interpreter.*sandbox\.read"):
            await workers.probe_agent(agent, box)
