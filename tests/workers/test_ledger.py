"""A limit holds, whatever the sessions do, and still lets work through."""

import attrs
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st
from trio.testing import MockClock

import workers
from tests.support.model_server import Reply, Status, Tokens, call
from tests.workers.rig import finish, keep
from workers import Ledger, Price, Reserved, Settled, Usage
from workers.errors import SessionFailed
from workers.gateway.budget.account import Account, Prompt
from workers.gateway.budget.caps import Cap
from workers.gateway.budget.ledger import Spender

PRICE = {"input": 3, "output": 15, "cached": 0.3}


def busy(request):
    return call("write_file", path="f", content=f"{request.number} " * 100)


def billed_cost(server):
    return (server.billed.input * 3 + server.billed.output * 15) / 1e6


def unsettled(entries):
    settled = {entry.id for entry in entries if isinstance(entry, Settled)}
    return [entry for entry in entries if entry.id not in settled]


async def test_an_unpriced_model_is_refused_under_a_cost_limit(rig):
    model = rig.model(base_url="https://models.invalid")
    with pytest.raises(workers.SetupError, match="no known price"):
        rig.agent(model=model, max_cost=1)
    rig.limit(cost=1)
    with pytest.raises(workers.SetupError, match="no known price"):
        await rig.run(rig.agent(model=model))


async def test_an_unknown_cost_is_never_zero(rig, server):
    server.queue("m", "Done.")
    run = await rig.run(rig.agent(model=attrs.evolve(rig.model(), price=None)))
    assert run.outcome.usage.cost_usd is rig.ledger.spent.cost_usd is None


async def test_a_cost_limit_that_follows_unpriced_spending_lets_nothing_paid_through(rig, server):
    server.always("m", "Done.")
    rig.limit(cost=1, spent=Usage(10, 0, 10, None))
    run = await rig.run(rig.agent(model=rig.model(price=PRICE)))
    assert (run.ended, server.requests) == (("failed", "budget"), [])
    assert "no known price" in run.outcome.reason
    assert (await rig.run()).ended == ("completed", None)  # on a free model


@pytest.mark.parametrize("limit", [{"cost": 0.03}, {"tokens": 8000}])
async def test_a_small_limit_buys_several_turns_and_is_not_passed(rig, server, limit):
    rig.limit(**limit)
    server.always("m", busy)
    run = await rig.run(rig.agent(model=rig.model(price=PRICE)))
    assert run.ended == ("failed", "budget")
    assert run.outcome.turns >= 4
    assert billed_cost(server) <= limit.get("cost", 1)
    assert server.billed.input + server.billed.output <= limit.get("tokens", 10**6)
    assert server.requests[-1].max_output < server.requests[0].max_output
    assert rig.ledger.spent.cost_usd == pytest.approx(billed_cost(server))
    assert rig.receipts[-1].decision == "refused"


async def test_a_spent_cost_limit_does_not_touch_a_free_model(rig, server):
    rig.limit(cost=1, spent=Usage(cost_usd=1))
    server.queue("m", "Done.")
    assert (await rig.run(headroom=0.2)).ended == ("completed", None)
    assert server.requests[0].max_output is None


async def test_cut_streams_cannot_pass_a_limit(rig, server, quick_retries):
    rig.limit(tokens=20_000)
    server.always("m", lambda r: Reply("Half", usage=Tokens(len(r.body), 1), fault="cut"))
    run = await rig.run(rig.agent(model=rig.model(retries=50)))
    assert run.ended == ("failed", "budget")
    assert 10_000 < server.billed.input + server.billed.output <= 20_000


async def test_max_cost_is_the_sessions_own(rig, server):
    server.always("m", busy)
    run = await rig.run(rig.agent(model=rig.model(price=PRICE), max_cost=0.02))
    assert run.ended == ("failed", "session_cost")
    assert 0 < billed_cost(server) <= 0.02


async def test_a_reply_cut_by_the_limit_is_a_spent_budget(rig, server):
    rig.limit(tokens=2000)
    server.queue("m", Reply("{", finish="length"))
    assert (await rig.run(rig.agent("single"))).ended == ("failed", "budget")


async def test_headroom_is_left_for_judges(rig, server):
    rig.limit(tokens=10_000, spent=Usage(7500))
    server.always("m", "Done.")
    assert (await rig.run(rig.agent("single"), headroom=0.2)).ended == ("failed", "budget")
    assert (await rig.run(rig.agent("single"))).ended == ("completed", None)


