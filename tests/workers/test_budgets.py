"""Output caps give a model room to think, and a tight limit still lets work go on."""

import threading
from contextlib import ExitStack

import pytest
import trio

import workers
from tests.support.model_server import Reply, Status, Tokens, call
from tests.workers.rig import KEY, finish
from workers import Notice, Usage

PRICE = {"input": 4, "output": 20, "cached": 0.2, "cache_write": 5}


def thinks_for(tokens):
    """A model that says nothing unless its cap leaves room for so much reasoning."""

    def reply(request):
        if request.max_output < tokens:
            return Reply(usage=Tokens(100, request.max_output), finish="length")
        return Reply("Done.", usage=Tokens(100, tokens))

    return reply


def caps(server):
    return [request.max_output for request in server.requests]


@pytest.mark.parametrize(
    ("effort", "cap"), [(None, 16_384), ("low", 16_384), ("high", 32_000), ("xhigh", 64_000)]
)
@pytest.mark.parametrize(("api", "cost"), [("anthropic", None), ("responses", 5)])
async def test_the_cap_follows_effort(rig, server, effort, cap, api, cost):
    rig.limit(cost=cost)
    server.queue("m", "Done.")
    await rig.run(rig.agent("single", model=rig.model(api=api, price=PRICE), effort=effort))
    assert caps(server) == [cap]


async def test_the_cap_rises_after_a_cut_and_stays_there(rig, server):
    rig.limit(cost=5)
    server.queue("m", *[thinks_for(40_000)] * 2, call("list_files"), "Done.")
    run = await rig.run(rig.agent(model=rig.model(price=PRICE)))
    assert run.ended == ("completed", None)
    assert caps(server) == [16_384, 32_768, 65_536, 65_536]
    assert server.requests[0].conversation == server.requests[2].conversation
    assert len(rig.receipts) == 4


async def test_a_cap_that_the_mission_sets_never_rises(rig, server):
    server.queue("m", thinks_for(2000), "Done.")
    await rig.run(rig.agent(model=rig.model(max_output=1000), effort="high"))
    assert caps(server) == [1000, 1000]


async def test_a_cap_that_the_model_refuses_is_taken_back(rig, server):
    rig.limit(cost=5)
    server.always("m", lambda r: Status(400) if r.max_output > 16_384 else "Done.")
    run = await rig.run(rig.agent("single", model=rig.model(price=PRICE), effort="high"))
    assert (run.ended, caps(server)) == (("completed", None), [32_000, 16_384])


async def test_a_cap_fits_in_the_window_beside_the_prompt(rig, server):
    rig.limit(cost=5)
    server.queue("m", "Done.")
    agent = rig.agent("single", model=rig.model(price=PRICE, context=32_000), effort="high")
    await rig.run(agent, prompt="word " * 16_000)
    assert server.billed.input + caps(server)[0] <= 32_000


async def side_by_side(rig, agent, count):
    runs = []

    async def one(gateway, number):
        spec = rig.spec(agent, gateway, id=f"s{number}", headroom=0.2)
        async with workers.backend_for("single").start(spec) as session:
            runs.append(await finish(session))

    with ExitStack() as sharers:
        for _ in range(count):
            sharers.enter_context(rig.ledger.sharer())
        async with rig.gateway(agent) as gateway, trio.open_nursery() as nursery:
            for number in range(count):
                nursery.start_soon(one, gateway, number)
    return runs


async def test_large_caps_are_shared_out_so_that_all_send_at_once(rig, server):
    rig.limit(cost=5)
    all_four = threading.Barrier(4, timeout=60)

    def at_its_dearest(request):
        all_four.wait()
        return Reply("Done.", usage=Tokens(len(request.body), request.max_output))

    server.always("m", at_its_dearest)
    agent = rig.agent("single", model=rig.model(price=PRICE, max_output=128_000))
    runs = await side_by_side(rig, agent, 4)
    assert [run.ended for run in runs] == [("completed", None)] * 4
    assert min(caps(server)) > 45_000
    assert 3.9 < rig.ledger.spent.cost_usd <= 4


