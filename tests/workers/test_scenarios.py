"""One suite of sessions, on all four wires, against a server as strict as a real one."""

import base64

import pytest
import trio

import workers
from tests.support.model_server import Call, Reply, Status, Tokens, call
from tests.workers.rig import KEY, PASS, VERDICT, finish
from tests.workers.wires import APIS, COMPLETED, PDF, PNG, extends, is_fold
from workers import Attachment, Notice, Reset, Text, ToolResult
from workers.wire.registry import WIRES

WRITE = call("write_file", path="a.txt", content="new")
READ = call("read_file", path="a.txt")
# It has the shape of a key, and must go back all the same.
SIGNATURE = "AIza" + "Sy0made0up0signature0like0a0key0123" + "0"


@pytest.fixture(params=APIS)
def api(request, server):
    server.strict = True
    yield request.param
    assert [r.objection for r in server.requests if r.objection] == []


@pytest.fixture
def agent(rig, api):
    def make(backend="http", model=None, **settings):
        return rig.agent(backend, model=rig.model(api=api, **model or {}), **settings)

    return make


async def test_parallel_calls_with_text_and_reasoning(rig, server, agent):
    server.queue("m", Reply("Writing it.\n", [WRITE, READ], reasoning="Let me think."), "Done.")
    run = await rig.run(agent())
    assert (run.ended, run.outcome.text) == (COMPLETED, "Done.")
    assert run.of(Text) == [Text("Let me think.", True), Text("Writing it.\n"), Text("Done.")]
    first, second = server.requests
    assert second.tool_results == ["Wrote 3 bytes to a.txt.", "new"]
    assert "Let me think." in second.text or "c2lnbmVk" in second.text  # or its signature
    assert extends(second, first)
    assert any(KEY in value for value in first.headers.values())


async def test_cached_tokens_are_counted_once(rig, server, agent):
    server.queue("m", Reply("Done.", usage=Tokens(1000, 100, cached=400), reasoning="Hm."))
    run = await rig.run(agent(model={"price": {"input": 10, "output": 50, "cached": 1}}))
    cost = pytest.approx((600 * 10 + 400 * 1 + 100 * 50) / 1e6)
    assert run.outcome.usage == workers.Usage(1000, 400, 100, cost)


async def test_missing_usage_is_a_labelled_estimate(rig, server, agent):
    server.queue("m", Reply("Done.", usage=None))
    usage = (await rig.run(agent())).outcome.usage
    assert (usage.estimated, usage.input_tokens > 0, usage.output_tokens > 0) == (True, True, True)


async def test_text_survives_being_sent_a_byte_at_a_time(rig, server, agent):
    text = "a\u2028b\u2029c\u0085d\n語"
    server.queue("m", Reply(text, bytewise=True))
    assert (await rig.run(agent())).outcome.text == text


@pytest.mark.parametrize("fault", ["cut", "unfinished", "error"])
async def test_a_broken_stream_is_void_and_sent_again(rig, server, agent, fault, quick_retries):
    server.queue("m", Reply("Partial\n", [WRITE], fault=fault), "Done.")
    run = await rig.run(agent(model={"retries": 1}))
    assert (run.ended, len(run.of(Reset)), run.of(ToolResult)) == (COMPLETED, 1, [])
    assert server.requests[0].body == server.requests[1].body


@pytest.mark.parametrize("calls", [[], [Call("write_file", '{"path": "a.txt", "content": "n')]])
async def test_a_turn_cut_at_the_limit_runs_nothing(rig, server, agent, calls):
    server.queue("m", Reply(calls=calls, reasoning="Long thoughts", finish="length"), "Done.")
    assert (await rig.run(agent())).outcome.text == "Done."
    assert not (rig.checkout / "a.txt").exists()
    first, second = server.requests
    assert "cut off" in second.text or second.max_output > first.max_output


async def test_a_refusal_is_an_answer_with_a_caveat_and_never_a_verdict(rig, server, agent):
    server.always("m", Reply('{"verdict": "pass"}', finish="refusal"))
    worker = await rig.run(agent(model={"retries": 3}))
    assert (worker.ended, len(server.requests)) == (COMPLETED, 1)
    assert "declined" in worker.outcome.reason
    assert (await rig.run(agent(), answer=VERDICT)).outcome.answer is None


async def test_verdicts_by_tool_and_in_one_request(rig, server, agent):
    server.queue("m", call("verdict", **PASS), '{"verdict": "fail"}')
    assert (await rig.run(agent(), answer=VERDICT)).outcome.answer == PASS
    assert (await rig.run(agent("single"), answer=VERDICT)).outcome.answer == {"verdict": "fail"}
    assert (server.requests[1].stream, server.requests[1].tools) == (False, [])