async def test_the_reservation_is_on_record_before_the_send_and_binds_a_resume(rig, server):
    rig.limit(tokens=10_000, spent=Usage(6000))
    at_the_crash = []
    server.queue("m", lambda _: at_the_crash.extend(rig.entries) or "Done.")
    await rig.run(rig.agent("single"))
    [reserved] = at_the_crash
    assert isinstance(reserved, Reserved)
    assert reserved.binding
    assert reserved.usage.input_tokens >= len(server.requests[0].body)
    assert reserved.usage.output_tokens == server.requests[0].max_output
    rig.limit(tokens=10_000, spent=Usage(6000) + reserved.usage)
    assert (await rig.run(rig.agent("single"))).ended == ("failed", "budget")


async def test_with_no_limit_nothing_binds_and_no_cap_is_written(rig, server, quick_retries):
    server.queue("m", Status(500), "Done.")
    await rig.run(rig.agent(model=rig.model(retries=1)))
    assert [entry.binding for entry in rig.entries[::2]] == [False, False]
    assert rig.entries[1].usage == Usage()
    assert server.requests[0].max_output is None


async def together(rig, agent, count, watch):
    outcomes = []

    async def one(gateway, number):
        spec = rig.spec(agent, gateway, id=f"s{number}")
        async with workers.backend_for("single").start(spec) as session:
            await watch(session, number)
            outcomes.append((await finish(session)).ended)

    async with rig.gateway(agent) as gateway, trio.open_nursery() as nursery:
        for number in range(count):
            nursery.start_soon(one, gateway, number)
    return outcomes


async def test_eight_sessions_share_a_budget_for_two_calls(rig, server):
    async def abort_the_first_admitted(session, number):
        await trio.to_thread.run_sync(server.wait_for, "m", 2)
        if rig.entries[0].session == f"s{number}":
            session.abort()

    server.always("m", Reply("Done.", usage=Tokens(50, 1000), delay=0.8))
    agent = rig.agent("single", model=rig.model(price={"input": 0, "output": 15}, max_output=1000))
    rig.limit(cost=0.0305)
    outcomes = await together(rig, agent, 8, abort_the_first_admitted)
    assert sorted(outcomes) == [("aborted", None), ("completed", None), *[("failed", "budget")] * 6]
    assert len(server.requests) == 2
    assert rig.ledger.spent.cost_usd == pytest.approx(0.03)
    assert not unsettled(rig.entries)


async def test_a_models_parallel_is_held(rig, server):
    server.always("m", Reply("Done.", delay=0.1))
    agent = rig.agent("single", model=rig.model(parallel=2))
    outcomes = await together(rig, agent, 6, lambda *_: trio.lowlevel.checkpoint())
    assert outcomes == [("completed", None)] * 6
    assert server.most_at_once <= 2


sends = st.tuples(st.integers(1, 3000), st.floats(0, 1), st.integers(0, 5), st.integers(0, 12))


@given(st.lists(sends, max_size=12), st.floats(0, 0.1), st.integers(0, 20_000))
def test_no_order_of_sends_and_cancellations_passes_a_limit(plan, cost, tokens):
    entries = []
    ledger = Ledger(cost, tokens, Usage(), keep(entries))
    price = Price(3, 15, cached=0.3, cache_write=3.75)
    model = workers.Model(label="m", name="m", base_url="", price=price)

    async def send(size, share, takes, patience):
        try:
            # Each prompt is expected to be cached, and is then billed as if none were.
            spender, prompt = Spender("s", Account(None), 0.2), Prompt(model, size, size // 2)
            with trio.move_on_after(patience), ledger.sharer():
                async with ledger.reserve(spender, prompt, Cap(2000, 500)) as hold:
                    output = int(hold.output * share)
                    hold.used = Usage(size, 0, output, price.cost(size, output, written=size))
                    await trio.sleep(takes)
        except SessionFailed as refusal:
            causes.add(refusal.cause)

    async def main():
        async with trio.open_nursery() as nursery:
            for step in plan:
                nursery.start_soon(send, *step)

    causes = set()
    trio.run(main, clock=MockClock(autojump_threshold=0))
    assert causes <= {"budget"}
    assert ledger.spent.cost_usd <= cost + 1e-12
    assert ledger.spent.input_tokens + ledger.spent.output_tokens <= tokens
    assert not unsettled(entries)
