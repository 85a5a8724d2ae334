"""The tool loop, against the ways in which real servers behave."""

import hashlib
import json
import socket
import time
from email.utils import formatdate

import attrs
import pytest
import trio

import workers
from tests.support.model_server import Call, ModelServer, Raw, Reply, Status, Tokens, call
from tests.support.model_server.replies import sse
from tests.workers.rig import KEY, finish
from workers import Notice, Reset, Text, ToolResult

WRITE = call("write_file", path="a.txt", content="new")
COMPLETED = ("completed", None)
PROVIDER = ("failed", "provider")


async def test_a_session_calls_tools_and_each_request_extends_the_last(rig, server):
    server.queue("m", Reply("Writing.", [WRITE, call("read_file", path="a.txt")]), "Done.")
    run = await rig.run(rig.agent(temperature=0, effort="low"))
    assert (run.ended, run.outcome.text, run.outcome.turns) == (COMPLETED, "Done.", 2)
    first, second = server.requests
    assert second.tool_results == ["Wrote 3 bytes to a.txt.", "new"]
    assert second.body.startswith(first.body.removesuffix(b"]}"))
    assert (first.json["temperature"], first.json["reasoning_effort"]) == (0, "low")
    assert first.headers["authorization"] == f"Bearer {KEY}"
    assert run.outcome.usage == workers.Usage(server.billed.input, 0, server.billed.output)
    assert [(r.sha256, r.decision, len(r.attempts)) for r in rig.receipts] == [
        (hashlib.sha256(request.body).hexdigest(), "sent", 1) for request in server.requests
    ]


async def test_only_cr_and_lf_end_a_line(rig, server):
    text = "a\u2028b\u2029c\u0085d\nlast"
    server.queue("m", Reply(text, usage=Tokens(11, 7), bytewise=True))
    run = await rig.run()
    assert run.outcome.text == "".join(event.text for event in run.of(Text)) == text
    assert run.outcome.usage == workers.Usage(11, 0, 7)


@pytest.mark.parametrize("fault", ["cut", "unfinished", "error", "stall", "comments"])
async def test_a_broken_stream_runs_nothing_and_is_retried_and_charged(
    rig, server, fault, quick_retries
):
    server.always("m", Reply("Partial\n", [WRITE], fault=fault))
    idle = 0.4 if fault in ("stall", "comments") else None
    run = await rig.run(rig.agent(model=rig.model(retries=1), idle_timeout=idle))
    assert (run.ended, run.outcome.text, len(run.of(Reset))) == (PROVIDER, "", 1)
    assert not (rig.checkout / "a.txt").exists()
    assert server.requests[0].body == server.requests[1].body
    assert [len(receipt.attempts) for receipt in rig.receipts] == [2]
    assert run.outcome.usage.estimated
    assert run.outcome.usage.input_tokens > 0


@pytest.mark.slow
async def test_a_slow_reply_that_keeps_coming_is_not_idle(rig, server):
    server.queue("m", Reply("x" * 160, pace=0.15))
    assert (await rig.run(rig.agent(idle_timeout=1))).ended == COMPLETED


async def test_a_whole_reply_stands_when_its_connection_then_breaks(rig, server):
    whole = sse({"choices": [{"delta": {"content": "Done."}, "finish_reason": "stop"}]})
    server.queue("m", Raw(whole, cut=True))
    run = await rig.run()
    assert (run.ended, run.outcome.text, run.outcome.usage.estimated) == (COMPLETED, "Done.", True)
    assert run.outcome.usage.output_tokens > 0


@pytest.mark.parametrize(
    "reply",
    [Raw(b""), Raw(b"data: [DONE]\n\n"), Raw(b"<html>"), Raw(b"{}"), Reply(finish="tools")],
)
async def test_nothing_is_never_an_empty_success(rig, server, reply, quick_retries):
    server.always("m", reply)
    run = await rig.run(rig.agent(model=rig.model(retries=2)))
    assert (run.ended, len(server.requests)) == (PROVIDER, 3)


@pytest.mark.parametrize("same", ["call_0", ""])
async def test_repeated_or_empty_call_ids_are_paired_by_our_own(rig, server, same):
    calls = [Call("write_file", {"path": f"{n}", "content": "x"}, id=same) for n in range(5)]
    server.queue("m", *calls, "Done.")
    await rig.run()
    turns = server.requests[-1].json["messages"][2:]
    ids = [message["tool_calls"][0]["id"] for message in turns[::2]]
    assert len(set(filter(None, ids))) == 5
    assert [(message["tool_call_id"], message["content"]) for message in turns[1::2]] == [
        (ids[n], f"Wrote 1 bytes to {n}.") for n in range(5)
    ]


