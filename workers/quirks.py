"""The ways in which servers and models of one API differ. A model's entry can override each."""

import re
from collections.abc import Mapping
from typing import Any

import attrs

from workers.errors import SetupError
from workers.makers import without_cloud_prefix

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


@attrs.frozen(kw_only=True)
class Quirks:
    output_field: str = "max_tokens"  # the Chat Completions field that caps the output
    stream_usage: bool = True  # takes `stream_options.include_usage`
    json_schema: bool = True  # can hold a reply to a schema
    keep_alive: bool = True  # a connection can be used again after a stream
    images: bool = True
    pdf: bool = True
    cache_key: bool = False  # takes `prompt_cache_key`
    cache_breakpoints: bool = False  # takes `cache_control`
    stateless: bool = False  # is sent `store: false`
    encrypted_reasoning: bool = True  # can be asked to include it
    reasoning_summary: bool = True  # can be asked for one, along with an effort
    replay_reasoning: bool = True  # takes back the reasoning that it sent
    bound_reasoning: bool = False  # but only while nothing before it has changed
    signed_calls: bool = False  # wants a signature on each turn's first call
    thinks: bool = False  # reasons when no effort is set
    thinking_budget: bool = False  # takes an effort as a number of tokens
    between_tools: bool = False  # takes the effort `none` as thinking of that type
    eager_tool_input: bool = False  # can stream a call's arguments as it writes them
    tools_with_thinking: bool = True  # takes tools while it thinks
    efforts: tuple[str, ...] = EFFORTS
    temperature: bool = True  # takes one at all
    temperature_with_effort: bool = True
    max_temperature: float = 2
    max_input: int | None = None  # tokens, where that is less than its window leaves
    truncates: bool = False  # cuts a prompt that is too long, and says nothing
    given: frozenset[str] = frozenset()  # the names of those that the entry set

    def thinks_at(self, effort: str | None) -> bool:
        """Return whether the model thinks at this effort, which may be unset."""
        return self.thinks if effort is None else effort != "none"

    def check_tools(self, label: str, effort: str | None) -> None:
        """Raise SetupError if the model is known to refuse tools at this effort."""
        if self.thinks_at(effort) and not self.tools_with_thinking:
            raise SetupError(
                f"model {label} takes no tools on Chat Completions while it reasons; give its "
                "entry `api: responses`",
                key="model",
            )

    def check_tuning(self, label: str, temperature: float | None, effort: str | None) -> None:
        """Raise SetupError for a value that the model is known not to take."""
        if effort is not None and effort not in self.efforts:
            taken = f"only {', '.join(self.efforts)} as" if self.efforts else "no"
            raise SetupError(f"model {label} takes {taken} `effort`", key="effort")
        if temperature is None:
            return
        if not self.temperature:
            fault = "takes no `temperature`; remove it"
        elif effort not in (None, "none") and not self.temperature_with_effort:
            fault = "takes no `temperature` along with an `effort`; remove one"
        elif self.thinks_at(effort) and not self.temperature_with_effort:
            way_out = ", or set `effort: none`" if "none" in self.efforts else ""
            fault = f"reasons by default, and then takes no `temperature`; remove it{way_out}"
        elif not 0 <= temperature <= self.max_temperature:
            fault = f"takes a `temperature` from 0 to {self.max_temperature:g}"
        else:
            return
        raise SetupError(f"model {label} {fault}", key="temperature")


def _efforts(least: str, most: str) -> dict[str, Any]:
    """Return the quirk for a range of efforts. `minimal` is rare, so it only ever starts one."""
    span = EFFORTS[EFFORTS.index(least) : EFFORTS.index(most) + 1]
    return {"efforts": tuple(e for e in span if e != "minimal" or least == "minimal")}


