"""What a tool is."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

import attrs

from sandbox import Box
from workers.attachments import Attachment
from workers.gateway.secrets.cutting import Cutter
from workers.tools.confined import ConfinedFolder
from workers.tools.results import Output, ToolError
from workers.tools.temporary import KeptOutputs
from workers.wire.messages import ToolSpec

MAX_OUTPUT = 30_000  # characters of one result
_MIN_OUTPUT = 1000

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}


class ToolCaller(Protocol):
    """The model that makes the calls and reads their results."""

    @property
    def budget(self) -> int | None:
        """The most tokens of one request."""

    def can_see(self, file: Attachment) -> bool: ...

    def unmask(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Put back the secrets that it was shown as placeholders. Raises Withheld."""


@attrs.frozen
class ToolContext:
    """Where a session's tools act."""

    box: Box
    checkout: ConfinedFolder
    workdir: str
    env: Mapping[str, str]
    caller: ToolCaller
    cutter: Cutter  # makes every cut of a result, so that none splits a secret
    outputs: KeptOutputs

    @property
    def max_output(self) -> int:
        """The characters of one result: about a sixth of the context budget."""
        budget = self.caller.budget
        return min(MAX_OUTPUT, max(_MIN_OUTPUT, budget * 2 // 3)) if budget else MAX_OUTPUT


@attrs.frozen
class Tool:
    spec: ToolSpec
    run: Callable[[ToolContext, dict[str, Any]], Awaitable[Output]]  # raises ToolError
    writes: bool = False


Function = Callable[..., Awaitable[str | Output]]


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
        async def run(ctx: ToolContext, arguments: dict[str, Any]) -> Output:
            given = {name: value for name, value in arguments.items() if value is not None}
            faults = [f"`{name}` is required" for name in required if name not in given]
            for name, value in given.items():
                if name not in parameters:
                    faults.append(f"`{name}` is not a parameter ({', '.join(parameters)})")
                    continue
                kind = parameters[name][0]
                if type(value) not in _PYTHON_TYPES[kind]:
                    faults.append(f"`{name}` must be of type {kind}")
            if faults:
                raise ToolError(f"invalid arguments: {'; '.join(faults)}")
            output = await function(ctx, **given)
            return Output(output) if isinstance(output, str) else output

        return Tool(ToolSpec(function.__name__, description, schema), run, writes)

    return decorate