async def test_empty_arguments_and_a_stop_with_calls(rig, server):
    (rig.checkout / "here").touch()
    server.queue("m", Reply(calls=[Call("list_files", ""), Call("run", "")], finish="stop"), "Ok.")
    assert (await rig.run()).ended == COMPLETED
    listed, refused = server.requests[1].tool_results
    assert listed == "here"
    assert "`command` is required" in refused


@pytest.mark.parametrize(
    "reply",
    [
        Reply(calls=[Call("write_file", '{"path": "a.txt", "content": "ne')], finish="length"),
        Reply(calls=[WRITE, Call("write_file", '{"path": "a.txt", "con')], finish="stop"),
        Reply(calls=[WRITE], finish="length"),
        Reply("I have fini", finish="length"),
    ],
)
async def test_a_cut_turn_is_not_repaired_or_run(rig, server, reply):
    server.queue("m", reply, "Done.")
    assert (await rig.run()).outcome.text == "Done."
    assert not (rig.checkout / "a.txt").exists()
    messages = server.requests[1].json["messages"]
    assert "cut off" in messages[-1]["content"]
    for replayed in messages[2].get("tool_calls", []):
        assert isinstance(json.loads(replayed["function"]["arguments"]), dict)


async def test_bad_unicode_is_replaced_before_it_enters_history(rig, server):
    calls = [
        call("run", command=r"printf 'a\377b'"),
        call("write_file", path="f", content="\ud800"),
    ]
    server.queue("m", Reply("lone \ud800", calls), "Done \udc00")
    run = await rig.run(history=rig.folder / "history")
    assert run.outcome.text == "Done \ufffd"
    assert server.requests[1].tool_results[0].startswith("a\ufffdb")
    assert (rig.checkout / "f").read_text() == "\ufffd"
    assert "lone \ufffd" in (rig.folder / "history").read_text()
    assert json.dumps([attrs.asdict(event) for event in run.events], ensure_ascii=False).encode()


async def test_loopback_ignores_proxies(rig, server, monkeypatch):
    with ModelServer() as proxy:
        proxy.always("*", Status(502))
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            rig.environ[name] = proxy.root
            monkeypatch.setenv(name, proxy.root)
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.delenv("NO_PROXY", raising=False)
        server.queue("m", "Done.")
        assert ((await rig.run()).ended, proxy.requests) == (COMPLETED, [])


async def test_a_hosted_error_body_is_hidden_and_a_local_one_is_masked(rig, server):
    refusal = Status(400, f"echo {KEY}", "bad_thing", {"x-request-id": "req_1"})
    server.always("m", refusal)
    assert "echo [masked:" in (await rig.run()).outcome.reason
    rig.environ["http_proxy"] = server.root  # so that the name below is never looked up
    run = await rig.run(rig.agent(model=rig.model(base_url="http://hosted.invalid")))
    assert server.requests[1].path == "http://hosted.invalid/v1/chat/completions"
    assert run.outcome.reason == (
        "model m failed (request): HTTP 400, bad_thing, request req_1; "
        "`--show-provider-errors` shows what the provider said"
    )


@pytest.mark.slow
async def test_a_short_retry_after_is_honoured_and_shown(rig, server, quick_retries):
    server.queue(
        "m",
        Status(429, headers={"retry-after": "1"}),
        lambda _: Status(429, headers={"retry-after": formatdate(time.time() + 3, usegmt=True)}),
        "Done.",
    )
    began = trio.current_time()
    run = await rig.run(rig.agent(model=rig.model(retries=2)))
    seconds, date = (reset.wait for reset in run.of(Reset))
    assert (run.ended, seconds) == (COMPLETED, 1)
    assert 0.5 < date <= 3
    assert trio.current_time() - began > 1.5
    assert not run.outcome.usage.estimated


@pytest.mark.parametrize(
    ("reply", "cause", "said"),
    [
        (Status(429, headers={"retry-after": "864000"}), "provider", "resets at"),
        (Status(429, code="insufficient_quota"), "provider", "quota"),
        (Status(401), "provider", "check its key"),
        (Status(307, headers={"location": "/v2/chat/completions"}), "provider", "HTTP 307"),
        (Status(400, code="context_length_exceeded"), "context", "context overflow"),
    ],
)
async def test_what_a_retry_cannot_mend_is_sent_once_and_free(rig, server, reply, cause, said):
    server.always("m", reply)
    run = await rig.run(rig.agent(model=rig.model(retries=4)))
    assert (run.ended, len(server.requests)) == (("failed", cause), 1)
    assert said in run.outcome.reason
    assert run.outcome.usage == workers.Usage()


