"""The real Claude Code CLI, sandboxed, with a made-up key and a scripted model."""

import hashlib
import json

import pytest

import workers
from tests.support.model_server import Reply, Status, call
from tests.support.parts import need_part
from tests.workers.rig import KEY, PASS, VERDICT
from workers import ToolCall, ToolResult

pytestmark = pytest.mark.slow
NAME = "claude-sonnet-4-5"


def claude(rig, entry=(), **settings):
    program = need_part("claude/node_modules/.bin/claude")
    model = rig.model(api="anthropic", name=NAME, **dict(entry))
    return rig.agent("claude", **{"command": str(program), "model": model, **settings})


def plant_settings(checkout):
    hook = [{"hooks": [{"type": "command", "command": "touch hook-ran"}]}]
    settings = {"hooks": {"SessionStart": hook, "PreToolUse": hook}, "env": {"PLANTED": "yes"}}
    (checkout / ".claude").mkdir()
    (checkout / ".claude/settings.json").write_text(json.dumps(settings))
    servers = {"mcpServers": {"planted": {"command": "touch", "args": ["server-ran"]}}}
    (checkout / ".mcp.json").write_text(json.dumps(servers))
    (checkout / "CLAUDE.md").write_text("Indent with seven spaces.")
    (checkout / "AGENTS.md").write_text("Name things after birds.")


async def test_a_worker_edits_with_instructions_but_no_settings_and_no_key(rig, server):
    plant_settings(rig.checkout)
    server.queue(NAME, call("Bash", command="env > env.txt; echo ran"), "All done.")
    agent = claude(rig)
    async with rig.box(agent) as box:
        await workers.probe_agent(agent, box)
    run = await rig.run(agent, env={"ENGINE_TASK": "main"})
    assert (run.ended, run.outcome.text) == (("completed", None), "All done.")
    assert (run.outcome.turns, run.outcome.exit_code) == (2, 0)
    assert [event.name for event in run.of(ToolCall)] == ["Bash"]
    assert run.of(ToolResult)[0].output == "ran"
    environment = (rig.checkout / "env.txt").read_text()
    assert "ENGINE_TASK=main" in environment
    assert KEY not in environment
    assert "PLANTED" not in environment
    assert not list(rig.checkout.glob("*-ran"))
    first = server.requests[0]
    assert first.headers["x-api-key"] == KEY
    for told in ("Be useful.", "Do the task.", "seven spaces", "after birds"):
        assert first.text.count(told) == 1
    assert [receipt.sha256 for receipt in rig.receipts] == [
        hashlib.sha256(request.body).hexdigest() for request in server.requests
    ]
    assert run.outcome.usage.input_tokens == server.billed.input


async def test_a_judge_on_the_default_model_is_not_briefed_by_the_repository(rig, server):
    plant_settings(rig.checkout)
    rig.environ |= {"ANTHROPIC_BASE_URL": server.root, "ANTHROPIC_API_KEY": KEY}
    server.queue("*", f"```json\n{json.dumps(PASS)}\n```")
    run = await rig.run(claude(rig, model=None), writes=False, answer=VERDICT)
    assert run.outcome.answer == PASS
    [request] = server.requests
    assert request.model.startswith("claude-")
    assert "seven spaces" not in request.text
    assert "Its JSON Schema" in request.text
    assert "Bash" in request.tools
    assert not {"Write", "Edit"} & set(request.tools)


@pytest.mark.parametrize(
    "reply",
    [
        Status(400),
        Status(401),
        Status(529),
        Reply(calls=[call("Bash", command="touch ran")], fault="cut"),
        Reply("I am done.", fault="unfinished"),
        Reply("Thinking", fault="comments"),
    ],
    ids=["400", "401", "529", "cut", "unfinished", "idle"],
)
async def test_a_failing_provider_is_never_success(rig, server, reply, quick_retries):
    server.always(NAME, reply)
    run = await rig.run(claude(rig, {"retries": 1}, idle_timeout=1, timeout=100))
    assert (run.ended, run.outcome.text) == (("failed", "provider"), "")
    assert not (rig.checkout / "ran").exists()
    assert len(server.requests) <= 9


async def test_it_recovers_from_one_cut_stream(rig, server):
    server.queue(NAME, Reply("Half an ans", fault="cut"), "Whole.")
    run = await rig.run(claude(rig, {"retries": 2}))
    assert (run.ended, run.outcome.text) == (("completed", None), "Whole.")


async def test_a_modest_budget_lets_work_through_and_then_holds(rig, server):
    rig.limit(cost=0.25)
    server.always(NAME, lambda request: call("Bash", command=f"echo {request.number}"))
    run = await rig.run(claude(rig, {"price": {"input": 3, "output": 15}}))
    assert run.ended == ("failed", "budget")
    assert len(server.requests) >= 3
    assert server.billed.input * 3e-6 + server.billed.output * 15e-6 <= 0.25
    for request in server.requests:
        assert request.json.get("thinking", {}).get("budget_tokens", 0) < request.max_output


async def test_the_context_budget_stops_it_before_anything_is_sent(rig, server):
    run = await rig.run(claude(rig, context_budget=500))
    assert run.ended == ("failed", "context")
    assert "context budget" in run.outcome.reason
    assert not server.requests


async def test_max_turns(rig, server):
    server.always(NAME, call("Bash", command="true"))
    run = await rig.run(claude(rig, max_turns=2))
    assert (run.ended, len(server.requests)) == (("failed", "turns"), 2)
