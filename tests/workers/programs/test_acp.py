"""The ACP client, with a stub agent that bends the protocol."""

import json

import pytest

from tests.workers.rig import PASS, VERDICT
from workers import ToolCall, ToolResult

AGENT = """#!/usr/bin/env python3
import json, sys

def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)

def hear():
    heard.append(json.loads(sys.stdin.readline()))
    json.dump(heard, open("heard.json", "w"))
    return heard[-1]

def update(kind, /, **fields):
    send(method="session/update", params={"update": {"sessionUpdate": kind, **fields}})

def say(text):
    for character in text:
        update("agent_message_chunk", content={"type": "text", "text": character})

heard = []
send(id=hear()["id"], result={"protocolVersion": VERSION})
send(id=hear()["id"], result={"sessionId": "s"})
prompt = hear()["id"]
"""
WORK = f"""
say("Let me see.")
update("tool_call", toolCallId="t", kind="edit", title="Edit", status="pending")
kinds = ("allow_always", "reject_once", "allow_once")
options = [{{"kind": kind, "optionId": kind[::-1]}} for kind in kinds]
asked = {{"toolCall": {{"toolCallId": "t"}}, "options": options}}
send(id=prompt, method="session/request_permission", params=asked)
hear()
send(id="x", method="fs/read_text_file", params={{"path": "a"}})
hear()
update("tool_call_update", toolCallId="t", rawInput={{"path": "a"}})
done = [{{"type": "content", "content": {{"type": "text", "text": "Edited."}}}}]
update("tool_call_update", toolCallId="t", status="completed", content=done)
say({json.dumps(PASS)!r})
send(id=prompt, result={{"stopReason": "end_turn"}})
sys.stdin.read()
"""


def acp(rig, then, version=1):
    return rig.stub("acp", AGENT.replace("VERSION", str(version)) + then)


@pytest.mark.parametrize(("writes", "choice"), [(True, "allow_once"), (False, "reject_once")])
async def test_a_whole_turn(rig, writes, choice):
    (rig.checkout / "AGENTS.md").write_text("Name things after birds.")
    run = await rig.run(acp(rig, WORK), writes=writes, answer=VERDICT, prompt="é" * 200_000)
    assert (run.outcome.answer, run.outcome.exit_code) == (PASS, 0)
    assert run.of(ToolCall) == [ToolCall("t", "edit", {"path": "a"})]
    assert run.of(ToolResult) == [ToolResult("t", "edit", "Edited.")]
    _, new, prompt, permission, reading = json.loads((rig.checkout / "heard.json").read_text())
    assert new["params"] == {"cwd": str(rig.checkout), "mcpServers": []}
    text = prompt["params"]["prompt"][0]["text"]
    assert (text.endswith("é" * 200_000), "after birds" in text) == (True, writes)
    assert permission["result"]["outcome"] == {"outcome": "selected", "optionId": choice[::-1]}
    assert reading["error"]["code"] == -32601


async def test_a_refusal_is_never_an_answer(rig):
    run = await rig.run(acp(rig, WORK.replace("end_turn", "refusal")), answer=VERDICT)
    assert (run.outcome.status, run.outcome.answer) == ("completed", None)
    assert "declined" in run.outcome.reason


@pytest.mark.parametrize(
    ("then", "version", "said"),
    [
        ("send(id=prompt, error={'code': -32603, 'message': 'It broke'})", 1, "It broke"),
        ("send(id=prompt, result={'stopReason': 'max_tokens'})", 1, "max_tokens"),
        ("send(id=99, result={'stopReason': 'end_turn'})", 1, "no final result"),
        ("send(id=prompt, result={'stopReason': 'end_turn'}); sys.exit(4)", 1, "status 4"),
        ("", 7, "version 1"),
    ],
)
async def test_anything_but_a_finished_turn_fails(rig, then, version, said):
    run = await rig.run(acp(rig, f"say('Done.')\n{then}", version))
    assert (run.ended, run.outcome.text) == (("failed", "crashed"), "")
    assert said in run.outcome.reason