async def test_a_refused_loopback_connection_is_not_retried(rig):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        model = rig.model(base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}", retries=4)
        run = await rig.run(rig.agent(model=model))
    assert (run.ended, run.of(Reset)) == (PROVIDER, [])
    assert "is its server running" in run.outcome.reason


async def test_the_context_budget_refuses_before_sending(rig, server):
    run = await rig.run(rig.agent(context_budget=2000), prompt="word " * 4000)
    assert (run.ended, server.requests) == (("failed", "context"), [])
    assert "context budget" in run.outcome.reason
    assert "2000" in run.outcome.reason
    assert [(r.decision, r.reasons) for r in rig.receipts] == [("refused", ("context",))]


async def test_the_estimate_is_corrected_by_reported_usage(rig, server):
    server.queue("m", Reply(calls=[WRITE], usage=Tokens(1995, 5)), "Done.")
    run = await rig.run(rig.agent(context_budget=2000))
    assert (run.ended, len(server.requests)) == (("failed", "context"), 1)


@pytest.mark.parametrize("paths", ["a", "ab"])
async def test_a_loop_gets_one_warning_and_is_then_stopped(rig, server, paths):
    server.always("m", lambda request: call("read_file", path=paths[request.number % len(paths)]))
    run = await rig.run()
    assert (run.ended, len(run.of(Notice))) == (("failed", "stuck"), 1)
    assert server.requests[-1].text.count("You keep making the same calls") == 1


async def test_repeats_whose_results_change_go_on_to_max_turns(rig, server):
    server.always("m", call("run", command="echo x >> log; wc -l log"))
    run = await rig.run(rig.agent(max_turns=12))
    assert (run.ended, run.of(Notice), len(server.requests)) == (("failed", "turns"), [], 12)


async def test_a_hung_session_times_out(rig, server):
    server.queue("m", Reply(fault="stall"))
    assert (await rig.run(rig.agent(timeout=0.3))).ended == ("failed", "timeout")


async def test_steering_is_read_even_after_a_last_turn(rig, server):
    server.queue("m", Reply("Done.", delay=0.5), "Done again.")
    async with rig.session() as session:
        await trio.to_thread.run_sync(server.wait_for, "m")
        await session.send("Also do this.")
        run = await finish(session)
        with pytest.raises(workers.SteeringRefused):
            await session.send("Too late.")
    assert run.outcome.text == "Done again."
    assert server.requests[1].json["messages"][-1] == {"role": "user", "content": "Also do this."}


async def test_an_aborted_session_resumes_from_its_history(rig, server):
    history = rig.folder / "sessions/history.jsonl"
    server.queue("m", [call("run", command=f"echo {KEY}"), call("run", command="sleep 100")], "Ok.")
    async with rig.session(history=history) as session:
        async for event in session:
            if isinstance(event, ToolResult):
                session.abort()
    assert session.outcome.status == "aborted"
    assert KEY not in history.read_text()
    history.write_bytes(history.read_bytes() + b'{"kind": "resu')
    for _ in range(2):  # the second time it has ended, and costs nothing
        run = await rig.run(history=history)
        assert (run.outcome.text, run.outcome.turns, len(server.requests)) == ("Ok.", 2, 2)
    kept, interrupted = server.requests[1].tool_results
    assert "[exit status 0]" in kept
    assert "interrupted" in interrupted


async def test_an_error_of_the_caller_leaves_as_itself(rig, server):
    server.queue("m", Reply(fault="stall"))
    with pytest.raises(KeyError):
        async with rig.session() as session:
            raise KeyError
    assert session.outcome.status == "aborted"


async def test_a_resume_repeats_only_what_is_safe_to_repeat(rig, server):
    history = rig.folder / "sessions/history.jsonl"
    names = ("first", "after-the-command")
    first, last = (call("write_file", path=name, content="") for name in names)
    server.queue("m", [first, call("run", command="touch ran"), last], "Ok.", "Ok.")
    await rig.run(history=history)
    lines = history.read_text().splitlines(keepends=True)
    history.write_text("".join(lines[:-4]))  # as if it was killed before any result
    for name in (*names, "ran"):
        (rig.checkout / name).unlink()
    await rig.run(history=history)
    assert [name for name in (*names, "ran") if (rig.checkout / name).exists()] == ["first"]
    assert ["interrupted" in text for text in server.requests[-1].tool_results] == [
        False,
        True,
        True,
    ]


def test_a_model_that_takes_no_tools_on_chat_is_refused_unless_it_needs_none(rig):
    model = workers.resolve_model("gpt-6.2-sol", {}, {})
    with pytest.raises(workers.SetupError, match="api: responses"):
        rig.agent(model=model)
    assert rig.agent("single", model=model).model == model
