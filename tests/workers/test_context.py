"""Sessions of any length: folds, windows, silent truncation, and saved history."""

import json

import pytest
import trio

from tests.bench.prefix import measure
from tests.support.model_server import Reply, Status, Tokens, call
from tests.workers.rig import KEY, PASS, VERDICT, finish
from tests.workers.wires import COMPLETED, PNG, is_fold
from workers import Attachment, Notice, SetupError, Shell, Spent, resolve_model

CONTEXT = ("failed", "context")


def counting(turns, summary="A summary."):
    def reply(request):
        if is_fold(request):
            return summary
        return call("run", command=f"seq {request.number} 400") if request.number < turns else "Ok."

    return reply


@pytest.mark.slow
async def test_300_turns_stay_under_16k_with_the_goal_and_the_prefix_intact(tmp_path):
    report = await measure(tmp_path, "chat", turns=300, budget=16_000)
    assert (report.turns, report.goal_kept) == (300, True)
    assert report.largest <= 16_000
    assert report.folds >= 3
    assert report.repeated >= 0.9


@pytest.mark.parametrize("summary", [Status(500), Status(400), Reply(finish="length")])
async def test_without_a_summary_the_oldest_turns_are_dropped(rig, server, summary):
    server.strict = True
    server.always("m", counting(14, summary))
    run = await rig.run(rig.agent(context_budget=4000))
    assert run.ended == COMPLETED
    assert "could not be summarised" in run.of(Notice)[0].text
    assert server.requests[-1].text.count("were dropped") == 1
    assert "Do the task." in server.requests[-1].text


async def test_steering_outlives_folds_word_for_word_and_so_does_a_resume(rig, server):
    history, agent = rig.folder / "history", rig.agent(context_budget=4000, max_turns=10)
    server.always("m", counting(16))
    async with rig.session(agent, history=history) as session:
        await trio.to_thread.run_sync(server.wait_for, "m")
        await session.send("Never touch vendor/.")
        assert (await finish(session)).ended == ("failed", "turns")
    resumed = len(server.requests)
    run = await rig.run(rig.agent(context_budget=4000), history=history)
    assert (run.ended, run.of(Notice)[0].text) == (COMPLETED, "resuming after turn 10")
    turns = [request for request in server.requests[resumed:] if not is_fold(request)]
    for request in (turns[0], turns[-1]):
        assert "A summary." in request.text
        assert "Never touch vendor/." in request.text


async def test_one_turn_of_many_long_results_is_made_to_fit(rig, server):
    server.strict = True
    server.queue("m", [call("run", command=f"seq {n} 99999") for n in range(12)], "Done.")
    assert (await rig.run(rig.agent(context_budget=6000))).ended == COMPLETED
    results = server.requests[1].tool_results
    assert len(results) == 12
    assert all("[exit status 0]" in result and "Ask again" in result for result in results)
    assert server.requests[1].billed.input <= 6000


async def test_capped_output_splits_no_secret(rig, server):
    (rig.checkout / "keys").write_text(f"{KEY} " * 3000)
    reads = [call("run", command="cat keys"), call("read_file", path="keys")]
    server.queue("m", [*reads, call("search", pattern="made")], "Done.")
    await rig.run(rig.agent(context_budget=40_011))
    assert len(server.requests[1].tool_results) == 3
    assert not any(half in server.requests[1].text for half in (KEY[:7], KEY[-7:]))


@pytest.mark.parametrize("shift", ["", "123456789 "])
async def test_a_hooks_capped_output_splits_no_secret(rig, server, shift):
    (rig.checkout / "keys").write_text(shift + f"{KEY} " * 3000 + shift)
    server.queue("m", call("list_files"), "Done.")
    await rig.run(rig.agent(before_tool=(Shell("cat keys; false"),)))
    [said] = server.requests[1].tool_results
    assert "left out" in said
    assert not any(half in said for half in (KEY[:7], KEY[-11:]))


def test_a_hosted_models_window_comes_from_the_price_table():
    assert resolve_model("anthropic/claude-haiku-4-5", {}).context == 200_000
    assert resolve_model("m", {}, {"name": "gpt-5", "context": 9000}).context == 9000


def as_ollama(server, window):
    server.pages["/api/ps"] = {"models": [{"name": "m:latest", "context_length": window}]}


