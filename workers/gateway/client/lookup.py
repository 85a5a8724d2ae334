"""A provider's free look-up, which shows a bad key or a missing model before anything is paid.

A false alarm would bar a run that could work. So only a maker's own plain words count, and any
other answer, or none, proves nothing.
"""

import re
from urllib.parse import quote, urlsplit

import trio

from workers.errors import SessionFailed, SetupError
from workers.gateway.client.upstream import get_page
from workers.gateway.core import Gateway
from workers.makers import MAKERS, default_label, maker_at, sells_makers_models
from workers.models import Model
from workers.wire.failures import SendFailure
from workers.wire.jsontext import decode_object

_SECONDS = 5
_OPENROUTERS_KEY = "/key"


async def look_up(model: Model, gateway: Gateway) -> None:
    """Raise SetupError if the model's provider says that its key is bad, or that it is unknown.

    The error's `key` is "key_env" for the first, and "model" for the second.
    """
    path = _path_for(model)
    if path is None:
        return
    try:
        with trio.move_on_after(_SECONDS):
            await get_page(model, path, gateway.key_for(model), gateway.environ)
    except SessionFailed:
        return  # a fault in the proxy or the certificates, which the first request will report
    except SendFailure as failure:
        document = decode_object(failure.body)
        if _says_bad_key(failure.status, document, path):
            raise _bad_key(model) from None
        if failure.status == 404 and _says_no_such_model(document, model.name):
            raise _no_such_model(model) from None


def _path_for(model: Model) -> str | None:
    """Return the path to ask for, or None where the answer could not be trusted."""
    has_key = model.key_env is not None or model.key_command is not None  # a sign-in has none
    if model.maker is None or not has_key or _is_at_a_cloud(model.base_url):
        return None
    if _provider_of(model) == "openrouter":
        return _OPENROUTERS_KEY  # its pages on models take any key, and their 404 names no model
    if not model.name:
        return "/models"  # a CLI picks its own, so only the key can be tried
    return f"/models/{quote(model.name.removeprefix('models/'), safe='')}"


def _is_at_a_cloud(url: str) -> bool:
    """Azure, Bedrock and Vertex name models by deployment, or have no such route."""
    is_azure = ".azure." in (urlsplit(url).hostname or "")
    return is_azure or (sells_makers_models(url) and maker_at(url) is None)


def _provider_of(model: Model) -> str:
    """Return who serves a maker's model, which may be a router."""
    assert model.maker is not None
    if model.label.startswith("openrouter/"):
        return "openrouter"
    return maker_at(model.base_url) or model.maker


def _says_bad_key(status: int, document: object, path: str) -> bool:
    """A bare 401 is not enough: OpenAI gives one to a good key that may not read models."""
    match status, document:
        case 401, {"type": "error", "error": {"type": "authentication_error"}}:  # Anthropic
            return True
        case 401, {"error": {"code": "invalid_api_key"}}:  # OpenAI
            return True
        case 401, {"error": {"code": 401}}:
            return path == _OPENROUTERS_KEY
        case 400, {"error": {"details": list(details)}}:  # Google
            reasons = [detail.get("reason") for detail in details if isinstance(detail, dict)]
            return "API_KEY_INVALID" in reasons
        case 400 | 401, {"error": str(message)}:  # xAI, which has no code for it
            return message.startswith("Incorrect API key provided")
    return False


def _says_no_such_model(document: object, name: str) -> bool:
    match document:
        case (
            {"error": {"type": "not_found_error", "message": str(message)}}  # Anthropic
            | {"error": {"code": "model_not_found", "message": str(message)}}  # OpenAI
            | {"error": {"status": "NOT_FOUND", "message": str(message)}}  # Google
            | {"code": str(), "error": str(message)}  # xAI
        ):
            # A server that lacks the route quotes its path, and so the name too.
            prose = re.sub(r"/models/\S+", "", message)
            return bool(name) and name in prose
    return False


def _bad_key(model: Model) -> SetupError:
    if model.key_env:
        key, remedy = f"the key in {model.key_env}", "export a valid one"
    else:
        key, remedy = "the key that its `key_command` prints", "mend that command"
    host = urlsplit(model.base_url).netloc
    return SetupError(f"model {model.label}: {host} refuses {key}; {remedy}", key="key_env")


def _no_such_model(model: Model) -> SetupError:
    provider, host = _provider_of(model), urlsplit(model.base_url).netloc
    is_default = model.name == MAKERS[provider].default_model
    example = "" if is_default else f", such as {default_label(provider)}"
    return SetupError(
        f"model {model.label}: {host} has no model {model.name} for this key. It may be retired "
        f"or misspelt; name a current one{example}",
        key="model",
    )
