"""The arithmetic of limits and output caps, and the ledger's decisions, with no server."""

import math
from contextlib import AsyncExitStack

import attrs
import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from tests.workers.rig import keep
from workers import Ledger, Model, Price, Reserved, SessionFailed, Settled, Usage
from workers.gateway.budget.account import Account, Claim, Prompt
from workers.gateway.budget.caps import Cap, OutputCaps
from workers.gateway.budget.ledger import HistoryTooCostly, Spender

# In USD a token: 2 for input, a half if it is cached, and 4 for output.
PAID = Model(label="m", name="m", base_url="", price=Price(2e6, 4e6, cached=0.5e6))
FREE = attrs.evolve(PAID, price=Price(0, 0))
UNPRICED = attrs.evolve(PAID, price=None)
INPUT_ONLY = attrs.evolve(PAID, price=Price(2e6, 0))
CAP = Cap(wanted=2000, least=500)


def spender(max_cost=None, headroom=0.0):
    return Spender("s", Account(max_cost), headroom)


def held(cost, discount=0.0):
    return {"other": Claim(Usage(70, 0, 30, cost), discount)}


@pytest.mark.parametrize(
    ("prompt", "worst", "discount"),
    [
        (Prompt(PAID, 100), 200, 0),
        (Prompt(PAID, 100, cached=70), 200, 105),
        (Prompt(attrs.evolve(PAID, price=Price(2e6, 0, 0.5e6, cache_write=3e6)), 100, 20), 300, 50),
        (
            Prompt(attrs.evolve(PAID, price=Price(2e6, 0, 0.5e6, cache_write=3e6)), 100, 70),
            300,
            175,
        ),
        (Prompt(attrs.evolve(PAID, price=Price(2e6, 0, cached=2e6)), 100, 70), 200, 0),
        (Prompt(UNPRICED, 100, cached=70), 0, 0),
        (Prompt(FREE, 100, cached=70), 0, 0),
    ],
)
def test_the_price_of_a_prompt(prompt, worst, discount):
    assert (prompt.worst_cost, prompt.discount) == (worst, discount)


@pytest.mark.parametrize(
    ("account", "model", "share", "ways", "left"),
    [
        (Account(None), PAID, 1, 1, math.inf),
        (Account(None, 1000, Usage(210, 0, 90)), FREE, 1, 1, 600),
        (Account(None, 1000, Usage(210, 0, 90), held(0)), FREE, 1, 1, 500),
        (Account(None, 1002, Usage(210, 0, 90)), FREE, 0.5, 2, 0.5),
        (Account(1001, spent=Usage(cost_usd=300)), PAID, 1, 1, 125.25),
        (Account(1000, spent=Usage(cost_usd=300), held=held(100)), PAID, 1, 1, 100),
        (Account(2002, spent=Usage(cost_usd=300)), PAID, 0.5, 2, 37.625),
        (Account(1000, 150), PAID, 1, 1, 50),
        (Account(199.5), PAID, 1, 1, 0),
        (Account(199.5), INPUT_ONLY, 1, 1, 0),
        (Account(200), INPUT_ONLY, 1, 1, math.inf),
        (Account(0), FREE, 1, 1, math.inf),
        (Account(100, spent=Usage(cost_usd=300)), FREE, 1, 1, math.inf),
        (Account(None, 1000), UNPRICED, 1, 1, 900),
        (Account(1000), UNPRICED, 1, 1, 0),
        (Account(1000, spent=Usage(cost_usd=None)), PAID, 1, 1, 0),
    ],
)
def test_the_output_that_a_limit_still_covers(account, model, share, ways, left):
    assert account.output_left(Prompt(model, 100), share, ways) == left
    if share == ways == 1:
        assert account.output_left(Prompt(model, 100)) == left


def test_a_cache_stretches_a_share_of_a_limit_but_never_the_limit():
    account = Account(1000, held=held(100, discount=30))
    assert [account.money_free(0.5), account.money_free(0.5, 50)] == [430, 480]
    assert account.money_free(0.5, 900) == 900
    assert Account(1000, spent=Usage(cost_usd=None)).money_free(1) == 0