async def test_a_request_that_the_budget_holds_back_says_so(rig, server):
    rig.limit(cost=2)
    server.always("m", Reply("Done.", delay=0.1))
    runs = await side_by_side(
        rig, rig.agent("single", model=rig.model(price=PRICE), effort="max"), 2
    )
    assert [run.ended for run in runs] == [("completed", None)] * 2
    [notice] = [notice for run in runs for notice in run.of(Notice)]
    assert "budget holds a request back" in notice.text
    assert server.most_at_once == 1


class Caching:
    """A worker that never finishes, at a provider that caches its last prompt."""

    def __init__(self, misses=lambda spent: False):
        self.misses = misses
        self.last = 0
        self.spent = 0.0

    def __call__(self, request):
        if not request.tools:
            self.last = 0
            return self.bill(request, Reply("A summary."), cached=0)
        reply = Reply(calls=[call("write_file", path="f", content=f"{request.number:03} " * 2000)])
        cached = 0 if self.misses(self.spent) else min(self.last, len(request.body) // 4)
        self.last = len(request.body) // 4
        return self.bill(request, reply, cached)

    def bill(self, request, reply, cached):
        tokens = Tokens(len(request.body) // 4, min(500, request.max_output), cached)
        self.spent += ((tokens.input - cached) * 4 + cached * 0.2 + tokens.output * 20) / 1e6
        return Reply(reply.text, reply.calls, tokens)


@pytest.mark.slow
@pytest.mark.parametrize("headroom", [0.2, 0])
async def test_a_lone_worker_spends_nine_tenths_of_its_share(rig, server, headroom):
    rig.limit(cost=2)
    server.always("m", provider := Caching())
    agent = rig.agent(model=rig.model(price=PRICE), max_turns=1000)
    run = await rig.run(agent, headroom=headroom)
    share = 2 * (1 - headroom)
    assert run.ended == ("failed", "budget")
    assert 0.9 * share <= provider.spent <= share
    assert rig.ledger.spent.cost_usd == pytest.approx(provider.spent)


@pytest.mark.slow
async def test_a_cache_that_misses_at_the_end_cannot_pass_the_limit(rig, server):
    rig.limit(cost=2)
    server.always("m", provider := Caching(misses=lambda spent: spent > 1.5))
    run = await rig.run(rig.agent(model=rig.model(price=PRICE), max_turns=1000), headroom=0.2)
    assert run.ended == ("failed", "budget")
    assert 1.5 < provider.spent <= 2


@pytest.mark.parametrize("count", [30_100, 7, None])
@pytest.mark.parametrize(
    ("label", "route", "field"),
    [
        ("anthropic/claude-fable-5-2", "/v1/messages/count_tokens", "input_tokens"),
        ("openai/gpt-6.2-sol", "/v1/responses/input_tokens", "input_tokens"),
        (
            "gemini/gemini-3.1-pro-preview",
            "/v1beta/models/gemini-3.1-pro-preview:countTokens",
            "totalTokens",
        ),
    ],
)
async def test_a_long_first_prompt_is_counted_by_its_provider(
    rig, server, label, route, field, count
):
    maker = label.partition("/")[0].upper()
    url_variable = "GOOGLE_GEMINI_BASE_URL" if maker == "GEMINI" else f"{maker}_BASE_URL"
    rig.environ |= {url_variable: server.root, f"{maker}_API_KEY": KEY}
    model = workers.resolve_model(label, rig.environ)
    rig.limit(cost=1, spent=Usage(cost_usd=1 - model.price.worst_cost(100_000, 0)))
    if count:
        server.pages[route] = {field: count}
    server.always("*", "Done.")
    run = await rig.run(rig.agent("single", model=model), prompt="word " * 24_000)
    believed = count == 30_100
    assert run.ended == (("completed", None) if believed else ("failed", "budget"))
    assert [receipt.decision for receipt in rig.receipts] == [
        "sent",
        "sent" if believed else "refused",
    ]
    assert route.endswith(rig.receipts[0].route)
