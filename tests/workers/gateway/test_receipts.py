"""One receipt a request, the two modes, and a policy that changes."""

import base64
import gzip
import hashlib
import json

import attrs
import pytest
import trio

from tests.support.model_server import Raw, Reply, Status
from tests.workers.gateway.door import APIS, GITHUB, SECRET, TOKEN, open_door, question, until
from tests.workers.rig import KEY
from workers import Grant, SetupError
from workers.gateway.client import upstream

IMAGE = "data:image/png;base64," + base64.b64encode(b"\x89PNG\r\n\x1a\n\0").decode()


def digest(body):
    return hashlib.sha256(body).hexdigest()


def summary(receipt):
    return receipt.decision, receipt.reasons


@pytest.mark.parametrize("api", APIS)
async def test_a_retried_request_has_one_receipt_that_tells_no_secret(
    rig, server, api, quick_retries
):
    server.queue("m", Status(503, headers={"x-request-id": "req_7"}), Status(429), "Hello.")
    async with open_door(rig, api, {"retries": 2}, secrets=[SECRET], patterns=[r"E-\d+"]) as door:
        await door.hear(f"{KEY} {SECRET} {GITHUB} {GITHUB} E-123 {TOKEN}")
    [receipt] = rig.receipts
    assert {digest(request.body) for request in server.requests} == {receipt.sha256}
    assert [(a.status, a.outcome) for a in receipt.attempts] == [
        *((503, "capacity"), (429, "rate"), (200, "ok"))
    ]
    assert receipt.attempts[0].request_id == "req_7"
    assert all(0 <= attempt.first_byte <= attempt.seconds for attempt in receipt.attempts)
    assert summary(receipt) == ("sent", ("capacity", "rate"))
    masked = {"github-token": 2, "key": 2, "pattern": 1, "secret": 1}
    assert {entry.kind: entry.count for entry in receipt.masked} == masked
    assert (receipt.session, receipt.inspection) == ("laptop", "full")
    assert receipt.caller not in digest(TOKEN.encode())
    everything = json.dumps(attrs.asdict(receipt)) + server.requests[0].text
    assert not [value for value in (KEY, "hunter2", GITHUB, "E-123", TOKEN) if value in everything]
    assert TOKEN not in str(server.requests[0].headers)


async def test_a_token_in_the_query_is_taken_and_goes_no_further(rig, server):
    server.queue("m", "Hello.")
    async with open_door(rig, "gemini") as door:
        del door.client.headers["authorization"]
        path, body = question("gemini", "Hello?")
        assert (await door.client.post(f"{path}&key={TOKEN}", json=body)).status_code == 200
    assert TOKEN not in server.requests[0].path


async def test_each_refusal_has_a_typed_reason_and_sends_nothing(rig, server, monkeypatch):
    monkeypatch.setattr("workers.gateway.server.server.MAX_BODY", 5000)
    async with open_door(rig, grant={"context_budget": 100}) as door:
        responses = [
            await door.ask(headers={"authorization": f"Bearer {KEY}"}),
            await door.ask(model="dearer"),
            await door.client.post("/v1/messages", json={"model": "m"}),
            await door.client.post(f"/v1/files/{KEY}", json={}),
            await door.client.post("/v1/chat/completions", content=b"{"),
            await door.client.post("/v1/chat/completions", json={"model": "m"}),
            await door.ask("word " * 2000),
            await door.ask("word " * 500),
        ]
    assert [r.status_code for r in responses] == [401, 403, 404, 404, 400, 400, 413, 400]
    reasons = "unauthorised model route route malformed malformed too_large context"
    assert [summary(r) for r in rig.receipts] == [("refused", (r,)) for r in reasons.split()]
    assert responses[-1].json()["error"]["code"] == "context_length_exceeded"
    assert len({receipt.caller for receipt in rig.receipts}) == 2
    assert KEY not in str(rig.receipts)
    assert not server.requests


