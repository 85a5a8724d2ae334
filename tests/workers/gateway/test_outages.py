"""Waiting out a hosted provider that is down, and one that thinks in silence."""

import math
import socket
from functools import partial

import attrs
import httpx
import pytest
import trio

from tests.support.model_server import Reply, Status
from tests.workers.gateway.test_listener import ASK, listening
from tests.workers.gateway.test_retries import ask_once
from workers import Agent, Notice, Reset
from workers.gateway.client import idle
from workers.gateway.retries import Outage, StillDown
from workers.wire.failures import SendFailure

pytestmark = pytest.mark.usefixtures("quick_retries")
OVERLOADED = Status(529)


def hosted(rig, name="m", **fields):
    fields = {"label": name, "name": name, "maker": "anthropic", "retries": None, **fields}
    return attrs.evolve(rig.model(api="anthropic"), **fields)


def asker(rig, backend="single", **settings):
    return rig.agent(backend, **{"model": hosted(rig), **settings})


async def sends_until_it_gives_up(outage, *, billed):
    failure = SendFailure("capacity")
    failure.billed = billed
    for sends in range(1, 1000):
        try:
            await trio.sleep(outage.after(failure, "down")[0])
        except StillDown as ending:
            return sends, ending.reason
    raise AssertionError("it never gave up")


@pytest.mark.parametrize(("billed", "expected"), [(False, range(20, 28)), (True, [9])])
async def test_it_waits_to_the_limit_and_sends_that_cost_money_are_few(
    rig, billed, expected, autojump_clock, monkeypatch
):
    monkeypatch.setattr("workers.gateway.retries.FIRST_BACKOFF", 1)
    outage = Outage(hosted(rig), 900, math.inf, has_fallback=False)
    sends, reason = await sends_until_it_gives_up(outage, billed=billed)
    assert sends in expected
    assert trio.current_time() == pytest.approx(900)
    assert "in 900s; `limits.outage`" in reason


async def test_it_gives_up_before_the_runs_time_ends(rig, autojump_clock):
    outage = Outage(hosted(rig), 900, 300, has_fallback=False)
    _, reason = await sends_until_it_gives_up(outage, billed=False)
    assert 290 < trio.current_time() < 300
    assert "`limits.time`" in reason


async def test_a_failure_long_ago_does_not_shorten_the_next_wait(rig, autojump_clock):
    outage = Outage(hosted(rig), 900, math.inf, has_fallback=False)
    outage.after(SendFailure("capacity"), "down")
    await trio.sleep(1000)
    await sends_until_it_gives_up(outage, billed=False)
    assert trio.current_time() == pytest.approx(1900)


@pytest.mark.parametrize("backend", ["single", "http"])
async def test_a_burst_of_overloads_is_waited_out_and_shown(rig, server, backend, monkeypatch):
    server.queue("m", *[OVERLOADED] * 6, Status(429), Reply("Hal", fault="error"), "Hello.")
    monkeypatch.setattr(rig, "gateway", partial(rig.gateway, outage=900))
    run = await rig.run(asker(rig, backend))
    assert (run.outcome.text, len(server.requests)) == ("Hello.", 9)
    assert run.of(Reset)[0].reason.startswith("waiting for m until ")


async def test_one_that_stays_down_is_the_providers_failure(rig, server):
    server.always("m", OVERLOADED)
    run = await ask_once(rig, asker(rig), outage=0.2)
    assert run.ended == ("failed", "provider")
    assert "`limits.outage` sets how long to wait" in run.outcome.reason


@pytest.mark.parametrize(
    ("fields", "outage", "sends"), [({"retries": 1}, 900, 2), ({"maker": None}, 900, 5), ({}, 0, 5)]
)
async def test_its_own_retries_a_local_model_and_no_outage_keep_to_a_count(
    rig, server, fields, outage, sends
):
    server.always("m", OVERLOADED)
    run = await ask_once(rig, asker(rig, model=hosted(rig, **fields)), outage=outage)
    assert (run.ended, len(server.requests)) == (("failed", "provider"), sends)


async def test_a_refused_loopback_connection_fails_at_once(rig):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        rig.environ["http_proxy"] = address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        for url in (address, "http://hosted.invalid"):  # the second goes to the proxy
            run = await ask_once(rig, asker(rig, model=hosted(rig, base_url=url)), outage=900)
            assert (run.ended, run.of(Reset)) == (("failed", "provider"), [])


async def test_a_fallback_comes_first_and_the_last_model_is_waited_for(rig, server):
    server.always("m", OVERLOADED)
    server.queue("spare", *[OVERLOADED] * 6, "Hello.")
    run = await ask_once(rig, asker(rig, fallback=(hosted(rig, "spare"),)), outage=900)
    assert (run.outcome.text, len(server.requests_for("m"))) == ("Hello.", 5)


async def test_with_a_fallback_that_cannot_serve_the_first_model_is_waited_for(rig, server):
    server.queue("m", *[OVERLOADED] * 11, "Hello.")
    server.always("spare", Status(404))
    run = await ask_once(rig, asker(rig, fallback=(hosted(rig, "spare"),)), outage=900)
    assert (run.outcome.text, len(server.requests_for("spare"))) == ("Hello.", 1)
    assert "turning to model m," in run.of(Notice)[-1].text


@pytest.mark.slow
async def test_sends_that_failed_are_not_the_sessions_time(rig, server):
    server.queue("m", *[Reply("Hal", fault="cut", delay=0.5)] * 5, "Hello.")
    run = await ask_once(rig, asker(rig, timeout=2), outage=900)
    assert run.outcome.text == "Hello."


async def asks_until_answered(client):
    for asks in range(1, 100):
        try:
            response = await client.post("/messages", json=ASK)
        except httpx.RemoteProtocolError:  # the gateway dropped a stream that had begun
            continue
        if "overloaded_error" not in response.text or response.is_error:
            return asks, response
    raise AssertionError("it was never answered")


async def test_a_program_sees_only_the_first_overload_in_mid_stream(rig, server):
    server.queue("m", *[Reply("Hal", fault="error", pace=0.01)] * 6, "Hello.")
    async with listening(rig, Agent(backend="claude", model=hosted(rig)), outage=900) as client:
        asks, response = await asks_until_answered(client)
    assert (asks <= 2, "Hello." in response.text, "Hal" in response.text) == (True, True, False)


async def test_a_program_that_keeps_asking_is_held_back_and_then_stopped(rig, server):
    server.always("m", Reply("Hal", fault="error", pace=0.002))
    async with listening(rig, Agent(backend="claude", model=hosted(rig)), outage=0.6) as client:
        _, response = await asks_until_answered(client)
    assert "`limits.outage`" in response.text
    assert len(server.requests) <= 9


@pytest.mark.parametrize(
    ("ping_every", "cut_at", "said"), [(30, 900, "no data"), (1000, 300, "not even a ping")]
)
async def test_a_hosted_model_has_15_minutes_with_pings_and_5_without(
    rig, ping_every, cut_at, said, autojump_clock
):
    timer = idle.IdleTimer(idle.timeouts_for(hosted(rig), None, stream=True))
    with timer.scope:
        while True:
            await trio.sleep(ping_every)
            timer.heard()
    assert (trio.current_time(), said in timer.complaint()) == (cut_at, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "reply", "idle_timeout", "status"),
    [
        ("http", Reply("Hello.", thinking=2), None, "completed"),
        ("http", Reply("Hello.", thinking=2), 1, "failed"),
        ("http", Reply("Hello.", delay=2), None, "failed"),
        ("single", Reply("Hello.", delay=2), None, "completed"),
    ],
)
async def test_pings_are_signs_of_life_unless_an_idle_timeout_is_set(
    rig, server, monkeypatch, backend, reply, idle_timeout, status
):
    monkeypatch.setattr(idle, "HOSTED_SILENCE", 1)
    server.queue("m", reply)
    agent = asker(rig, backend, model=hosted(rig, retries=0), idle_timeout=idle_timeout)
    outcome = (await rig.run(agent)).outcome
    assert (outcome.status, "(idle)" in outcome.reason) == (status, status == "failed")
