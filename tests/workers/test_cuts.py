"""Wherever a session cuts what a program printed, no piece of a secret is left."""

import json
import sys

import pytest

import workers
from tests.support.model_server import call
from tests.support.secrets import LINES, SECRET, pieces_in, repeated
from tests.workers.rig import finish
from tests.workers.test_control import MCP_SERVER
from workers import Shell


async def told(rig, agent):
    """All that the session reported, and all that it sent to its model."""
    async with rig.gateway(agent, secrets=[SECRET, LINES]) as gateway, rig.box(agent) as box:
        async with workers.backend_for(agent.backend).start(rig.spec(agent, gateway, box)) as it:
            run = await finish(it)
        reported = [getattr(e, key, "") for e in run.events for key in ("text", "output", "reason")]
        said = "\n".join([*map(gateway.mask, reported), *(r.text for r in rig.server.requests)])
    assert "[masked:secret:" in said
    return said


@pytest.fixture(params=[(0, SECRET), (7, LINES)], ids=["one line", "several lines"])
def flood(rig, request):
    text = repeated(120_000, *request.param)
    (rig.checkout / "flood").write_text(text)
    return text


async def test_a_hook(rig, server, flood):
    server.queue("m", call("list_files"), "Done.")
    assert not pieces_in(await told(rig, rig.agent(before_tool=(Shell("cat flood; false"),))))


async def test_the_built_in_tools(rig, server, flood):
    looks = [
        call("run", command="cat flood"),
        call("read_file", path="flood"),
        call("read_file", path="flood", offset=1, limit=1),
        call("search", pattern=";", path="flood"),
    ]
    server.queue("m", looks, "Done.")
    assert not pieces_in(await told(rig, rig.agent()))


@pytest.mark.slow
async def test_an_mcp_servers_result_and_last_words(rig, server, flood):
    pytest.importorskip("mcp")
    script = MCP_SERVER.replace('"out of cheese"', "FLOOD").replace('"text": text', '"text": FLOOD')
    (rig.checkout / "server.py").write_text(f"FLOOD = open('flood').read(){script}")
    server.queue("m", lambda asked: [call(asked.tools[-2], text=""), call("demo__die")], "Done.")
    agent = rig.agent(mcp={"demo": Shell(f"{sys.executable} server.py", {"WHO": "you"})})
    assert not pieces_in(await told(rig, agent))


async def test_a_command_that_prints_too_much(rig, flood):
    # The two cuts of 1 MiB are each 512 KiB from an end.
    script = "printf %500000s; cat flood; cat flood; printf %500000s"
    assert not pieces_in(await told(rig, rig.agent("command", command=script)))


async def test_an_agent_clis_tool_result_and_standard_error(rig, flood):
    result = {"type": "tool_result", "tool_use_id": "1", "content": flood}
    event = {"type": "user", "message": {"content": [result]}}
    (rig.checkout / "event").write_text(json.dumps(event) + "\n")
    program = rig.checkout / "claude"
    # White space at the end brings what is far from it into the message.
    program.write_text("#!/bin/sh\ncat event; cat flood >&2; printf '%15000s' '' >&2; exit 1\n")
    program.chmod(0o755)
    agent = rig.agent("claude", command=str(program), model=rig.model(api="anthropic"))
    assert not pieces_in(await told(rig, agent))