async def test_repeated_call_ids_are_still_paired(rig, server, agent):
    calls = [Call("write_file", {"path": str(n), "content": "x"}, id="same") for n in range(4)]
    server.queue("m", calls[:2], *calls[2:], "Done.")
    await rig.run(agent())
    assert server.requests[-1].tool_results == [f"Wrote 1 bytes to {n}." for n in range(4)]


async def test_images_and_pdf_are_shown_and_not_counted_as_text(rig, server, agent):
    picture = PNG + bytes(400_000)
    (rig.checkout / "shot.png").write_bytes(picture)
    files = (Attachment("a.pdf", "application/pdf", PDF), Attachment("n.md", "text/plain", b"Note"))
    server.queue("m", [call("read_file", path="shot.png"), call("list_files")], "Done.")
    run = await rig.run(agent(context_budget=16_000), attachments=files)
    first, second = server.requests
    assert (run.ended, run.of(Notice)) == (COMPLETED, [])
    assert base64.b64encode(PDF) in first.body
    assert "# Context: n.md\n\n```\nNote\n```" in first.text
    assert base64.b64encode(picture) in second.body


async def test_an_overflow_is_folded_away_or_else_ends_the_session(rig, server, api, agent):
    passthrough = WIRES[api].passthrough
    overflow = Status(400, body=passthrough.error(400, passthrough.overflow(9, 8)))
    long = [call("run", command=f"seq {n} 900") for n in range(4)]
    server.queue("m", *long, overflow, "A summary.", "Done.", overflow)
    assert (await rig.run(agent())).ended == COMPLETED
    assert is_fold(server.requests[5])
    assert len(server.requests[6].body) < 0.7 * len(server.requests[4].body)
    assert (await rig.run(agent())).ended == ("failed", "context")


async def test_a_cancelled_session_resumes_with_its_signatures_and_its_prefix(rig, server, agent):
    history, model = rig.folder / "history", {"name": "claude-next"}
    leak = Reply(calls=[call("run", command=f"echo {KEY}")], reasoning="A", signature=SIGNATURE)
    steps = [Reply(calls=[call("run", command=f"echo {n}")], reasoning="B") for n in range(8)]
    server.queue("*", leak, *steps[:4], Reply(fault="stall"), *steps[4:], "Done.")
    async with rig.session(agent(model=model), history=history) as session:
        await trio.to_thread.run_sync(server.wait_for, "claude-next", 6)
        session.abort()
        assert (await finish(session)).ended == ("aborted", None)
    run = await rig.run(agent(model=model), history=history, id="s2")
    assert (run.ended, run.outcome.turns) == (COMPLETED, 10)
    assert all(map(extends, server.requests[1:], server.requests))
    last = server.requests[-1]
    assert KEY not in last.text + history.read_text()
    assert "[masked:" in last.tool_results[0]
    assert SIGNATURE in last.text or last.path.endswith("completions")  # which signs nothing


async def test_folds_keep_calls_with_their_results(rig, server, agent):
    def reply(request):
        if is_fold(request):
            return f"Summary {request.number}."
        calls = [call("run", command=f"seq {request.number} {n}50") for n in (1, 2, 3)]
        return Reply(calls=calls, reasoning="Go on.") if request.number < 16 else "Done."

    server.always("*", reply)
    run = await rig.run(agent(model={"name": "claude-next"}, context_budget=5000))
    *_, earlier, latest = filter(is_fold, server.requests)
    assert run.ended == COMPLETED
    assert f"Summary {earlier.number}." in latest.text
    assert f"Summary {latest.number}." in server.requests[-1].text
    assert f"Summary {earlier.number}." not in server.requests[-1].text
    assert all(r.tool_results for r in server.requests[1:] if not is_fold(r))


@pytest.mark.parametrize("other", APIS)
async def test_history_is_replayed_on_a_fallback_of_any_api(rig, server, agent, other):
    odd = Call("write_file", WRITE.arguments, id="functions.write_file:0")
    thought = Reply("So.", [odd, READ], reasoning="Private.", signature="c2VhbGVk")
    server.queue("m", thought, Status(503))
    server.queue("spare", "Done.")
    spare = workers.resolve_model("spare", {}, {"api": other, "base_url": server.url})
    assert (await rig.run(agent(fallback=(spare,)))).ended == COMPLETED
    [request] = server.requests_for("spare")
    assert request.tool_results == ["Wrote 3 bytes to a.txt.", "new"]
    assert not any(text in request.text for text in ("Private.", "c2VhbGVk", odd.id))