# Each row is a pattern for "API HOST NAME", and what holds where it matches. Later rows win.
_Rows = tuple[tuple[str, dict[str, Any]], ...]
_BY_API: _Rows = (
    (r"^responses ", {"cache_key": True}),
    (r"^anthropic ", {"cache_breakpoints": True, "max_temperature": 1}),
    (r"^anthropic ", {"temperature_with_effort": False, **_efforts("none", "max")}),
    (r"^gemini ", {"signed_calls": True, **_efforts("minimal", "xhigh")}),
    (r"^embedded ", {"images": False, "pdf": False, "efforts": ()}),
)
_BY_HOST: _Rows = (
    # llama.cpp's server now and then drops a connection that is used again after a stream.
    (r" loopback ", {"keep_alive": False, "cache_key": True}),
    (r" api\.openai\.com ", {"output_field": "max_completion_tokens"}),
    # OpenAI can refuse a summary to an organisation that it has not verified.
    (r" api\.openai\.com ", {"cache_key": True, "stateless": True, "reasoning_summary": False}),
    (r"^chat api\.openai\.com gpt-(5\.[46]|[6-9])", {"tools_with_thinking": False}),
    # Bedrock has refused this field, so only Anthropic's own API is sent it.
    (r" api\.anthropic\.com ", {"eager_tool_input": True}),
    (r" api\.x\.ai ", {"reasoning_summary": False, "stateless": True}),
    (r" generativelanguage\.googleapis\.com ", {"signed_calls": True}),
    (r" openrouter\.ai ", {"cache_key": True}),
    (r" openrouter\.ai anthropic/", {"cache_breakpoints": True}),
)
# A name that is newer than these rows is taken to behave as the latest of its family.
_GPT: _Rows = (
    (r" (gpt-[34]|chatgpt-)\S*$", {"encrypted_reasoning": False, "efforts": ()}),
    (r" (o\d|gpt-[5-9])\S*$", {"output_field": "max_completion_tokens"}),
    (r" (o\d|gpt-[5-9])\S*$", {"stateless": True, "reasoning_summary": False}),
    (r" (o\d|gpt-5(?!\.|-chat))\S*$", {"temperature": False, "thinks": True}),
    (r" o\d\S*$", _efforts("low", "high")),
    (r" gpt-[5-9]\S*$", {"temperature_with_effort": False}),
    (r" gpt-(5\.[5-9]|[6-9]|5\.\d-pro)\S*$", {"thinks": True}),
    (r" gpt-5(-\S+)?$", _efforts("minimal", "high")),
    (r" gpt-5\.1(?!-codex-max)\S*$", _efforts("none", "high")),
    (r" gpt-5\.[2-5]\S*$", _efforts("none", "xhigh")),
    (r" gpt-5\.[6-9]\S*$", _efforts("none", "max")),
    (r" gpt-[6-9]\S*$", _efforts("low", "max")),
    (r" gpt-6(-sol|(\.\d+)?-(luna|terra))\S*$", _efforts("none", "max")),
    (r" gpt-5-pro\S*$", _efforts("high", "high")),
    (r" gpt-5\.\d-pro\S*$", _efforts("medium", "xhigh")),
    # OpenAI keeps 128,000 tokens of each window for the output, whatever the request's cap.
    (r" gpt-5\S*$", {"max_input": 272_000}),
    (r" gpt-(5\.[4-9](?!-mini|-nano|-cyber)|6)\S*$", {"max_input": 922_000}),
)
_CLAUDE: _Rows = (
    (r"[ /]claude-\S*$", {"bound_reasoning": True}),
    (r"[ /]claude-(3|\w+-4)\S*$", {"bound_reasoning": False}),
    (r" claude-\w+-(4-[7-9]|[5-9])\S*$", {"temperature": False}),
    (r" claude-(3|\w+-4(-[015]\b|-20|$))\S*$", {"thinking_budget": True}),
    (r" claude-(3|\w+-4(-[01]\b|-20|$))\S*$", {"json_schema": False}),
    (r" claude-[a-z]+-[5-9]\S*$", {"thinks": True}),
    (r"^anthropic \S+ claude-\w+-4-6", {"efforts": ("none", "low", "medium", "high", "max")}),
    (r"^anthropic \S+ claude-(fable|mythos|opus-(5-[5-9]|[6-9]))", _efforts("low", "max")),
    (r"^anthropic \S+ claude-sonnet-(5-[5-9]|[6-9])", {"between_tools": True}),
)
_GEMINI: _Rows = (
    (r" gemini-2\S*$", {"thinking_budget": True, "signed_calls": False, "efforts": EFFORTS[:5]}),
    (r"^gemini \S+ gemini-(2\.5|[3-9])(?!\S*(-lite|-image|-tts))", {"thinks": True}),
    (r"^gemini \S+ gemini-2\.5-pro", _efforts("minimal", "high")),
    (r"^gemini \S+ gemini-3", _efforts("minimal", "high")),
    (r"^gemini \S+ gemini-3\.(\d-pro|[7-9]-flash(?!-lite))", _efforts("low", "high")),
    (r"^gemini \S+ gemini-3-pro", {"efforts": ("low", "high")}),
    (r"^gemini \S+ gemini-[4-9]", _efforts("low", "xhigh")),
    (r"^gemini \S+ gemini-4-(argon|carbon)", _efforts("low", "high")),
)
_GROK: _Rows = (
    (r" grok-\S*$", {"reasoning_summary": False, "stateless": True}),
    (r" grok-[4-9](?!\S*non-reasoning)\S*$", {"thinks": True}),
    (r" grok-4\.3\S*$", _efforts("none", "high")),
    (r" grok-4\.[56]\S*$", _efforts("low", "high")),
    (r" grok-(4\.[7-9]|[5-9])\S*$", _efforts("low", "xhigh")),
)
_USUAL = (*_BY_API, *_BY_HOST, *_GPT, *_CLAUDE, *_GEMINI, *_GROK)


def quirks_of(
    api: str, host: str, name: str, overrides: Mapping[str, object], *, ollama: bool
) -> Quirks:
    """What is usual for this model at this host, with its entry's `quirks` laid over it."""
    fields: dict[str, Any] = {"truncates": ollama}
    name = without_cloud_prefix(name)
    for pattern, usual in _USUAL:
        if re.search(pattern, f"{api} {host} {name}"):
            fields |= usual
    fields |= {key: _checked(key, value) for key, value in overrides.items()}
    return Quirks(**fields, given=frozenset(overrides))


def _checked(key: str, value: object) -> object:
    defaults = attrs.asdict(Quirks(), filter=attrs.filters.exclude("given"))
    if key not in defaults:
        raise SetupError(
            f"there is no quirk `{key}`; the quirks are {', '.join(defaults)}", key="quirks"
        )
    match defaults[key], value:
        case (bool(), bool()) | (str(), "max_tokens" | "max_completion_tokens"):
            return value
        case tuple(), list() | tuple() if all(isinstance(item, str) for item in value):
            return tuple(value)
        case bool(), _:
            wanted = "true or false"
        case str(), _:
            wanted = "max_tokens or max_completion_tokens"
        case tuple(), _:
            wanted = "a list of words"
        case None, int() if type(value) is int and value > 0:
            return value
        case None, _:
            wanted = "a whole number above 0"
        case _ if type(value) in (int, float):
            return value
        case _:
            wanted = "a number"
    raise SetupError(f"the quirk `{key}` must be {wanted}", key="quirks")
