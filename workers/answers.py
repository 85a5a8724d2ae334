"""How a verdict or a plan is taken from a session. Prose is never searched for one."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import attrs

from workers.arguments import conform
from workers.wire.jsontext import decode_strictly
from workers.wire.messages import ToolSpec

_FENCED = re.compile(r"(`{3,})(?:json)?(.*)", re.DOTALL | re.IGNORECASE)
_THINK_TAG = re.compile(r"\s*<(think|thinking)>")


@attrs.frozen
class Answer:
    """The one object that a session is asked for."""

    name: str
    description: str
    schema: dict[str, Any]
    validate: Callable[[object], str | None]  # the fault, or None if it is valid

    @property
    def tool(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.schema)


class NoAnswer(Exception):
    """Says why what was offered is not an answer."""


def answer_in_message(answer: Answer, text: str) -> dict[str, Any]:
    """The message must be the object, bare or in one code fence, after at most one think block."""
    text = without_reasoning(text)
    try:
        value = decode_strictly(without_fence(text))
    except ValueError as error:
        fault = "it is empty" if not text.strip() else error
        raise NoAnswer(f"the final message is not one JSON object ({fault})") from None
    return _validated(answer, value)


def answer_in_calls(answer: Answer, arguments: Sequence[str], text: str) -> dict[str, Any]:
    """One turn's calls of the answer tool must agree, with each other and with its text."""
    try:
        offered = [conform(decode_strictly(raw), answer.schema) for raw in arguments]
    except ValueError as error:
        raise NoAnswer(f"the arguments are not one JSON object ({error})") from None
    with suppress(NoAnswer):  # prose beside a call is only a remark
        offered.append(conform(answer_in_message(answer, text), answer.schema))
    if any(other != offered[0] for other in offered):
        raise NoAnswer("the turn holds answers that differ; give exactly one")
    return _validated(answer, offered[0])


def format_instructions(answer: Answer) -> str:
    """For the system text of a backend that has no answer tool."""
    return (
        f"There is no `{answer.name}` tool in this session. Give your {answer.name} as your "
        "final message: one JSON object, with no text before or after it. "
        f"{answer.description}\nIts JSON Schema: {json.dumps(answer.schema)}"
    )


def without_reasoning(text: str) -> str:
    """What follows one leading, closed think block. Any other text is returned whole."""
    opening = _THINK_TAG.match(text)
    if opening is None:
        return text
    reasoning, closing, rest = text[opening.end() :].partition(f"</{opening[1]}>")
    is_one_block = bool(closing) and f"<{opening[1]}>" not in reasoning
    return rest.lstrip() if is_one_block else text


def without_fence(text: str) -> str:
    """The content of a message that is one code fence, or else the message."""
    text = text.strip()
    fenced = _FENCED.fullmatch(text)
    if fenced and fenced[2].endswith(fenced[1]):
        return fenced[2].removesuffix(fenced[1])
    return text


def _validated(answer: Answer, value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise NoAnswer("it must be a JSON object")
    if (fault := answer.validate(value)) is not None:
        raise NoAnswer(fault)
    return value
