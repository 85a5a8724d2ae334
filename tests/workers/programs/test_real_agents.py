"""The real CLIs and ACP agents, sandboxed, with a made-up key and a scripted model."""

import json
import re

import pytest
import trio

import workers
from tests.support.model_server import Reply, Status, call
from tests.workers.gateway.door import GITHUB
from tests.workers.programs.agents import AGENTS, CLIS
from tests.workers.rig import KEY, PASS, VERDICT

pytestmark = pytest.mark.slow
CLAUDE = CLIS["claude"]


@pytest.mark.parametrize("fault", ["400", "cut", "budget"])
@pytest.mark.parametrize("name", AGENTS)
async def test_a_failure_is_never_success(rig, server, name, fault):
    agent = AGENTS[name]
    if fault == "budget":
        rig.limit(tokens=1000)
    torn = Reply("I am done.", [agent.runs("touch ran")], fault="cut")
    server.always("*", Status(400) if fault == "400" else agent.does(torn))
    run = await rig.run(rig.real(agent))
    cause = "budget" if fault == "budget" else "provider"
    assert (run.ended, run.outcome.text) == (("failed", cause), ""), run.outcome
    assert bool(server.requests) == (fault != "budget")
    assert len(server.requests) <= 9


@pytest.mark.parametrize(
    ("name", "reply", "cause"),
    [
        ("kimi", Reply("I am done.", fault="unfinished"), "provider"),
        ("gemini", Reply("I am do", finish="length"), "crashed"),
        ("claude", Reply("Thinking", fault="comments"), "provider"),
    ],
    ids=["unfinished", "length", "idle"],
)
async def test_what_a_cli_would_take_for_success_or_wait_for(rig, server, name, reply, cause):
    server.always("*", reply)
    run = await rig.run(rig.real(CLIS[name], idle_timeout=1 if name == "claude" else None))
    assert run.ended == ("failed", cause)


async def test_it_recovers_from_one_cut_stream(rig, server):
    server.queue("*", Reply("Half an ans", fault="cut"), "Whole.")
    run = await rig.run(rig.real(CLAUDE, {"retries": 2}))
    assert (run.ended, run.outcome.text) == (("completed", None), "Whole.")


@pytest.mark.parametrize("name", [name for name in CLIS if name != "codex"])
async def test_a_judge_has_only_its_tools_and_takes_a_long_prompt(rig, server, name):
    agent, prompt = CLIS[name], "Judge this: ${cwd}\n@@ -1 +1 @@\n" + "word " * 40_000 + "end"
    denied = ("run(touch*)",) if name in ("claude", "opencode") else ()
    attempt = [agent.runs("touch denied")] if denied else []
    server.always("*", agent.does(*attempt, f"```json\n{json.dumps(PASS)}\n```"))
    role = rig.real(agent, allow=("run", "read_file", "write_file"), deny=denied)
    run = await rig.run(role, writes=False, answer=VERDICT, prompt=prompt)
    assert run.outcome.answer == PASS, run.outcome
    request = server.requests[0]
    assert prompt in request.text
    assert "Its JSON Schema" in request.text
    assert [tool for tool in request.tools if "read" not in tool.lower()] == [agent.shell[0]]
    assert not list(rig.checkout.iterdir())


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
async def test_it_resumes_in_a_new_sandbox_from_a_record_that_holds_no_secret(rig, server, name):
    agent, history = CLIS[name], rig.folder / "history"
    (rig.checkout / "notes").write_text(f"The bird is a wren. {GITHUB}")
    look = Reply(calls=[agent.runs("cat notes")], reasoning="Let me look.")
    server.queue("*", look, Reply(fault="stall"), "Done.")
    role = rig.real(agent, **({"effort": "low"} if name == "codex" else {}))
    async with rig.session(role, history=history):
        with trio.fail_after(200):
            while len(server.requests) < 2 or not (
                history.exists() and "wren" in history.read_text()
            ):
                await trio.sleep(0.05)
    assert GITHUB not in history.read_text()
    run = await rig.run(role, history=history)
    assert (run.outcome.text, run.outcome.turns) == ("Done.", 2), run.events
    assert any("wren" in result for result in server.requests[-1].tool_results)
    assert name != "codex" or server.requests[0].json["reasoning"]["effort"] == "low"