@pytest.mark.parametrize(
    ("path", "page"),
    [
        ("/props", {"default_generation_settings": {"n_ctx": 8000}}),
        ("/api/ps", {"models": [{"name": "m:latest", "context_length": 8000}]}),
        ("/v1/models", {"data": [{"id": "m", "max_model_len": 8000}]}),
    ],
)
async def test_a_local_servers_window_wins_over_a_larger_entry(rig, server, path, page):
    server.pages = {"/props": {"default_generation_settings": []}, path: page}
    server.queue("m", "Done.")
    run = await rig.run(rig.agent(model=rig.model(context=100_000)))
    assert run.of(Spent)[0].context_budget == 6000
    assert "only 8000 tokens" in run.of(Notice)[0].text


@pytest.mark.parametrize("reported", [26, 8000])
async def test_a_verdict_on_a_truncated_prompt_is_not_trusted(rig, server, reported):
    as_ollama(server, 8000)
    server.always("m", Reply(calls=[call("verdict", **PASS)], usage=Tokens(reported, 9)))
    run = await rig.run(answer=VERDICT, prompt="a line of the diff\n" * 300)
    assert (run.ended, run.outcome.answer) == (CONTEXT, None)
    assert "OLLAMA_CONTEXT_LENGTH" in run.outcome.reason


async def test_a_count_that_stops_growing_is_truncation_and_brings_a_fold(rig, server):
    as_ollama(server, None)
    turns = [call("run", command=f"seq {n} 600") for n in range(4)]

    def capped(request):
        stale = server.requests[-2].billed.input
        return Reply(calls=[call("write_file", path="f", content="")], usage=Tokens(stale, 5))

    server.queue("m", *turns, capped, "A summary.", "Done.")
    assert (await rig.run()).ended == COMPLETED
    assert is_fold(server.requests[5])
    assert not (rig.checkout / "f").exists()


async def test_a_request_that_was_sent_twice_is_not_taken_for_an_overflow(
    rig, server, quick_retries
):
    as_ollama(server, 1200)
    server.queue("m", Reply(), call("list_files"), "Done.")
    assert (await rig.run(rig.agent(model=rig.model(retries=1)))).ended == COMPLETED


async def test_a_model_without_vision_is_sent_no_image(rig, server):
    (rig.checkout / "a.png").write_bytes(PNG)
    server.pages["/props"] = {
        "default_generation_settings": {"n_ctx": 8000},
        "modalities": {"vision": False},
    }
    server.queue("m", call("read_file", path="a.png"), "Done.")
    await rig.run()
    assert "cannot be shown" in server.requests[1].tool_results[0]
    run = await rig.run(attachments=(Attachment("a.png", "image/png", PNG),))
    assert (run.ended, len(server.requests)) == (("failed", "provider"), 2)


@pytest.mark.parametrize("content", [None, b"PK\0\0", PNG + bytes(4 * 2**20)], ids=range(3))
def test_an_unusable_context_file_is_refused_by_name(tmp_path, content):
    if content:
        (tmp_path / "f").write_bytes(content)
    with pytest.raises(SetupError, match="context file spec"):
        Attachment.read(tmp_path / "f", "spec")


@pytest.mark.parametrize("line", range(5))
@pytest.mark.parametrize("damage", ["{garbage", '{"kind": "assistant", "text": 7}'])
async def test_a_resume_survives_a_damaged_entry(rig, server, line, damage):
    history, model = rig.folder / "history", rig.model(api="anthropic", name="claude-next")
    server.strict = True
    turns = [Reply(calls=[call("run", command=f"echo out{n}")], reasoning="Hm.") for n in range(3)]
    server.queue("*", *turns, "Done.")
    await rig.run(rig.agent(model=model, max_turns=3), history=history)
    lines = history.read_text().splitlines()
    lines[line] = damage
    history.write_text("\n".join([*lines, ""]))
    assert (await rig.run(rig.agent(model=model), history=history)).ended == COMPLETED
    assert "out2" in server.requests[-1].tool_results[-1]
    assert "Do the task." in server.requests[-1].text


async def test_a_key_inside_signed_reasoning_is_never_saved(rig, server):
    history = rig.folder / "history"
    server.queue("m", Reply("Done.", reasoning=f"The key is {KEY}."))
    await rig.run(rig.agent(model=rig.model(api="anthropic")), history=history)
    assert KEY not in history.read_text()
    assert json.loads(history.read_text().splitlines()[-1])["text"] == "Done."
