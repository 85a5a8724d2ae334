"""The ways in which servers and models of one API differ. A model's entry can override each."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import attrs

from workers.errors import SetupError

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
    efforts: tuple[str, ...] = EFFORTS
    temperature: bool = True  # takes one at all
    temperature_with_effort: bool = True
    max_temperature: float = 2
    truncates: bool = False  # cuts a prompt that is too long, and says nothing
    given: frozenset[str] = frozenset()  # the names of those that the entry set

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
        elif not 0 <= temperature <= self.max_temperature:
            fault = f"takes a `temperature` from 0 to {self.max_temperature:g}"
        else:
            return
        raise SetupError(f"model {label} {fault}", key="temperature")


# Later rows win. Each is a pattern for "API HOST NAME", and what holds where it matches.
_USUAL: tuple[tuple[str, dict[str, Any]], ...] = (
    (r"^responses ", {"cache_key": True}),
    (r"^anthropic ", {"cache_breakpoints": True, "max_temperature": 1}),
    (r"^anthropic ", {"efforts": ("none", "low", "medium", "high", "xhigh", "max")}),
    (r"^anthropic ", {"temperature_with_effort": False}),
    (r"^gemini ", {"signed_calls": True, "efforts": ("minimal", "low", "medium", "high", "xhigh")}),
    (r"^embedded ", {"images": False, "pdf": False, "efforts": ()}),
    # llama.cpp's server now and then drops a connection that is used again after a stream.
    (r" loopback ", {"keep_alive": False, "cache_key": True}),
    (r" api\.openai\.com ", {"output_field": "max_completion_tokens"}),
    (r" api\.openai\.com ", {"cache_key": True, "stateless": True}),
    (r" api\.x\.ai ", {"reasoning_summary": False}),
    (r" generativelanguage\.googleapis\.com ", {"signed_calls": True}),
    (r" openrouter\.ai ", {"cache_key": True}),
    (r" openrouter\.ai anthropic/", {"cache_breakpoints": True}),
    (r" (gpt-[34]|chatgpt-)\S*$", {"encrypted_reasoning": False, "efforts": ()}),
    (r" (o\d|gpt-5(?!\.|-chat))\S*$", {"temperature": False}),
    (r" gpt-[5-9]\S*$", {"temperature_with_effort": False}),
    (r"[ /]claude-\S*$", {"bound_reasoning": True}),
    (r"[ /]claude-(3|\w+-4)\S*$", {"bound_reasoning": False}),
    (r" claude-\w+-(4-[7-9]|[5-9])\S*$", {"temperature": False}),
    (r" claude-(3|\w+-4(-[015]\b|-20|$))\S*$", {"thinking_budget": True}),
    (r" claude-(3|\w+-4(-[01]\b|-20|$))\S*$", {"json_schema": False}),
    (r" gemini-2\S*$", {"thinking_budget": True, "signed_calls": False, "efforts": EFFORTS[:5]}),
)


def quirks_of(
    api: str, host: str, name: str, overrides: Mapping[str, object], *, ollama: bool
) -> Quirks:
    """What is usual for this model at this host, with its entry's `quirks` laid over it."""
    fields: dict[str, Any] = {"truncates": ollama}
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
        case _ if type(value) in (int, float):
            return value
        case _:
            wanted = "a number"
    raise SetupError(f"the quirk `{key}` must be {wanted}", key="quirks")