async def test_a_file_that_is_rewritten_keeps_its_secret_and_one_with_a_key_is_not(rig, server):
    def rewrite(name):
        def reply(request):
            line = re.search(r"token = \S+", request.tool_results[-1])[0]
            return call("Bash", command=f"printf '%s\\nadded\\n' '{line}' > {name}")

        return CLAUDE.runs(f"cat {name}"), reply

    (rig.checkout / "a").write_text(f"token = {GITHUB}\n")
    (rig.checkout / "b").write_text(f"token = {KEY}\n")
    server.queue("*", *rewrite("a"), *rewrite("b"), "Done.")
    assert (await rig.run(rig.real(CLAUDE))).ended == ("completed", None)
    assert (rig.checkout / "a").read_text() == f"token = {GITHUB}\nadded\n"
    assert (rig.checkout / "b").read_text() == f"token = {KEY}\n"
    assert "edit around" in server.requests[-1].text
    assert not any(GITHUB in request.text or KEY in request.text for request in server.requests)


async def test_a_subscription_is_served_through_the_gateway_on_the_default_model(rig, server):
    rig.environ |= {"ANTHROPIC_BASE_URL": server.root, "CLAUDE_CODE_OAUTH_TOKEN": KEY}
    server.queue("*", CLAUDE.runs("env > env"), "Done.")
    run = await rig.run(rig.real(CLAUDE, model=None, login=True))
    assert (run.outcome.text, run.outcome.usage.cost_usd) == ("Done.", None)
    assert run.outcome.usage.input_tokens == server.billed.input
    first = server.requests[0]
    assert (first.headers["authorization"], first.model[:7]) == (f"Bearer {KEY}", "claude-")
    assert "oauth" in first.headers["anthropic-beta"]
    assert KEY not in (rig.checkout / "env").read_text()


async def test_a_modest_budget_lets_work_through_and_then_holds(rig, server):
    rig.limit(cost=0.25)
    server.always("*", lambda request: CLAUDE.runs(f"echo {request.number}"))
    run = await rig.run(rig.real(CLAUDE, {"price": {"input": 3, "output": 15}}))
    assert run.ended == ("failed", "budget")
    assert len(server.requests) >= 3
    assert server.billed.input * 3e-6 + server.billed.output * 15e-6 <= 0.25
    for request in server.requests:
        assert request.json.get("thinking", {}).get("budget_tokens", 0) < request.max_output


async def test_over_the_context_budget_it_compacts_and_goes_on(rig, server):
    def reply(request):
        if "<summary>" in request.text and "so far: wren" not in request.text:
            return "<summary>so far: wren</summary>"
        flood = CLAUDE.runs(f"seq {request.number}0000 {request.number}4000")
        return "Done." if "so far: wren" in request.text else flood

    server.always("*", reply)
    run = await rig.run(rig.real(CLAUDE, context_budget=36_000))
    assert (run.ended, run.outcome.text) == (("completed", None), "Done."), run.outcome
    assert ("context",) in [receipt.reasons for receipt in rig.receipts]
    assert max(event.usage.input_tokens for event in run.of(workers.Spent)) <= 36_000


async def test_a_context_budget_that_nothing_fits_stops_it(rig, server):
    run = await rig.run(rig.real(CLAUDE, context_budget=500))
    assert (run.ended, server.requests) == (("failed", "context"), [])


async def test_max_turns(rig, server):
    server.always("*", CLAUDE.runs("true"))
    run = await rig.run(rig.real(CLAUDE, max_turns=2))
    assert (run.ended, len(server.requests)) == (("failed", "turns"), 2)


async def test_codex_judges_on_its_default_model_whose_tools_come_in_another_form(rig, server):
    rig.environ |= {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": KEY}
    server.always("*", json.dumps(PASS))
    run = await rig.run(rig.real(CLIS["codex"], model=None), writes=False, answer=VERDICT)
    assert run.outcome.answer == PASS, run.outcome
    [request] = server.requests
    assert request.model.startswith("gpt-")
    assert "exec" in request.tools
    assert "spawn_agent" not in request.text
    assert not [tool for tool in request.tools if "agent" in tool]
