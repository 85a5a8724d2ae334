"""Ports, listeners and the proxy, against servers on loopback. Names resolve from a table."""

import socket

import pytest
import trio

from sandbox import Policy
from tests.sandbox.forms import CONFINED, CONTAINERS, py, sandbox_of, user_environ, web_server

# Says its input to a port, or to the proxy, and prints the answer.
TALK = """
import os, socket, sys
port = sys.argv[1] if sys.argv[1:] else os.environ["http_proxy"].rpartition(":")[2]
with socket.create_connection(("127.0.0.1", int(port))) as peer:
    peer.sendall(sys.stdin.buffer.read())
    sys.stdout.buffer.write(peer.makefile("rb").read())
"""
GET = "GET / HTTP/1.0\r\n\r\n"


async def talk(box, text, *port):
    return (await py(box, TALK, *port, stdin=text.encode(), timeout=60)).stdout.decode()


def get(authority):
    return f"GET http://{authority}/ HTTP/1.1\r\nHost: {authority}\r\n\r\n"


def tunnel(authority):
    return f"CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n\r\n{GET}"


@pytest.fixture
def server():
    with web_server({"/": b"hello"}) as running:
        yield running


@pytest.fixture
def neighbour():
    with web_server({"/": b"hello"}) as running:
        yield running


async def test_a_listener_is_reached_from_inside(any_sandbox, workspace):
    async def answer():
        async with await listener.accept() as client:
            await client.send_all((await client.receive_some()).upper())

    async with any_sandbox.open(Policy(workspace=workspace)) as box, trio.open_nursery() as nursery:
        listener = await box.listen()
        nursery.start_soon(answer)
        assert await talk(box, "ping", listener.socket.getsockname()[1]) == "PING"


@pytest.mark.parametrize("by", ["ports", "allow_hosts"])
async def test_one_port_is_reached_and_not_its_neighbour(sandbox, workspace, server, neighbour, by):
    allowed = server.port if by == "ports" else f"localhost:{server.port}"
    async with sandbox.open(Policy(workspace=workspace, **{by: (allowed,)})) as box:
        assert (await talk(box, GET, server.port)).endswith("hello")
        assert await talk(box, GET, neighbour.port) == ""
    assert not neighbour.seen


async def test_one_host_is_reached_and_not_its_neighbour(
    sandbox, workspace, server, neighbour, lookups
):
    refused = []
    here, there = f"a.test:{server.port}", f"a.test:{neighbour.port}"
    policy = Policy(workspace=workspace, allow_hosts=(here,), on_refused=refused.append)
    async with sandbox.open(policy) as box:
        for request in (get, tunnel):
            assert (await talk(box, request(here))).endswith("hello")
            assert (await talk(box, request(there))).startswith("HTTP/1.1 403")
        assert "b.test is not an allowed host" in await talk(box, tunnel("b.test:443"))
        assert (await talk(box, "GET /x HTTP/1.1\r\nHost: a\r\n\r\n")).startswith("HTTP/1.1 400")
        assert await talk(box, "\0nonsense\r\n\r\n") == ""
    assert refused == [there, "b.test"]
    assert lookups == ["a.test", "a.test"]
    assert not neighbour.seen


async def test_a_wildcard_does_not_reach_a_private_address(sandbox, workspace, server, lookups):
    policy = Policy(workspace=workspace, allow_hosts=("*.test",), public_hosts=True)
    async with sandbox.open(policy) as box:
        for host in ("a.test", "localhost", "127.0.0.1"):
            assert "private address" in await talk(box, tunnel(f"{host}:{server.port}"))
        assert (await talk(box, get("a.far.test"))).startswith("HTTP/1.1 502")
    assert not server.seen


async def test_a_request_is_passed_on_whole_and_alone(sandbox, workspace, server, lookups):
    here = f"a.test:{server.port}"
    post = f"POST http://{here}/?q HTTP/1.1\r\nHost: b.test\r\nContent-Length: 200000\r\n\r\n"
    async with sandbox.open(Policy(workspace=workspace, allow_hosts=("a.test",))) as box:
        assert "Connection: close" in await talk(box, post + "x" * 200_000)
    [(method, path, headers, body)] = server.seen
    assert (method, path, headers["Host"], body) == ("POST", "/?q", here, b"x" * 200_000)


async def test_loopback_with_no_port_goes_through_the_proxy(sandbox, workspace, server):
    script = """
import http.server, sys, threading, urllib.request
own = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=own.serve_forever, daemon=True).start()
for port in (sys.argv[1], own.server_address[1]):
    print(urllib.request.urlopen(f"http://127.0.0.1:{port}/").status)
"""
    async with sandbox.open(Policy(workspace=workspace, allow_hosts=("127.0.0.1",))) as box:
        assert (await py(box, script, server.port, timeout=60)).stdout == b"200\n200\n"


@pytest.mark.parametrize("form", [*CONFINED, *CONTAINERS])
async def test_the_users_proxy_is_honoured_and_its_password_stays_out(
    form, workspace, tmp_path, lookups
):
    with web_server({"http://a.far.test:80/": b"far", "a.far.test:443": b""}) as upstream:
        url = f"http://me:p%40ss@127.0.0.1:{upstream.port}"
        environ = user_environ(tmp_path / "home", HTTPS_PROXY=url)
        policy = Policy(workspace=workspace, allow_hosts=("*.far.test",), env={"http_proxy": url})
        async with (await sandbox_of(form, environ)).open(policy) as box:
            assert (await talk(box, get("a.far.test") + get("other.test"))).endswith("far")
            opening = tunnel("a.far.test:443").removesuffix(GET)
            assert (await talk(box, opening)).startswith("HTTP/1.1 200")
            assert "your proxy refused" in await talk(box, tunnel("b.far.test:443"))
            assert b"p%40ss" not in (await box.run(["env"])).stdout
    assert [
        (method, headers["Proxy-Authorization"]) for method, _, headers, _ in upstream.seen
    ] == [(method, "Basic bWU6cEBzcw==") for method in ("GET", "CONNECT", "CONNECT")]


async def test_an_allowed_port_with_no_server_is_just_closed(sandbox, workspace):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        async with sandbox.open(Policy(workspace=workspace, ports=(port,))) as box:
            assert await talk(box, GET, port) == ""
            assert (await box.run(["true"])).exit_code == 0