def test_unless_told_otherwise_nothing_is_kept_back_or_discounted_and_all_is_durable():
    assert (Spender("s", Account(None)).share, Claim(Usage()).discount) == (1, 0)
    assert Reserved("id", "s", "m", Usage()).binding


def test_an_account_says_what_is_spent():
    assert Account(2, 100, Usage(30, 0, 7, 0.5)).describe() == (
        "$0.5000 of $2 and 37 of 100 tokens spent"
    )
    assert Account(2).describe() == "$0.0000 of $2 spent"


@pytest.mark.parametrize(
    ("effort", "asked", "cap"),
    [
        (None, None, Cap(9000, 4000)),
        ("low", None, Cap(9000, 4000)),
        ("medium", None, Cap(32_000, 8000)),
        ("high", None, Cap(32_000, 16_000)),
        ("xhigh", None, Cap(64_000, 64_000)),
        ("max", None, Cap(64_000, 64_000)),
        ("max", 300, Cap(300, 300)),
    ],
)
def test_the_first_cap_follows_the_effort_unless_one_is_asked_for(effort, asked, cap):
    assert OutputCaps(effort).choose(attrs.evolve(PAID, max_output=9000), asked, 100) == cap


def test_a_model_that_reasons_unasked_gets_room_for_it():
    model = attrs.evolve(PAID, max_output=9000, quirks=attrs.evolve(PAID.quirks, thinks=True))
    caps = [OutputCaps(effort).choose(model, None, 100).wanted for effort in (None, "low")]
    assert caps == [32_000, 9000]


@pytest.mark.parametrize(("tokens", "wanted"), [(100, 32_000), (30_001, 16_999), (49_000, 900)])
def test_a_cap_fits_in_the_window_beside_the_prompt(tokens, wanted):
    model = attrs.evolve(PAID, context=50_000, max_output=900)
    assert OutputCaps("high").choose(model, None, tokens).wanted == wanted


def test_a_cap_doubles_after_a_cut_and_falls_back_after_a_refusal():
    model, caps = attrs.evolve(PAID, max_output=9000), OutputCaps(None)
    caps.note_reply(9000, was_cut=False)
    assert caps.choose(model, None, 1) == Cap(9000, 4000)
    caps.note_reply(20_000, was_cut=True)
    assert caps.choose(model, None, 1) == Cap(40_000, 40_000)
    assert [caps.note_refusal(model, cap) for cap in (100, 20_000, 40_000)] == [False, False, True]
    assert caps.choose(model, None, 1) == Cap(20_000, 20_000)


def test_a_cap_stops_doubling():
    caps = OutputCaps(None)
    caps.note_reply(100_000, was_cut=True)
    assert caps.choose(PAID, None, 1).wanted == 128_000


@pytest.mark.parametrize(
    ("limits", "who", "output", "shortened"),
    [
        ({"tokens": 10_000}, spender(), 2000, None),
        ({"tokens": 1000}, spender(), 900, None),
        ({"tokens": 600}, spender(), 500, None),
        ({"tokens": 599}, spender(), 499, "budget"),
        ({"tokens": 164}, spender(), 64, "budget"),
        ({"tokens": 1000}, spender(headroom=0.25), 650, None),
        ({"cost": 1000}, spender(), 200, "budget"),
        ({}, spender(1000, headroom=0.5), 200, "session_cost"),
        ({"cost": 2000}, spender(1000), 200, "session_cost"),
        ({"cost": 1000}, spender(2000), 200, "budget"),
    ],
)
async def test_the_cap_that_the_ledger_grants(limits, who, output, shortened):
    async with Ledger(**limits).reserve(who, Prompt(PAID, 100), CAP) as hold:
        assert (hold.output, hold.shortened, hold.binding) == (output, shortened, True)
        assert hold.worst == Usage(100, 0, output, 200 + 4 * output, estimated=True)


