"""The providers that PROVIDER/MODEL can name: their addresses, variables and models.

Model names go stale, so no other source file names a default model. An old table is safe: a newer
model is known by the form of its name, and prices are read from the installed price list.
"""

import functools
import re
from urllib.parse import urlsplit

import attrs

from workers.prices import Price, list_price, listed_names


@attrs.frozen(kw_only=True)
class Maker:
    api: str
    base_url: str
    url_env: str
    key_env: str | None  # None for a server that the user runs
    default_model: str  # a current one, with a list price
    hosts: str | None = None  # a pattern for the hosts of its own API
    names: str | None = None  # a pattern for the start of a name that is plainly its own
    general_models: str | None = None  # a pattern for those of this generation and later ones


_AZURE = r".+\.(openai|cognitiveservices|services\.ai)\.azure\.(com|us)"
_BEDROCK = r"bedrock-(mantle|runtime)\.[\w-]+\.(api\.aws|amazonaws\.com)"
_VERTEX = r"([\w-]+-)?aiplatform\.(\w+\.rep\.)?googleapis\.com"

MAKERS = {
    "anthropic": Maker(
        api="anthropic",
        base_url="https://api.anthropic.com/v1",
        url_env="ANTHROPIC_BASE_URL",
        key_env="ANTHROPIC_API_KEY",
        default_model="claude-sonnet-5-5",
        hosts=r"api\.anthropic\.com",
        names=r"claude-",
        general_models=r"claude-[a-z]+-[5-9](-\d+)?",
    ),
    "openai": Maker(
        api="responses",
        base_url="https://api.openai.com/v1",
        url_env="OPENAI_BASE_URL",
        key_env="OPENAI_API_KEY",
        default_model="gpt-6.2-sol",
        hosts=rf"(\w+\.)?api\.openai\.com|{_AZURE}",
        names=r"gpt-(?!oss)|chatgpt-|o\d(-|$)",
        general_models=r"gpt-[6-9](\.\d+)?(-(astra|sol|terra|luna))?",
    ),
    "gemini": Maker(
        api="gemini",
        base_url="https://generativelanguage.googleapis.com/v1beta",
        url_env="GOOGLE_GEMINI_BASE_URL",
        key_env="GEMINI_API_KEY",
        default_model="gemini-3.1-pro-preview",
        hosts=r"generativelanguage\.googleapis\.com",
        names=r"gemini-",
        general_models=r"gemini-[3-9](\.\d+)?-[a-z]+(-preview)?",
    ),
    "xai": Maker(
        api="responses",
        base_url="https://api.x.ai/v1",
        url_env="XAI_BASE_URL",
        key_env="XAI_API_KEY",
        default_model="grok-4.7",
        hosts=r"([\w-]+\.)?api\.x\.ai",
        names=r"grok-",
        general_models=r"grok-(4\.\d+|[5-9](\.\d+)?)",
    ),
    "openrouter": Maker(
        api="chat",
        base_url="https://openrouter.ai/api/v1",
        url_env="OPENROUTER_BASE_URL",
        key_env="OPENROUTER_API_KEY",
        default_model="anthropic/claude-sonnet-5.5",
        hosts=r"openrouter\.ai",
    ),
    "ollama": Maker(
        api="chat",
        base_url="http://127.0.0.1:11434/v1",
        url_env="OLLAMA_HOST",
        key_env=None,
        default_model="qwen3-coder",
    ),
}
DEFAULT_EMBEDDED = "Qwen/Qwen3-4B-Instruct-2507"

# What Bedrock and Google put before a maker's own name: `us.anthropic.`, `models/`.
_CLOUD_PREFIX = re.compile(r"^(([\w-]+\.)?(anthropic|openai|xai)\.|models/)")


def default_label(provider: str) -> str:
    """Return PROVIDER/MODEL for the provider's default model."""
    return f"{provider}/{MAKERS[provider].default_model}"


def without_cloud_prefix(name: str) -> str:
    return _CLOUD_PREFIX.sub("", name)


def plain_name(name: str) -> str:
    """Return a model's name as its maker writes it, without a cloud's or a router's prefix."""
    return without_cloud_prefix(name.lower().rpartition("/")[2])


def maker_named(name: str) -> str | None:
    """Return the maker whose model this plainly is, even if it is too new to be listed."""
    plain = plain_name(name)
    return next((key for key, m in MAKERS.items() if m.names and re.match(m.names, plain)), None)


def maker_at(url: str) -> str | None:
    """Return the maker whose own API is at this address. Azure's hosts count as OpenAI's."""
    host = urlsplit(url).hostname or ""
    return next((key for key, m in MAKERS.items() if m.hosts and re.fullmatch(m.hosts, host)), None)


def is_azure(url: str) -> bool:
    return bool(re.fullmatch(_AZURE, urlsplit(url).hostname or ""))


def sells_makers_models(url: str) -> bool:
    """Return whether the address is a maker's, or that of a cloud that resells makers' models."""
    host = urlsplit(url).hostname or ""
    return bool(maker_at(url) or re.fullmatch(f"{_BEDROCK}|{_VERTEX}", host))


@functools.cache
def dearest_price(provider: str) -> Price | None:
    """Return the price of the maker's current general model whose output costs most.

    Of several, the newest is taken. A router has none.
    """
    maker = MAKERS[provider]
    if maker.general_models is None:
        return None
    general = [n for n in listed_names(maker.base_url) if re.fullmatch(maker.general_models, n)]
    prices = (list_price(maker.base_url, name) for name in sorted(general, reverse=True))
    return max(filter(None, prices), key=lambda price: price.output, default=None)
