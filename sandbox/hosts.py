"""Decides which hosts a box may reach. Nothing here touches the network."""

import ipaddress
import re
from collections.abc import Iterable

import attrs

from sandbox.policy import SandboxError

_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_HOST_AND_PORT = re.compile(r"(?:\[(?P<address>[^]]+)\]|(?P<name>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
# IPv6 ranges whose last four bytes are the IPv4 address that is really reached.
_CARRY_IPV4 = tuple(map(ipaddress.IPv6Network, ("::ffff:0:0/96", "64:ff9b::/96")))
_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_GLOBAL_UNICAST = ipaddress.IPv6Network("2000::/3")
# One cloud serves its instances' settings from this address, which looks public.
_PLATFORM_ADDRESS = ipaddress.IPv4Address("168.63.129.16")


def split_host(text: str) -> tuple[str, int | None]:
    """`Example.com.:443` as ("example.com", 443). Raises ValueError for what is no host."""
    if address := _address(text):
        return str(address), None
    match = _HOST_AND_PORT.fullmatch(text)
    if match is None or (match["port"] and not 0 < int(match["port"]) < 65536):
        raise ValueError(text)
    port = int(match["port"]) if match["port"] else None
    if match["address"]:
        return str(ipaddress.IPv6Address(match["address"])), port
    name = match["name"].lower().removesuffix(".")
    if name != "*" and not _NAME.fullmatch(name.removeprefix("*.")):
        raise ValueError(text)
    return name, port


def join_host(host: str, port: int | None) -> str:
    return host if port is None else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    address = _address(host)
    return host == "localhost" or (address is not None and address.is_loopback)


def is_public(text: str) -> bool:
    address = _address(text)
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _CARRY_IPV4):
            address = ipaddress.IPv4Address(address.packed[-4:])
        elif address not in _GLOBAL_UNICAST or address.sixtofour or address.teredo:
            return False
    if address is None or address == _PLATFORM_ADDRESS:
        return False
    return address.is_global and not address.is_multicast


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None


@attrs.frozen
class HostRules:
    entries: tuple[tuple[str, int | None], ...]

    @classmethod
    def parse(cls, patterns: Iterable[str], *, public: bool = False) -> "HostRules":
        entries: list[tuple[str, int | None]] = [("*", None)] if public else []
        for pattern in patterns:
            try:
                entries.append(split_host(pattern))
            except ValueError:
                raise SandboxError(
                    f"{pattern!r} is not a host: write a name or an address with an optional port, "
                    "such as example.com, *.example.com or 10.0.0.5:8080"
                ) from None
        return cls(tuple(entries))

    def __bool__(self) -> bool:
        return bool(self.entries)

    @property
    def loopback_ports(self) -> list[int]:
        """Clients pass a proxy by for loopback, so these are bridged like `ports`."""
        return [port for host, port in self._loopback() if port >= 1024]

    @property
    def direct_names(self) -> list[str]:
        """The names of loopback that need no proxy: all but those listed with no port to bridge."""
        proxied = {host for host, port in self._loopback() if port < 1024}
        return [name for name in _LOOPBACK_NAMES if name not in proxied]

    def _loopback(self) -> list[tuple[str, int]]:
        return [(host, port or 0) for host, port in self.entries if host in _LOOPBACK_NAMES]

    def names(self, host: str, port: int) -> bool:
        """Whether the host is listed by name, and so may have a private address."""
        return (host, port) in self.entries or (host, None) in self.entries

    def admits(self, host: str, port: int) -> bool:
        return self.names(host, port) or any(
            pattern.startswith("*") and host.endswith(pattern[1:]) and only in (None, port)
            for pattern, only in self.entries
        )

    def vet(self, host: str, port: int, addresses: Iterable[str]) -> list[str]:
        """Those of a host's addresses to which the box may connect."""
        if not self.admits(host, port):
            return []
        return [address for address in addresses if self.names(host, port) or is_public(address)]