@pytest.mark.parametrize("mode", ["developer", "governed"])
async def test_what_cannot_be_inspected_is_recorded_or_refused(rig, server, mode, monkeypatch):
    answer = {"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]}
    server.always("m", Raw(json.dumps(answer).encode(), "application/json"))
    # The server goes by the model in the body, which an opaque one does not show.
    monkeypatch.setattr("tests.support.model_server.Request.json", question("chat", "?")[1])
    async with open_door(rig, mode=mode) as door:
        binary = {"content-type": "application/octet-stream"}
        responses = [
            await door.ask([{"type": "image_url", "image_url": {"url": IMAGE}}]),
            await door.client.post("/v1/chat/completions", content=b"\xff\0", headers=binary),
        ]
    decision, status = ("sent", 200) if mode == "developer" else ("refused", 403)
    assert [response.status_code for response in responses] == [status] * 2
    assert [(*summary(r), r.inspection, r.mode) for r in rig.receipts] == [
        (decision, ("partly_inspected",), "partial", mode),
        (decision, ("opaque_body",), "none", mode),
    ]
    sent = [digest(request.body) for request in server.requests]
    assert sent == [r.sha256 for r in rig.receipts if mode == "developer"]


async def test_a_request_cannot_name_other_models_for_a_router_to_turn_to(rig, server):
    server.always("*", "Hello.")
    path, body = question("chat", "Hello?")
    async with open_door(rig) as door:
        response = await door.client.post(path, json=body | {"models": ["dearer"]})
    assert (response.status_code, server.requests) == (400, [])


async def test_certificates_that_cannot_be_loaded_fail_the_request_alone(rig, server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(rig.folder / "missing.pem"))
    upstream.ssl_context.cache_clear()
    async with open_door(rig, entry={"base_url": server.url.replace("http:", "https:")}) as door:
        response = await door.ask()
    assert (response.is_error, "SSL_CERT_FILE" in response.text) == (True, True)


async def test_a_compressed_body_is_inspected(rig, server):
    server.queue("m", "Hello.")
    path, body = question("chat", GITHUB)
    async with open_door(rig, mode="governed") as door:
        packed = gzip.compress(json.dumps(body).encode())
        await door.client.post(path, content=packed, headers={"content-encoding": "gzip"})
    assert "[masked:github-token:" in server.requests[0].text


async def test_input_that_no_reservation_covers_is_refused_under_a_limit(rig, server):
    path, body = question("responses", "Go on.")
    price = {"price": {"input": 1, "output": 1}}
    async with open_door(rig, "responses", price, {"max_cost": 5}) as door:
        response = await door.client.post(path, json={**body, "previous_response_id": "resp_1"})
    assert (response.status_code, server.requests) == (400, [])


CHANGES = {
    "pattern": (lambda grant: {"grants": [grant], "patterns": ["Falcon"]}, "policy_tightened"),
    "mode": (lambda grant: {"grants": [grant], "mode": "governed"}, "partly_inspected"),
    "caller": (lambda grant: {"grants": []}, "policy_tightened"),
    "token": (lambda grant: {"grants": [attrs.evolve(grant, token="x" * 20)]}, "policy_tightened"),
    "model": (lambda grant: {"grants": [attrs.evolve(grant, models=())]}, "policy_tightened"),
    "unrelated": (lambda grant: {"grants": [grant], "patterns": ["Osprey"]}, None),
}
CONTENT = [{"type": "text", "text": "Falcon"}, {"type": "image_url", "image_url": {"url": IMAGE}}]


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("waiting", ["in a backoff", "for a slot"])
async def test_a_policy_that_tightens_stops_a_waiting_request(
    rig, server, change, waiting, monkeypatch
):
    policy, reason = CHANGES[change]
    changed, held = trio.Event(), trio.Event()

    async def wait_for_the_change(*given):
        held.set()
        await changed.wait()

    async def tighten(door):
        if waiting == "in a backoff":
            await held.wait()
        else:
            async with slots:
                held.set()
                await until(lambda: slots.statistics().tasks_waiting)
                await door.service.set_policy(**policy(door.grant))
                return
        await door.service.set_policy(**policy(door.grant))
        changed.set()

    monkeypatch.setattr("workers.gateway.client.client.GatewayClient._wait", wait_for_the_change)
    earlier = [Status(503)] if waiting == "in a backoff" else []
    server.queue("m", *earlier, "Hello.")
    async with (
        open_door(rig, entry={"retries": 1, "parallel": 1}) as door,
        trio.open_nursery() as nursery,
    ):
        slots = door.service.gateway.lane_for(door.grant.models[0]).slots
        nursery.start_soon(tighten, door)
        if not earlier:
            await held.wait()
        response = await door.ask(CONTENT)
    [receipt] = rig.receipts
    assert response.status_code == (403 if reason else 200)
    assert len(server.requests) == len(receipt.attempts) == len(earlier) + (not reason)
    assert reason is None or receipt.reasons[-1] == reason


async def test_a_client_that_leaves_has_its_receipt(rig, server):
    server.queue("m", Reply("Hello.", fault="stall"))
    async with open_door(rig) as door:
        path, body = question("chat", "Hello?")
        async with door.client.stream("POST", path, json=body):
            pass
        await until(lambda: rig.receipts)
    [receipt] = rig.receipts
    assert (*summary(receipt), receipt.attempts[0].outcome) == ("sent", ("cancelled",), "cancelled")


async def test_what_a_caller_has_spent_outlasts_a_new_policy(rig, server):
    server.always("m", "Hello.")
    price = {"price": {"input": 1000, "output": 0}}
    async with open_door(rig, entry=price, grant={"max_cost": 2}) as door:
        first = await door.ask("word " * 250)
        await door.service.set_policy([door.grant])
        second = await door.ask("other" * 250)
    assert (first.status_code, second.status_code, len(server.requests)) == (200, 402, 1)


@pytest.mark.parametrize(("token", "said"), [("short", "at least 16"), (TOKEN, "its own")])
async def test_a_faulty_policy_changes_nothing(rig, server, token, said):
    server.queue("m", "Hello.")
    async with open_door(rig) as door:
        with pytest.raises(SetupError, match=said):
            await door.service.set_policy([door.grant, Grant(name="b", token=token, models=())])
        with pytest.raises(SetupError, match="regular expression"):
            await door.service.set_policy([], patterns=["("])
        assert (await door.hear()).text == "Hello."


async def test_no_depth_of_nesting_brings_it_down(rig, server):
    server.always("*", Status(400))
    async with open_door(rig) as door:
        for depth in range(940, 1000):
            body = '{"model": "m", "messages": [' + "[" * depth + "]" * depth + "]}"
            assert (await door.client.post("/v1/chat/completions", content=body)).is_error
    assert len(rig.receipts) == 60
