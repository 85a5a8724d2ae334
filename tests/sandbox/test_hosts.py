"""The decisions alone: no test here opens a connection."""

import ipaddress
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sandbox import SandboxError
from sandbox.hosts import HostRules, is_public, join_host, split_host
from sandbox.inside.broker import Broker
from sandbox.upstream import upstream_proxy


@pytest.mark.parametrize(
    ("pattern", "host", "port", "admitted"),
    [
        ("Example.com.", "example.com", 22, True),
        ("example.com", "a.example.com", 443, False),
        ("example.com:443", "example.com", 80, False),
        ("*.example.com", "a.b.example.com", 443, True),
        ("*.example.com", "example.com", 443, False),
        ("*.example.com", "badexample.com", 443, False),
        ("*.example.com:443", "a.example.com", 80, False),
        ("*:443", "example.org", 443, True),
        ("[FD00:0::1]:80", "fd00::1", 80, True),
    ],
)
def test_patterns(pattern, host, port, admitted):
    assert HostRules.parse([pattern]).admits(host, port) == admitted


@pytest.mark.parametrize("pattern", ["", "https://a.test", "a.test:0", "a*.test", "a b", "a/b"])
def test_what_is_no_host_is_refused(pattern):
    with pytest.raises(SandboxError, match="is not a host"):
        HostRules.parse([pattern])


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1"),
        *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fd00::1"),
        *("ff0e::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::10.0.0.1", "fec0::1"),
    ],
)
def test_a_private_address_needs_its_host_listed_by_name(address):
    assert HostRules.parse(["*.test"], public=True).vet("a.test", 80, [address]) == []
    assert HostRules.parse(["a.test:80"]).vet("a.test", 80, [address]) == [address]
    assert HostRules.parse(["a.test:81"], public=True).vet("a.test", 80, [address]) == []


def test_of_mixed_addresses_only_the_public_are_kept():
    public = ["11.0.0.1", "2a00::1", "::ffff:11.0.0.1"]
    assert HostRules.parse([], public=True).vet("a.test", 80, ["10.0.0.1", *public]) == public
    assert HostRules.parse(["b.test"]).vet("a.test", 80, public) == []
    assert not is_public("a.test")


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        *((host, True) for host in ("127.0.0.1", "0.0.0.0", "::1", "::ffff:127.0.0.1")),
        *((host, False) for host in ("10.0.0.1", "11.0.0.1", "7f00::1", "::ffff:10.0.0.1")),
    ],
)
def test_on_a_shared_network_a_port_is_allowed_on_loopback_alone(host, allowed):
    packed = ipaddress.ip_address(host).packed
    family, flow = (socket.AF_INET, b"") if len(packed) == 4 else (socket.AF_INET6, bytes(4))
    address = family.to_bytes(2, "little") + (8080).to_bytes(2, "big") + flow + packed + bytes(8)
    with socket.socket() as unused:
        broker = Broker(-1, unused, {"writable": [], "ports": [8080], "private_network": False})
    if allowed:
        broker._vet_tcp(family, address)
    else:
        with pytest.raises(OSError, match="unreachable"):
            broker._vet_tcp(family, address)


@given(st.text("ab.*:[]019fF%\n", max_size=12))
def test_a_host_is_refused_or_has_one_spelling(text):
    try:
        parsed = split_host(text)
    except ValueError:
        return
    assert split_host(join_host(*parsed)) == parsed


@pytest.mark.parametrize(
    ("no_proxy", "host", "proxied"),
    [
        ("", "a.test", True),
        ("", "localhost", False),
        ("*", "a.test", False),
        ("x, .corp.test", "a.corp.test", False),
        ("corp.test", "notcorp.test", True),
        ("a.test:80", "a.test", True),
        ("10.0.0.0/8", "10.1.1.1", False),
        ("10.0.0.0/8", "a.test", True),
    ],
)
def test_the_users_proxy_and_its_exceptions(no_proxy, host, proxied):
    environ = {"HTTPS_PROXY": "proxy.test:3128", "no_proxy": no_proxy}
    assert (upstream_proxy(environ, "https", host, 443) is not None) == proxied


def test_a_proxy_of_another_kind_is_refused_without_its_password():
    with pytest.raises(SandboxError) as caught:
        upstream_proxy({"all_proxy": "socks5://me:hunter2@proxy.test"}, "https", "a.test", 443)
    assert "hunter2" not in str(caught.value)
