"""The agent CLIs, keys and local model servers that this machine has."""

import ipaddress
import socket
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import attrs

from sandbox import find_program
from workers import (
    MAKERS,
    Agent,
    SetupError,
    backend_for,
    backend_names,
    default_label,
    prepare_agent,
    resolve_model,
)

# For each key's variable, a model whose list price is known, so that a cost limit can hold it.
KEYS = {maker.key_env: default_label(name) for name, maker in MAKERS.items() if maker.key_env}
OLLAMA_MODEL = default_label("ollama")


@attrs.frozen
class Offer:
    """One way to fill a role."""

    role: Mapping[str, Any]
    why: str
    maker: str  # judges of another maker have other blind spots
    priced: bool = True  # a cost limit can hold it
    paid: bool = True
    models: Mapping[str, Any] = attrs.Factory(dict)  # the entries that it needs


def find_offers(environ: Mapping[str, str]) -> list[Offer]:
    """The likeliest to work well come first."""
    clis = list(filter(None, (cli_offer(name, environ) for name in installed_clis(environ))))
    keyed = [offer for offer in clis if "login" not in offer.role]
    signed_in = [offer for offer in clis if "login" in offer.role]
    return [*keyed, *key_offers(environ), *signed_in, *server_offers(environ)]


def installed_clis(environ: Mapping[str, str]) -> list[str]:
    """Return the built-in agent CLIs whose programs this machine has."""
    found = [name for name in backend_names(installed=False) if find_program(name, environ)]
    return [name for name in found if backend_for(name).capabilities.agent_cli]


def cli_offer(name: str, environ: Mapping[str, str]) -> Offer | None:
    """With its maker's key, else with its own sign-in, else not at all."""
    with suppress(SetupError):
        model = prepare_agent(Agent(backend=name), environ).model
        if model and model.key_env and environ.get(model.key_env):
            why = f"{name} is installed, and {model.key_env} is set"
            return Offer({"backend": name}, why, model.key_env)
    if not backend_for(name).suggests_login:
        return None
    with suppress(SetupError):
        prepare_agent(Agent(backend=name, login=True), environ)
        return Offer({"backend": name, "login": True}, f"{name} is signed in", name, priced=False)
    return None


def key_offers(environ: Mapping[str, str]) -> Iterator[Offer]:
    for key, label in KEYS.items():
        if environ.get(key):
            with suppress(SetupError):
                model = resolve_model(label, environ)
                yield Offer({"model": label}, f"{key} is set", key, model.priced, not model.free)


def server_offers(environ: Mapping[str, str]) -> Iterator[Offer]:
    """Nothing is sent to a server. It only has to take a connection."""
    with suppress(SetupError):
        model = resolve_model(OLLAMA_MODEL, environ)
        if _listens(model.base_url):
            why = f"Ollama is at {urlsplit(model.base_url).netloc}: name a model of `ollama list`"
            yield Offer({"model": OLLAMA_MODEL}, why, "ollama", paid=False)
    # Port 8080 is anyone's, so it takes another sign of llama.cpp too.
    port = environ.get("LLAMA_ARG_PORT") or (
        "8080" if find_program("llama-server", environ) else ""
    )
    if port and _listens(url := f"http://127.0.0.1:{port}"):
        why = f"llama.cpp seems to be at port {port}"
        yield Offer(
            {"model": "llama"}, why, "llama", paid=False, models={"llama": {"base_url": url}}
        )


def _listens(url: str) -> bool:
    """Only on this machine's loopback."""
    with suppress(OSError, ValueError):
        parts = urlsplit(url)
        host = "127.0.0.1" if parts.hostname in ("localhost", "0.0.0.0") else parts.hostname or ""
        if ipaddress.ip_address(host).is_loopback:
            socket.create_connection((host, parts.port or 80), timeout=0.5).close()
            return True
    return False
