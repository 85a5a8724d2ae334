"""A model: where it is, how to speak to it, and what it costs."""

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
from workers.makers import (
    DEFAULT_EMBEDDED,
    MAKERS,
    dearest_price,
    is_azure,
    maker_at,
    maker_named,
    plain_name,
    sells_makers_models,
)
from workers.prices import FREE, Price, list_price, list_window
from workers.quirks import Quirks, quirks_of
from workers.shell import Shell

USUAL_OUTPUT = 16_384  # tokens, where a reply needs a cap and the model has no `max_output`
_USUAL_RETRIES = 4  # after waits of about 1, 2, 4 and 8 seconds


@attrs.frozen(kw_only=True)
class Model:
    label: str  # what the mission calls it
    api: str = "chat"
    base_url: str  # with its version, and no final slash or query
    query: str = attrs.field(default="", repr=False)  # the base URL's, which may hold a key
    name: str  # on the wire; empty when a CLI picks its own
    key_env: str | None = None
    key_command: Shell | None = None
    auth: str | None = None  # "bearer" or "api-key", in place of the wire's own header for the key
    context: int | None = None
    max_output: int | None = None
    maker: str | None = None  # of `MAKERS`, where it is known to be that one's hosted model
    price: Price | None = None
    price_is_assumed: bool = False  # see `under_cost_limit`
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
        return self.maker is not None or not self.local

    @property
    def most_retries(self) -> int:
        """How often a failed request goes again, apart from the wait for an outage to end."""
        return _USUAL_RETRIES if self.retries is None else self.retries

    def url(self, path: str) -> str:
        """The address of one of its wire's paths, which may have a query."""
        if not self.query:
            return self.base_url + path
        separator = "&" if "?" in path else "?"
        return f"{self.base_url}{path}{separator}{self.query}"

    @property
    def secure(self) -> bool:
        return self.base_url.lower().startswith("https:")

    @property
    def free(self) -> bool:
        return self.price is not None and self.price.worst_cost(1, 1) == 0

    @property
    def priced(self) -> bool:
        """Whether a cost limit can hold it. A CLI's own pick is priced request by request."""
        return not self.name or self.under_cost_limit().price is not None

    def under_cost_limit(self) -> "Model":
        """Return the model as a cost limit holds it: with no price, at its maker's dearest."""
        if self.price is not None or self.maker is None or not self.name:
            return self
        dearest = dearest_price(self.maker)
        return attrs.evolve(self, price=dearest, price_is_assumed=dearest is not None)

    @property
    def price_warning(self) -> str | None:
        """What to tell the user if its price is assumed."""
        if self.price is None or not self.price_is_assumed:
            return None
        return (
            f"{self.name} has no list price, so the cost limit counts it at {self.maker}'s highest "
            f"rate: ${self.price.input:g} in and ${self.price.output:g} out per 1M tokens. For its "
            "real rate, give the role an entry of `models` with a `price`, or upgrade genai-prices."
        )

    @property
    def room_to_answer(self) -> int:
        return self.max_output or min(USUAL_OUTPUT, (self.context or 4 * USUAL_OUTPUT) // 4)

    def input_limit(self, context_budget: int | None) -> int | None:
        """Return the most input tokens of one request.

        That is the budget if it fits in the model's context, and else the context less a reply.
        """
        if self.context is None:
            return context_budget
        most = min(self.context, self.quirks.max_input or self.context)
        if context_budget is not None and context_budget < most:
            return context_budget
        return min(most, self.context - min(self.room_to_answer, self.context // 2))

    def sees(self, attachment: Attachment) -> bool:
        return attachment.is_text or (
            self.quirks.images if attachment.is_image else self.quirks.pdf
        )

    def named(self, name: str) -> "Model":
        """The model that a CLI picked at this address."""
        maker = maker_named(name) or self.maker
        price = self.price or _listed_price(self.base_url, name, maker)
        return attrs.evolve(self, name=name, maker=maker, price=price)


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
    if provider not in MAKERS or not name:
        raise SetupError(
            f"model {label!r} is not an entry of `models`, nor PROVIDER/MODEL with one of "
            f"{', '.join(MAKERS)}, embedded",
            key="model",
        )
    return _build(label, {**_defaults(provider, environ), "name": name}, provider)


def makers_model(provider: str, environ: Mapping[str, str]) -> Model:
    """A maker's API, with the choice of model left to its CLI."""
    return _build(f"{provider}/default", {**_defaults(provider, environ), "name": ""}, provider)


def _defaults(name: str, environ: Mapping[str, str]) -> dict[str, Any]:
    provider = MAKERS[name]
    url = environ.get(provider.url_env) or provider.base_url
    if name == "ollama" and "://" not in url:  # OLLAMA_HOST is HOST or HOST:PORT
        url = f"http://{url}" if re.search(r":\d+$", url) else f"http://{url}:11434"
    return {"api": provider.api, "base_url": url, "key_env": provider.key_env}


def _embedded(label: str, settings: dict[str, Any], folder: Path) -> Model:
    for key in ("base_url", "key_env", "key_command", "headers"):
        if settings.get(key):
            raise SetupError(f"model {label} is embedded, so it takes no `{key}`", key=key)
    name = DEFAULT_EMBEDDED if settings["name"] == "default" else settings["name"]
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


def _build(label: str, settings: dict[str, Any], provider: str | None = None) -> Model:
    """Make a model of an entry's settings, or of those that `provider` gives PROVIDER/MODEL."""
    if settings.get("key_command"):
        settings["key_command"] = Shell(**settings["key_command"])
        settings["key_env"] = None
    for header, value in settings.get("headers", {}).items():
        if not re.fullmatch(r"[\w-]+", header, re.ASCII) or not re.fullmatch(r"[ -~]*", value):
            raise SetupError(
                f"model {label}: the header {header!r} must be one line of ASCII", key="headers"
            )
    url, query = _split_base_url(label, settings["base_url"], settings["api"])
    name = settings["name"]
    maker = _maker_of(url, name, provider)
    is_local = maker is None and _is_loopback(url)
    if provider == "openai" and maker != "openai":
        # Of the servers that stand in for OpenAI, all speak Chat Completions and few Responses.
        settings["api"] = "chat"
    if is_azure(url) and "api-version=" in query and settings["api"] in ("chat", "responses"):
        settings.setdefault("auth", "api-key")  # where Azure's dated API wants a key

    if settings.get("price") is not None:
        settings["price"] = Price(**settings["price"])
    elif is_local:
        settings["price"] = FREE
    elif name:
        settings["price"] = _listed_price(url, name, maker if provider else None)
    if name and not is_local and settings.get("context") is None:
        settings["context"] = _listed_window(url, name, maker)

    host = _host_for_quirks(url, maker, provider)
    ollama = label.startswith("ollama/") or urlsplit(url).port == 11434
    overrides = settings.get("quirks", {})
    settings["quirks"] = quirks_of(settings["api"], host, name, overrides, ollama=ollama)
    return Model(label=label, **{**settings, "base_url": url}, query=query, maker=maker)


def _maker_of(url: str, name: str, provider: str | None) -> str | None:
    """Return the maker of a hosted model, or None for a local model or a stranger's.

    An entry is a maker's only at an address that sells its models. PROVIDER/MODEL is so at any
    address, if the name is listed or plainly a maker's, or if a CLI will pick it.
    """
    if sells_makers_models(url):
        return maker_named(name) or maker_at(url)
    if provider is None or MAKERS[provider].key_env is None:
        return None
    if not name:
        return provider
    # The price list has OpenAI's open-weight models too, but only other servers run them.
    is_open_weight = provider == "openai" and name.lower().startswith("gpt-oss")
    is_listed = not is_open_weight and list_price(MAKERS[provider].base_url, name) is not None
    if is_listed:
        return provider
    # A local server's OWNER/REPO is no maker's, whatever the model was distilled from.
    return maker_named(name) if "/" not in name or provider == "openrouter" else None


def _listed_price(url: str, name: str, maker: str | None) -> Price | None:
    """Return the price at this address, else the maker's own."""
    price = list_price(url, name)
    if price is None and maker is not None:
        return list_price(MAKERS[maker].base_url, name)
    return price


def _listed_window(url: str, name: str, maker: str | None) -> int | None:
    window = list_window(url, name)
    if window is None and maker is not None:
        own_name = name if maker == "openrouter" else plain_name(name)
        return list_window(MAKERS[maker].base_url, own_name)
    return window


def _host_for_quirks(url: str, maker: str | None, provider: str | None) -> str:
    """Return the host whose ways hold. A proxy of PROVIDER/MODEL has those of the provider."""
    if server := maker_at(url):
        url = MAKERS[server].base_url
    elif provider is not None and maker == provider and not sells_makers_models(url):
        url = MAKERS[provider].base_url
    return "loopback" if _is_loopback(url) else urlsplit(url).hostname or ""


def _split_base_url(label: str, url: str, api: str) -> tuple[str, str]:
    """Return the address and its query. Only one with no query is given a missing version."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and _has_host(parts) and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "#" in url or re.search(r"[^!-~]", url):
        raise SetupError(
            f"model {label}: its base URL must look like https://HOST/v1, with no password or #",
            key="base_url",
        )
    address = url.partition("?")[0].rstrip("/")
    if parts.query or re.search(r"/v\d+\w*(/|$)", parts.path):
        return address, parts.query
    return address + ("/v1beta" if api == "gemini" else "/v1"), ""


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


def apis_of(model: Model) -> tuple[str, ...]:
    """Return the APIs that reach the model.

    Every server of the Responses API has Chat Completions too.
    """
    return {"responses": ("responses", "chat"), "embedded": ("chat",)}.get(model.api, (model.api,))
