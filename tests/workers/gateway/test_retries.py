"""Backoff, shared pauses, quotas, fallbacks and keys that expire."""

import math
import time
from email.utils import formatdate

import attrs
import psutil
import pytest
import trio

import workers
from tests.support.model_server import Status
from tests.workers.gateway.door import open_door, until
from tests.workers.rig import KEY, finish, keep
from workers import Notice, Reset, SetupError
from workers.gateway.client.resets import seconds_until_reset
from workers.gateway.retries import ProviderFailed, Retries
from workers.gateway.shared.lanes import Lane
from workers.wire.failures import SendFailure, classify

TEN_DAYS = 864_000


def google(quota):
    violations = {"violations": [{"quotaId": f"GenerateRequests{quota}PerProject"}]}
    error = {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "You exceeded your quota."}
    return Status(429, body={"error": error | {"details": [violations, {"retryDelay": "0.01s"}]}})


def no_quota(seconds=None):
    headers = {"retry-after": str(seconds)} if seconds else {}
    return Status(429, code="insufficient_quota", headers=headers)


def asker(rig, entry=(), **settings):
    return rig.agent("single", model=rig.model(**dict(entry)), **settings)


def gateway_of(rig, agent, seconds=math.inf, **options):
    options |= {"ledger": rig.ledger, "on_receipt": keep(rig.receipts)}
    deadline = trio.current_time() + seconds
    return workers.open_gateway(agent.models, rig.environ, deadline=deadline, **options)


async def ask(rig, agent, gateway):
    async with workers.backend_for("single").start(rig.spec(agent, gateway)) as session:
        return await finish(session)


async def ask_once(rig, agent, seconds=math.inf, **options):
    async with gateway_of(rig, agent, seconds, **options) as gateway:
        return await ask(rig, agent, gateway)


async def test_the_backoff_doubles_from_a_second_to_64_with_jitter(rig):
    retries = Retries(rig.model(retries=9), Lane(), math.inf)
    waits = [retries.after(SendFailure("capacity"), "", can_resend=True)[0] for _ in range(9)]
    for wait, full in zip(waits, (1, 2, 4, 8, 16, 32, 64, 64, 64), strict=True):
        assert 0.75 * full <= wait <= full
    assert len(set(waits)) == 9
    with pytest.raises(ProviderFailed, match="gave up after 10 tries"):
        retries.after(SendFailure("capacity"), "", can_resend=True)


@pytest.mark.parametrize(
    ("headers", "body", "seconds"),
    [
        (lambda now: {"retry-after": "2"}, b"", 2),
        (lambda now: {"retry-after": "9", "retry-after-ms": "8500"}, b"", 8.5),
        (lambda now: {"retry-after": formatdate(now + 600, usegmt=True)}, b"", 600),
        (lambda now: {"anthropic-ratelimit-unified-reset": str(int(now) + 900)}, b"", 900),
        (lambda now: {"x-ratelimit-reset": str(int(now + 900) * 1000)}, b"", 900),
        (lambda now: {}, b'{"error": {"resets_in_seconds": 4000}}', 4000),
        (lambda now: {"retry-after": "soon", "x-ratelimit-reset": "nan"}, b"", None),
        (lambda now: {"retry-after": "9" * 400}, b"", None),
    ],
)
def test_when_it_resets(headers, body, seconds):
    found = seconds_until_reset(classify(429, body), headers(time.time()))
    assert found == (seconds and pytest.approx(seconds, rel=0.05))


@pytest.mark.parametrize(
    ("reply", "kind", "sends"),
    [
        (Status(408), "capacity", 2),
        (Status(529), "capacity", 2),
        (google("PerMinute"), "rate", 2),
        (google("PerDay"), "quota", 1),
        (no_quota(), "quota", 1),
        (Status(401), "auth", 1),
        (Status(404), "no such model", 1),
        (Status(400, code="content_policy_violation"), "policy", 1),
    ],
)
async def test_structured_fields_decide_what_is_retried(
    rig, server, reply, kind, sends, quick_retries
):
    server.always("m", reply)
    run = await ask_once(rig, asker(rig, {"retries": 1}), 3600)
    assert (run.ended, len(server.requests)) == (("failed", "provider"), sends)
    assert f"failed ({kind})" in run.outcome.reason


@pytest.mark.parametrize("shown", [False, True])
async def test_a_hosted_providers_body_is_shown_only_when_asked_for(
    rig, server, shown, monkeypatch
):
    server.always("m", Status(400, f"your prompt {KEY}", "bad_thing", {"x-request-id": "req_1"}))
    agent = asker(rig)
    monkeypatch.setattr(workers.Model, "local", False)  # the same loopback server, taken as hosted
    reason = (await ask_once(rig, agent, show_provider_errors=shown)).outcome.reason
    assert "failed (request): HTTP 400, bad_thing, request req_1" in reason
    assert ("your prompt [masked:key:" in reason, KEY in reason) == (shown, False)


