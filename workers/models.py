"""A model: where it is, how to speak to it, and what it costs."""

from __future__ import annotations

import importlib.util
import ipaddress
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import attrs

from workers.attachments import Attachment
from workers.errors import SetupError
from workers.prices import FREE, Price, list_price, list_window
from workers.quirks import Quirks, quirks_of
from workers.shell import Shell

USUAL_OUTPUT = 16_384  # tokens, where a reply needs a cap and the model has no `max_output`
_USUAL_RETRIES = 4  # after waits of about 1, 2, 4 and 8 seconds


@attrs.frozen(kw_only=True)
class Model:
    label: str  # what the mission calls it
    api: str = "chat"
    base_url: str  # with its version, and no final slash
    name: str  # on the wire; empty when a CLI picks its own
    key_env: str | None = None
    key_command: Shell | None = None
    auth: str | None = None  # "bearer" overrides the wire's own header for the key
    context: int | None = None
    max_output: int | None = None
    price: Price | None = None
    headers: Mapping[str, str] = attrs.field(factory=dict, hash=False, repr=False)
    parallel: int | None = None
    retries: int | None = None  # None leaves it to the gateway
    quirks: Quirks = attrs.Factory(Quirks)

    @property
    def local(self) -> bool:
        """Whether its address is on this machine. A proxy for a hosted model can be there."""
        return _is_loopback(self.base_url)

    @property
    def hosted(self) -> bool:
        """Whether a provider serves it, and not a server on this machine."""
        return not self.local

    @property
    def most_retries(self) -> int:
        """How often a failed request goes again, apart from the wait for an outage to end."""
        return _USUAL_RETRIES if self.retries is None else self.retries

    def url(self, path: str) -> str:
        """The address of one of its wire's paths, which may have a query."""
        return self.base_url + path

    @property
    def secure(self) -> bool:
        return self.base_url.lower().startswith("https:")

    @property
    def free(self) -> bool:
        return self.price is not None and self.price.worst_cost(1, 1) == 0

    @property
    def priced(self) -> bool:
        """Whether a cost limit can hold it. A CLI's own pick is priced request by request."""
        return self.price is not None or not self.name

    @property
    def room_to_answer(self) -> int:
        return self.max_output or min(USUAL_OUTPUT, (self.context or 4 * USUAL_OUTPUT) // 4)

    def sees(self, attachment: Attachment) -> bool:
        return attachment.is_text or (
            self.quirks.images if attachment.is_image else self.quirks.pdf
        )

    def named(self, name: str) -> Model:
        """The model that a CLI picked at this address."""
        return attrs.evolve(self, name=name, price=self.price or list_price(self.base_url, name))


@attrs.frozen
class _Provider:
    api: str
    base_url: str
    url_env: str
    key_env: str | None


_PROVIDERS = {
    "openai": _Provider(
        "responses", "https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"
    ),
    "anthropic": _Provider(
        "anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"
    ),
    "gemini": _Provider(
        "gemini",
        "https://generativelanguage.googleapis.com/v1beta",
        "GOOGLE_GEMINI_BASE_URL",
        "GEMINI_API_KEY",
    ),
    "xai": _Provider("responses", "https://api.x.ai/v1", "XAI_BASE_URL", "XAI_API_KEY"),
    "openrouter": _Provider(
        "chat", "https://openrouter.ai/api/v1", "OPENROUTER_BASE_URL", "OPENROUTER_API_KEY"
    ),
    "ollama": _Provider("chat", "http://127.0.0.1:11434/v1", "OLLAMA_HOST", None),
}
_DEFAULT_EMBEDDED = "Qwen/Qwen3-4B-Instruct-2507"
_EMBEDDED_URL = "http://localhost/embedded/v1"  # never connected to
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(/[\w./-]+\.gguf)?", re.ASCII)
_MAKER_OF_API = {
    "chat": "openai",
    "responses": "openai",
    "anthropic": "anthropic",
    "gemini": "gemini",
}


def resolve_model(
    label: str,
    environ: Mapping[str, str],
    entry: Mapping[str, Any] | None = None,
    folder: Path = Path(),
) -> Model:
    """Fill in an entry of `models`, or, without one, read `label` as PROVIDER/MODEL.

    The path of an embedded model is relative to `folder`.
    """
    if entry is not None:
        api = entry.get("api", "chat")
        if api == "embedded":
            return _embedded(label, {"name": label, **entry}, folder)
        if api not in _MAKER_OF_API:
            apis = ", ".join([*_MAKER_OF_API, "embedded"])
            raise SetupError(f"model {label}: its `api` must be one of {apis}", key="api")
        # The maker's key goes only to the maker's address, never to one that an entry names.
        maker = {} if "base_url" in entry else _defaults(_MAKER_OF_API[api], environ)
        return _build(label, {**maker, "api": api, "name": label, **entry})
    provider, _, name = label.partition("/")
    if provider == "embedded" and name:
        return _embedded(label, {"name": name}, folder)
    if provider not in _PROVIDERS or not name:
        raise SetupError(
            f"model {label!r} is not an entry of `models`, nor PROVIDER/MODEL with one of "
            f"{', '.join(_PROVIDERS)}, embedded",
            key="model",
        )
    return _build(label, {**_defaults(provider, environ), "name": name})


def makers_model(provider: str, environ: Mapping[str, str]) -> Model:
    """A maker's API, with the choice of model left to its CLI."""
    return _build(f"{provider}/default", {**_defaults(provider, environ), "name": ""})


def _defaults(name: str, environ: Mapping[str, str]) -> dict[str, Any]:
    provider = _PROVIDERS[name]
    url = environ.get(provider.url_env) or provider.base_url
    if name == "ollama" and "://" not in url:  # OLLAMA_HOST is HOST or HOST:PORT
        url = f"http://{url}" if re.search(r":\d+$", url) else f"http://{url}:11434"
    # Of the servers that stand in for OpenAI, all speak Chat Completions and few Responses.
    api = "chat" if name == "openai" and not url.startswith(provider.base_url) else provider.api
    return {"api": api, "base_url": url, "key_env": provider.key_env}


def _embedded(label: str, settings: dict[str, Any], folder: Path) -> Model:
    for key in ("base_url", "key_env", "key_command", "headers"):
        if settings.get(key):
            raise SetupError(f"model {label} is embedded, so it takes no `{key}`", key=key)
    name = _DEFAULT_EMBEDDED if settings["name"] == "default" else settings["name"]
    path = (folder / Path(name).expanduser()).absolute()
    if (path / "config.json").is_file() or (path.suffix == ".gguf" and path.is_file()):
        name = str(path)
    elif not _HUB_NAME.fullmatch(name):
        raise SetupError(
            f"model {label}: {name} is not a folder with a config.json, a .gguf file, or a name on "
            "the Hugging Face hub (OWNER/REPO, or OWNER/REPO/FILE.gguf)",
            key="name",
        )
    if not all(map(importlib.util.find_spec, ("mistralrs", "huggingface_hub"))):
        raise SetupError(
            f"model {label} needs an extra: install mission-engine with [embedded]", key="api"
        )
    fixed = {"api": "embedded", "base_url": _EMBEDDED_URL, "name": name}
    return _build(label, {"parallel": 1, **settings, **fixed})


def _build(label: str, settings: dict[str, Any]) -> Model:
    if settings.get("key_command"):
        settings["key_command"] = Shell(**settings["key_command"])
        settings["key_env"] = None
    for header, value in settings.get("headers", {}).items():
        if not re.fullmatch(r"[\w-]+", header, re.ASCII) or not re.fullmatch(r"[ -~]*", value):
            raise SetupError(
                f"model {label}: the header {header!r} must be one line of ASCII", key="headers"
            )
    url = settings["base_url"] = _versioned(label, settings["base_url"], settings["api"])
    local = _is_loopback(url)
    if settings.get("price") is not None:
        settings["price"] = Price(**settings["price"])
    elif local:
        settings["price"] = FREE
    elif settings["name"]:
        settings["price"] = list_price(url, settings["name"])
    host = "loopback" if local else urlsplit(url).hostname or ""
    overrides = settings.get("quirks", {})
    ollama = label.startswith("ollama/") or urlsplit(url).port == 11434
    settings["quirks"] = quirks_of(
        settings["api"], host, settings["name"], overrides, ollama=ollama
    )
    if settings["name"] and not local and settings.get("context") is None:
        settings["context"] = list_window(url, settings["name"])
    return Model(label=label, **settings)


def _versioned(label: str, url: str, api: str) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and _has_host(parts) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.query or parts.fragment or re.search(r"[^!-~]", url):
        raise SetupError(
            f"model {label}: its base URL must look like https://HOST/v1, with no password "
            "or query",
            key="base_url",
        )
    if re.search(r"/v\d+\w*(/|$)", parts.path):
        return url.rstrip("/")
    return url.rstrip("/") + ("/v1beta" if api == "gemini" else "/v1")


def _has_host(parts: SplitResult) -> bool:
    """A name or an address, and perhaps a port. Raises ValueError for a mistyped one."""
    host = parts.hostname or ""
    if parts.netloc.startswith("[") or re.fullmatch(r"\d+(\.\d+){3}", host):
        ipaddress.ip_address(host)
    host.encode("idna")  # refuses a label that is empty or too long
    return bool(re.fullmatch(r"(\[[^]]+\]|[\w.-]+)(:\d*)?", parts.netloc))


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified
