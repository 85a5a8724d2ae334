"""The hosted providers, as their own sources describe them, on one loopback server.

    with Providers() as providers:
        project.env |= providers.variables("anthropic", "openai")
        providers.always("*", "Hello.")

Each is under a path of its own, takes only its own key and current models, and refuses what it is
documented to refuse. Nothing here is read from the engine's tables, which it is meant to test. The
facts are from the makers' SDKs and from pydantic-ai's profiles, as of December 2026.
"""

import re
from urllib.parse import unquote

import attrs

from tests.support.model_server import ModelServer, Status, chat, responses

_LOW_TO_HIGH = ("low", "medium", "high")
_LOW_TO_MAX = (*_LOW_TO_HIGH, "xhigh", "max")
_MOST_CLAUDE_OUTPUT = 128_000


@attrs.frozen
class Served:
    efforts: tuple
    reasons_unasked: bool = True


@attrs.frozen
class Provider:
    url_variable: str
    key_variable: str
    key_header: str
    models: dict
    bad_key: Status


def _openai_error(status, message, code=None):
    error = {"message": message, "type": "invalid_request_error", "param": None, "code": code}
    return Status(status, message, body={"error": error})


def _google_error(status, name, message, **more):
    error = {"code": status, "message": message, "status": name, **more}
    return Status(status, message, body={"error": error})


def _anthropic_error(status, kind, message):
    body = {"type": "error", "error": {"type": kind, "message": message}}
    return Status(status, message, body=body)


def _xai_error(status, code, message):
    return Status(status, message, body={"code": code, "error": message})


def _openrouter_error(status, message):
    return Status(status, message, body={"error": {"message": message, "code": status}})


_CLAUDE_5 = ("opus-5-6", "sonnet-5-6", "fable-5-2", "opus-5-5", "sonnet-5-5", "haiku-5-5")
_GPT_6 = ("gpt-6.3-astra", "gpt-6.2-astra", "gpt-6.2-sol", "gpt-6.1-sol", "gpt-6-astra")
_MAY_NOT_REASON = ("gpt-6.1-terra", "gpt-6-sol", "gpt-6-luna", "gpt-5.6-sol", "gpt-5.6-luna")
_ROUTED = ("anthropic/claude-sonnet-5.5", "anthropic/claude-opus-5.5", "openai/gpt-6.2-sol")
PROVIDERS = {
    "anthropic": Provider(
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_API_KEY",
        "x-api-key",
        {
            **{f"claude-{name}": Served(_LOW_TO_MAX) for name in _CLAUDE_5},
            "claude-sonnet-4-6": Served((*_LOW_TO_HIGH, "max"), reasons_unasked=False),
            "claude-haiku-4-5": Served((), reasons_unasked=False),
        },
        _anthropic_error(401, "authentication_error", "invalid x-api-key"),
    ),
    "openai": Provider(
        "OPENAI_BASE_URL",
        "OPENAI_API_KEY",
        "authorization",
        {
            **dict.fromkeys(_GPT_6, Served(_LOW_TO_MAX)),
            **dict.fromkeys(_MAY_NOT_REASON, Served(("none", *_LOW_TO_MAX))),
            "gpt-5.5": Served(("none", *_LOW_TO_HIGH, "xhigh")),
        },
        _openai_error(401, "Incorrect API key provided.", "invalid_api_key"),
    ),
    "gemini": Provider(
        "GOOGLE_GEMINI_BASE_URL",
        "GEMINI_API_KEY",
        "x-goog-api-key",
        dict.fromkeys(("gemini-3.1-pro-preview", "gemini-3.8-flash"), Served(_LOW_TO_HIGH)),
        _google_error(
            400, "INVALID_ARGUMENT", "API key not valid.", details=[{"reason": "API_KEY_INVALID"}]
        ),
    ),
    "xai": Provider(
        "XAI_BASE_URL",
        "XAI_API_KEY",
        "authorization",
        {
            "grok-4.3": Served(("none", *_LOW_TO_HIGH)),
            "grok-4.5": Served(_LOW_TO_HIGH),
            "grok-4.7": Served((*_LOW_TO_HIGH, "xhigh")),
        },
        _xai_error(400, "invalid-argument", "Incorrect API key provided."),
    ),
    "openrouter": Provider(
        "OPENROUTER_BASE_URL",
        "OPENROUTER_API_KEY",
        "authorization",
        dict.fromkeys(_ROUTED, Served(("none", "minimal", *_LOW_TO_MAX))),
        _openrouter_error(401, "User not found."),
    ),
}


def key_of(provider):
    return f"made-up-key-for-{provider}"


def provider_of(path):
    return path.split("/")[1]


def overloaded(request):
    """How the request's provider says that it is too busy."""
    match provider_of(request.path):
        case "anthropic":
            return _anthropic_error(529, "overloaded_error", "Overloaded")
        case "gemini":
            return _google_error(503, "UNAVAILABLE", "The model is overloaded.")
    return Status(503, "The server is overloaded.", code="server_is_overloaded")


class Providers(ModelServer):
    def __init__(self):
        super().__init__()
        self.look_ups = []  # the path and headers of each
        self.odd_look_ups = {}  # by provider: a function that gives the status and body instead

    def variables(self, *keyed):
        """Every provider's address, and the keys of those named."""
        urls = {each.url_variable: f"{self.root}/{name}" for name, each in PROVIDERS.items()}
        return urls | {PROVIDERS[name].key_variable: key_of(name) for name in keyed}

    @property
    def objections(self):
        return [(each.model, each.objection) for each in self.requests if each.objection]

    def page(self, path, headers):
        provider = provider_of(path)
        found = re.fullmatch(r"/\w+/v1(?:beta)?/(key|models)(?:/([^?]+))?", path)
        if provider not in PROVIDERS or not found:
            return super().page(path, headers)
        self.look_ups.append((path, headers))
        if provider in self.odd_look_ups:
            return self.odd_look_ups[provider]()
        route, name = found[1], unquote(found[2] or "")
        if (route == "key") != (provider == "openrouter"):
            return 404, {"error": {"message": "Not Found", "code": 404}}
        refusal = _refuse_caller(provider, headers)
        if refusal is None and name:
            refusal = _refuse_name(provider, name)
        return (refusal.status, refusal.body) if refusal else (200, {"id": name, "data": []})

    def refusal(self, request):
        provider = provider_of(request.path)
        if provider not in PROVIDERS:
            return None  # a local server's request
        refusal = _refuse_caller(provider, request.headers) or _refuse_name(provider, request.model)
        if refusal:
            return refusal
        objection = _OBJECTIONS[provider](request, PROVIDERS[provider].models[request.model])
        return Status(400, objection) if objection else None


def _refuse_caller(provider, headers):
    given = headers.get(PROVIDERS[provider].key_header, "").removeprefix("Bearer ")
    if given != key_of(provider):
        return PROVIDERS[provider].bad_key
    if provider == "anthropic" and "anthropic-version" not in headers:
        return _anthropic_error(400, "invalid_request_error", "anthropic-version is required")
    return None


def _refuse_name(provider, name):
    if name in PROVIDERS[provider].models:
        return None
    missing = f"The model {name} does not exist or you do not have access to it."
    return {
        "anthropic": _anthropic_error(404, "not_found_error", f"model: {name}"),
        "openai": _openai_error(404, missing, "model_not_found"),
        "gemini": _google_error(404, "NOT_FOUND", f"Model is not found: models/{name}"),
        "xai": _xai_error(404, "not-found", missing),
        "openrouter": _openrouter_error(400, f"{name} is not a valid model ID"),
    }[provider]


def _unknown_effort(effort, served):
    if effort is not None and effort not in served.efforts:
        return f"the effort '{effort}' is not supported with this model"
    return None


def _openai_effort(request):
    return request.json.get("reasoning_effort") or request.json.get("reasoning", {}).get("effort")


def _of_anthropic(request, served):
    body = request.json
    thinking = body.get("thinking", {})
    if not 0 < body.get("max_tokens", 0) <= _MOST_CLAUDE_OUTPUT:
        return "max_tokens is missing, or more than this model can write"
    if thinking.get("budget_tokens", 0) >= body["max_tokens"]:
        return "max_tokens must be greater than thinking.budget_tokens"
    if thinking.get("type") == "adaptive" and not served.efforts:
        return "adaptive thinking is not supported on this model"
    if served.reasons_unasked:
        may_stop_thinking = request.model == "claude-haiku-5-5"
        if thinking.get("type") == "enabled":
            return "thinking.type.enabled is not supported for this model"
        if thinking.get("type") == "disabled" and not may_stop_thinking:
            return "thinking.type.disabled is not supported for this model"
        if body.get("temperature", 1) != 1:
            return "temperature is not supported for this model"
    if any(not message["content"] for message in body["messages"] if message["role"] != "system"):
        return "all messages must have non-empty content"
    return _unknown_effort(body.get("output_config", {}).get("effort"), served)


def _of_openai(request, served):
    body, effort = request.json, _openai_effort(request)
    reasons = served.reasons_unasked if effort is None else effort != "none"
    if "max_tokens" in body:
        return "'max_tokens' is not supported with this model. Use 'max_completion_tokens'."
    if reasons and "temperature" in body:
        return "'temperature' is not supported with this model."
    if request.wire is chat and reasons and request.tools and request.model != "gpt-5.5":
        return "Function tools with reasoning are not supported in /v1/chat/completions."
    if request.wire is responses and body.get("max_output_tokens", 16) < 16:
        return "'max_output_tokens' is below its minimum of 16."
    return _unknown_effort(effort, served)


def _of_gemini(request, served):
    if any(not content.get("parts") for content in request.conversation):
        return "contents.parts must not be empty."
    thinking = request.json.get("generationConfig", {}).get("thinkingConfig", {})
    return _unknown_effort(thinking.get("thinkingLevel", "").lower() or None, served)


def _of_compatible(request, served):
    return _unknown_effort(_openai_effort(request), served)


_OBJECTIONS = {
    "anthropic": _of_anthropic,
    "openai": _of_openai,
    "gemini": _of_gemini,
    "xai": _of_compatible,
    "openrouter": _of_compatible,
}
