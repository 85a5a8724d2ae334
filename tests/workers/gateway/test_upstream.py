"""The way to a provider: proxies, certificates, compression, and fields that it refuses."""

import gzip
import json
import ssl
import subprocess
import tracemalloc
import zlib

import pytest
import trio

from tests.support.model_server import ModelServer, Status
from tests.support.parts import need_program
from tests.workers.gateway.door import open_door, question
from tests.workers.gateway.test_retries import ask, ask_once, asker, gateway_of
from tests.workers.rig import KEY
from workers import Notice, Reset
from workers.gateway.client import upstream
from workers.gateway.secrets.restoring import Vault
from workers.gateway.server.rewriting import Rewriter

HELLO = {"choices": [{"message": {"content": "Hello."}, "finish_reason": "stop"}]}
GZIP = {"content-encoding": "gzip"}


@pytest.mark.parametrize(
    ("host", "direct"),
    [("10.1.2.3", True), ("llm.corp.test", True), ("a.test:81", True), ("a.test", False)],
)
def test_no_proxy_takes_ranges_wildcards_and_ports(rig, host, direct):
    environ = {"https_proxy": "proxy.test:3128", "no_proxy": "10.0.0.0/8,*.corp.test,a.test:81"}
    proxy = upstream.Upstream(environ)._proxy_for(rig.model(base_url=f"https://{host}"))
    assert (proxy is None) == direct


@pytest.fixture
def private_server(tmp_path, monkeypatch):
    """The base URL of a server with a certificate of its own, and that certificate."""
    need_program("openssl")
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    subject = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = f"openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 {subject}"
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([*command.split(), *files], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    server = ModelServer()
    server._http.socket = context.wrap_socket(server._http.socket, server_side=True)
    server.always("m", "Hello.")
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    upstream.ssl_context.cache_clear()
    with server:
        yield server.url.replace("http:", "https:"), certificate
    upstream.ssl_context.cache_clear()


async def test_an_untrusted_certificate_is_named_and_not_retried(rig, private_server):
    url, _ = private_server
    run = await ask_once(rig, asker(rig, {"base_url": f"{url}?sig=hush", "retries": 4}))
    assert f"the certificate of {url} is not trusted (self" in run.outcome.reason
    assert "SSL_CERT_FILE" in run.outcome.reason
    assert run.of(Reset) == []


async def test_an_authority_in_requests_ca_bundle_is_trusted(rig, private_server, monkeypatch):
    url, certificate = private_server
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
    assert (await ask_once(rig, asker(rig, {"base_url": url}))).outcome.text == "Hello."


async def test_a_compressed_reply_is_read(rig, server):
    padded = json.dumps(HELLO | {"padding": "x" * 300_000}).encode()
    server.queue("m", Status(200, headers=GZIP, body=gzip.compress(padded)))
    assert (await ask_once(rig, asker(rig))).outcome.text == "Hello."


@pytest.mark.slow
@pytest.mark.parametrize(("status", "said"), [(200, "oversized"), (500, "HTTP 500")])
async def test_one_that_expands_hugely_is_refused_in_bounded_memory(rig, server, status, said):
    packer = zlib.compressobj(wbits=31)
    opening = packer.compress(b'{"a": "') + packer.flush(zlib.Z_FULL_FLUSH)
    megabyte = packer.compress(b"x" * 2**20) + packer.flush(zlib.Z_FULL_FLUSH)
    server.queue("m", Status(status, headers=GZIP, body=opening + megabyte * 600))
    tracemalloc.start()
    try:
        run = await ask_once(rig, asker(rig))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert said in run.outcome.reason
    assert peak < 40 * 2**20


async def test_an_error_body_that_is_cut_shows_no_part_of_a_key(rig, server):
    long_error = gzip.compress(b"." * (2 * 2**16 - 16) + KEY.encode() + b"." * 2**16)
    server.queue("m", Status(400, headers=GZIP, body=long_error))
    assert KEY[:12] not in (await ask_once(rig, asker(rig))).outcome.reason


def refusing(field):
    def reply(request):
        refusal = Status(400, f"Unknown parameter: '{field}'.")
        return refusal if field in request.json else "Hello."

    return reply


@pytest.mark.parametrize(
    ("api", "field", "quirk"),
    [("chat", "prompt_cache_key", "cache_key"), ("responses", "include", "encrypted_reasoning")],
)
async def test_an_optional_field_that_is_refused_is_left_out_from_then_on(
    rig, server, api, field, quirk
):
    server.always("m", refusing(field))
    agent = asker(rig, {"api": api})
    async with gateway_of(rig, agent) as gateway:
        first, second = [await ask(rig, agent, gateway) for _ in range(2)]
    assert (first.outcome.text, second.outcome.text) == ("Hello.", "Hello.")
    assert [field in request.json for request in server.requests] == [True, False, False]
    assert f"{quirk}: false" in first.of(Notice)[0].text


async def test_a_refusal_that_names_no_field_names_the_likeliest_quirk(rig, server):
    server.always("m", Status(400, "Bad Request"))
    run = await ask_once(rig, asker(rig))
    assert (len(server.requests), "cache_key: false" in run.outcome.reason) == (1, True)


async def test_store_is_never_left_out_unasked(rig, server):
    server.always("m", refusing("store"))
    run = await ask_once(rig, asker(rig, {"api": "responses", "quirks": {"stateless": True}}))
    assert (len(server.requests), "stateless: false" in run.outcome.reason) == (1, True)


async def test_a_clients_own_field_is_left_alone(rig, server):
    server.always("m", refusing("prompt_cache_key"))
    path, body = question("chat", "Hello?")
    async with open_door(rig) as door:
        response = await door.client.post(path, json=body | {"prompt_cache_key": "k"})
    assert (response.status_code, len(server.requests)) == (400, 1)


async def test_an_unknown_token_is_refused_before_its_body_is_read(rig):
    head = b"POST /v1/messages HTTP/1.1\r\nhost: h\r\nx-api-key: no\r\ncontent-length: 9999\r\n\r\n"
    async with (
        open_door(rig) as door,
        await trio.open_tcp_stream("127.0.0.1", door.client.base_url.port) as stream,
    ):
        await stream.send_all(head)
        with trio.fail_after(60):
            assert (await stream.receive_some()).startswith(b"HTTP/1.1 401")


def test_pings_pass_a_tool_call_that_is_held_back():
    rewriter = Rewriter(Vault(lambda: None))
    delta = {"type": "input_json_delta", "partial_json": "{"}
    call = json.dumps({"type": "content_block_delta", "index": 0, "delta": delta})
    pings = b'event: ping\ndata: {"type": "ping"}\n\n: alive\n\n'
    assert rewriter.feed(f"data: {call}\n\n".encode()) == b""
    assert rewriter.feed(pings) == pings