@pytest.mark.parametrize(
    ("ledger", "who", "model", "cause", "said"),
    [
        (Ledger(tokens=163), spender(), UNPRICED, "budget", "0 of 163 tokens spent$"),
        (Ledger(tokens=200), spender(headroom=0.25), PAID, "budget", " 25% is kept for judging"),
        (Ledger(), spender(400, headroom=0.25), PAID, "session_cost", "400 spent$"),
        (Ledger(9000), spender(), UNPRICED, "budget", "m has no known price"),
        (Ledger(9000, spent=Usage(cost_usd=None)), spender(), PAID, "budget", "earlier requests"),
    ],
)
async def test_a_request_that_a_limit_cannot_cover_is_refused(ledger, who, model, cause, said):
    with pytest.raises(SessionFailed, match=said) as refusal:
        async with ledger.reserve(who, Prompt(model, 100), CAP):
            pass
    assert (type(refusal.value), refusal.value.cause) == (SessionFailed, cause)


@pytest.mark.parametrize(
    ("spent", "cached", "affordable"),
    [
        (850, 70, 75),
        (940, 70, 30),
        (950, 70, None),
        (850, 0, None),
        (800, 70, None),
        (700, 70, None),
    ],
)
async def test_a_refusal_says_how_long_a_history_would_fit(spent, cached, affordable):
    ledger = Ledger(1000, spent=Usage(cost_usd=spent))
    with pytest.raises(SessionFailed) as refusal:
        async with ledger.reserve(spender(), Prompt(PAID, 100, cached), CAP):
            pass
    is_too_costly = isinstance(refusal.value, HistoryTooCostly)
    assert (refusal.value.affordable if is_too_costly else None) == affordable


async def test_what_is_stranded_is_judged_against_the_sessions_share():
    ledger = Ledger(2000, spent=Usage(cost_usd=940))
    with pytest.raises(HistoryTooCostly):
        async with ledger.reserve(spender(headroom=0.5), Prompt(PAID, 100, 70), CAP):
            pass


async def test_a_send_is_on_record_before_it_and_settled_even_when_it_is_cancelled():
    entries, who, used = [], spender(), Usage(90, 0, 10, 220)

    async def record(entry):
        await trio.lowlevel.checkpoint()
        entries.append(entry)

    ledger = Ledger(spent=Usage(5, 0, 0, 10), record=record)
    with trio.CancelScope() as scope:
        async with ledger.reserve(who, Prompt(PAID, 100), None) as hold:
            [reserved] = entries
            hold.used, hold.failure = used, "idle"
            scope.cancel()
            await trio.sleep_forever()
    assert reserved == Reserved(reserved.id, "s", "m", Usage(100, 0, 0, 200, True), binding=False)
    assert entries[1:] == [Settled(reserved.id, "s", "m", used, "idle")]
    assert (ledger.spent, who.account.spent) == (Usage(95, 0, 10, 230), used)


@pytest.mark.parametrize("limit", ["run", "session"])
async def test_a_request_waits_for_what_another_may_give_back(limit, nursery):
    ledger = Ledger(9000 if limit == "run" else None)
    who, waits, granted = spender(9000 if limit == "session" else None), [], []

    async def send():
        async with ledger.reserve(who, Prompt(PAID, 100), CAP, waits.append) as hold:
            await keep(granted)(hold.output)

    async with ledger.reserve(who, Prompt(PAID, 100), CAP) as first:
        nursery.start_soon(send)
        await wait_all_tasks_blocked()
        assert (granted, len(waits)) == ([], 1)
        first.used = Usage(cost_usd=4000)
    await wait_all_tasks_blocked()
    assert granted == [1200]


async def test_sessions_at_work_share_what_is_free():
    ledger, prompt, outputs = Ledger(tokens=3000), Prompt(FREE, 100), []
    async with AsyncExitStack() as stack:
        for _ in range(3):
            stack.enter_context(ledger.sharer())
        tight = [ledger.is_tight(spender(), prompt, Cap(2000, least)) for least in (899, 900, 901)]
        for _ in range(3):
            hold = await stack.enter_async_context(ledger.reserve(spender(), prompt, CAP))
            outputs.append(hold.output)
    assert (tight, outputs) == ([False, False, True], [900, 900, 900])
    with ledger.sharer(), ledger.sharer():
        async with ledger.reserve(spender(), prompt, CAP) as hold:
            assert hold.output == 1400


def test_the_total_can_be_replaced():
    ledger = Ledger(1)
    ledger.spent = Usage(7)
    assert (ledger.spent, ledger.limits_cost, Ledger().limits_cost) == (Usage(7), True, False)
    ledger.spent = Usage(9)
    assert ledger.spent == Usage(9)
