"""The user's own proxy, as the usual variables name it."""

import contextlib
import ipaddress
from collections.abc import Mapping
from urllib.parse import SplitResult, urlsplit

from sandbox.hosts import is_loopback, split_host
from sandbox.policy import SandboxError


def upstream_proxy(
    environ: Mapping[str, str], scheme: str, host: str, port: int
) -> SplitResult | None:
    """The proxy through which the user reaches a host, if any."""

    def setting(name: str) -> str:
        return environ.get(name) or environ.get(name.upper()) or ""

    url = setting(f"{scheme}_proxy") or setting("all_proxy")
    exceptions = setting("no_proxy").replace(",", " ").split()
    if not url or is_loopback(host) or any(_covers(entry, host, port) for entry in exceptions):
        return None
    with contextlib.suppress(ValueError):
        proxy = urlsplit(url if "://" in url else f"http://{url}")
        if proxy.scheme in ("http", "https") and proxy.hostname and proxy.port != 0:
            return proxy
    # The value is not shown, since it may hold a password.
    raise SandboxError(f"your proxy cannot be used: set {scheme}_proxy to an http(s):// URL")


def _covers(entry: str, host: str, port: int) -> bool:
    try:
        if "/" in entry:
            return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
        name, only = split_host(entry.removeprefix("*.").removeprefix("."))
    except ValueError:
        return False
    return (name in ("*", host) or host.endswith(f".{name}")) and only in (None, port)
