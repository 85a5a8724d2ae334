"""What a tool is."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import attrs

from sandbox import Box
from workers.tools.checkout import Checkout
from workers.tools.errors import ToolError
from workers.wire.messages import ToolSpec

MAX_OUTPUT = 30_000  # characters of one result

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int,),
    "number": (int, float),
}


@attrs.frozen
class Place:
    """Where a session's tools act."""

    box: Box
    checkout: Checkout
    workdir: str
    env: Mapping[str, str]


@attrs.frozen
class Tool:
    spec: ToolSpec
    run: Callable[[Place, dict[str, Any]], Awaitable[str]]  # raises ToolError
    writes: bool = False


Function = Callable[..., Awaitable[str]]


def tool(
    description: str,
    *,
    required: tuple[str, ...] = (),
    writes: bool = False,
    **parameters: tuple[str, str],
) -> Callable[[Function], Tool]:
    """Make a tool of a function. Each parameter is given as its JSON type and its meaning."""
    schema = {
        "type": "object",
        "properties": {
            name: {"type": kind, "description": meaning}
            for name, (kind, meaning) in parameters.items()
        },
        "required": list(required),
    }

    def decorate(function: Function) -> Tool:
        async def run(place: Place, arguments: dict[str, Any]) -> str:
            given = {name: value for name, value in arguments.items() if value is not None}
            faults = [f"`{name}` is required" for name in required if name not in given]
            for name, value in given.items():
                if name not in parameters:
                    faults.append(f"`{name}` is not a parameter ({', '.join(parameters)})")
                elif type(value) not in _PYTHON_TYPES[parameters[name][0]]:
                    faults.append(f"`{name}` must be of type {parameters[name][0]}")
            if faults:
                raise ToolError(f"invalid arguments: {'; '.join(faults)}")
            return await function(place, **given)

        return Tool(ToolSpec(function.__name__, description, schema), run, writes)

    return decorate