async def test_one_429_holds_back_every_session_on_that_model_and_no_other(rig, server):
    server.queue("m", Status(429, headers={"retry-after": "200"}))
    server.always("*", "Hello.")
    agent = asker(rig, {"retries": 1})
    other = attrs.evolve(agent, model=attrs.evolve(agent.model, label="b", name="b"))
    single = workers.backend_for("single")

    async def first_reset(session):
        async for event in session:
            if isinstance(event, Reset):
                return event
        return None

    async with (
        gateway_of(rig, attrs.evolve(agent, fallback=(other.model,))) as gateway,
        single.start(rig.spec(agent, gateway)) as refused,
    ):
        assert (await first_reset(refused)).wait == 200
        async with single.start(rig.spec(agent, gateway, id="s2")) as held:
            assert "limiting the rate" in (await first_reset(held)).reason
        assert (await ask(rig, other, gateway)).outcome.text == "Hello."
    assert len(server.requests_for("m")) == 1
    assert [(r.decision, r.reasons) for r in rig.receipts if r.model == "m"] == [
        *(("refused", ("cancelled",)), ("sent", ("rate", "cancelled")))
    ]


@pytest.mark.slow
async def test_a_quota_is_waited_out_and_the_wait_is_not_the_sessions_time(rig, server):
    server.queue("m", no_quota(2.5), "Hello.")
    spare = attrs.evolve(rig.model(), label="spare", name="spare")
    run = await ask_once(rig, asker(rig, timeout=2, fallback=(spare,)), 3600)
    assert (run.ended, run.outcome.text) == (("completed", None), "Hello.")
    assert "waiting until it resets at 20" in run.of(Reset)[0].reason
    assert server.requests[0].body == server.requests[1].body


@pytest.mark.parametrize(
    "reply", [no_quota(TEN_DAYS), Status(429, headers={"retry-after": "7200"})]
)
async def test_one_that_resets_too_late_falls_back_or_stops_and_says_when(rig, server, reply):
    server.always("m", reply)
    server.always("spare", "Hello.")
    stopped = await ask_once(rig, asker(rig, {"retries": 3}), 3600)
    assert (stopped.ended, len(server.requests)) == (("failed", "provider"), 1)
    assert "it resets at 20" in stopped.outcome.reason
    spare = attrs.evolve(rig.model(), label="spare", name="spare")
    run = await ask_once(rig, asker(rig, fallback=(spare,)), 3600)
    assert run.outcome.text == "Hello."
    assert "turning to model spare" in run.of(Notice)[0].text


async def test_a_quota_that_never_does_reset_is_not_waited_for_for_ever(rig, server):
    server.always("m", no_quota(0.01))
    run = await ask_once(rig, asker(rig), 3600)
    assert (run.ended, len(server.requests)) == (("failed", "provider"), 4)


async def test_a_caller_is_told_to_slow_down_in_its_own_protocol(rig, server):
    server.always("m", Status(429, headers={"retry-after": str(TEN_DAYS)}))
    async with open_door(rig, "anthropic") as door:
        response = await door.ask()
    assert (response.status_code, response.headers["retry-after"]) == (429, str(TEN_DAYS))


def keyed_by(rig, script):
    script = f"cd {rig.folder}; {script}"
    return asker(rig, {"key_env": None, "key_command": {"script": script}})


async def test_an_expired_key_is_renewed_once_for_all_sessions(rig, server):
    def accept_the_second(request):
        return (
            "Hello." if request.headers["authorization"] == "Bearer short-lived-2" else Status(401)
        )

    server.always("m", accept_the_second)
    agent = keyed_by(rig, "echo >> runs; echo short-lived-$(wc -l < runs)")
    async with gateway_of(rig, agent) as gateway:
        async with trio.open_nursery() as nursery:
            for _ in range(4):
                nursery.start_soon(ask, rig, agent, gateway)
        assert "short-lived" not in gateway.mask("short-lived-1 short-lived-2")
    assert [receipt.attempts[-1].outcome for receipt in rig.receipts] == ["ok"] * 4
    assert (rig.folder / "runs").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("script", "sends", "said"),
    [
        ("echo the-same-key", 1, "check its key"),
        ("echo key-number-$$", 2, "check its key"),
        ("mkdir once && echo the-first-key", 1, "`key_command` of model m exited with status 1"),
    ],
)
async def test_a_key_that_stays_bad_is_not_tried_for_ever(rig, server, script, sends, said):
    server.always("m", Status(401))
    run = await ask_once(rig, keyed_by(rig, script))
    assert (run.ended, len(server.requests)) == (("failed", "provider"), sends)
    assert said in run.outcome.reason


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo $TEST_KEY; echo $TEST_KEY >&2; exit 3", "status 3"),
        ("true", "did not print one line"),
        ("echo $TEST_KEY; echo more", "did not print one line"),
        ("yes $TEST_KEY", "key_command"),
        ("sleep 1000", "did not end"),
    ],
)
async def test_a_faulty_key_command_is_refused_and_its_output_is_not_shown(
    rig, script, said, monkeypatch
):
    if "sleep" in script:
        monkeypatch.setattr("workers.gateway.secrets.keys._COMMAND_SECONDS", 0.05)
    with pytest.raises(SetupError, match=said) as refusal:
        await ask_once(rig, keyed_by(rig, script))
    assert KEY not in str(refusal.value)


async def test_a_key_command_ends_when_the_wait_for_it_is_cancelled(rig):
    agent, file = keyed_by(rig, "echo $$ > new; mv new pid; exec sleep 1000"), rig.folder / "pid"
    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask_once, rig, agent)
        await until(file.exists)
        nursery.cancel_scope.cancel()
    assert not psutil.pid_exists(int(file.read_text()))
