"""The one path from a model's call to its result."""

from __future__ import annotations

from typing import Any

import trio

from workers.session import SessionSpec
from workers.tools.base import Place
from workers.tools.checkout import Checkout
from workers.tools.errors import ToolError
from workers.tools.files import edit_file, list_files, read_file, write_file
from workers.tools.shell import run, search
from workers.wire.jsontext import clean, decode_strictly
from workers.wire.messages import Call, Result, ToolSpec

_BUILT_IN = (read_file, write_file, edit_file, list_files, search, run)


class Toolbox:
    """The tools of one session."""

    def __init__(self, spec: SessionSpec) -> None:
        assert spec.box is not None
        self._place = Place(spec.box, Checkout.of(spec.box), spec.workdir, spec.env)
        self._tools = {t.spec.name: t for t in _BUILT_IN if spec.writes or not t.writes}
        self.specs = tuple(tool.spec for tool in self._tools.values())
        if answer := spec.answer:
            self.specs += (ToolSpec(answer.name, answer.description, answer.schema),)

    async def call(self, call: Call) -> Result:
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            if call.name not in self._tools:
                names = ", ".join(spec.name for spec in self.specs)
                raise ToolError(f"there is no tool `{call.name}`; the tools are {names}")
            output = await self._tools[call.name].run(self._place, parse_arguments(call))
        except ToolError as error:
            return failed(call, str(error))
        return Result(call.id, call.name, clean(output))


def failed(call: Call, why: str) -> Result:
    return Result(call.id, call.name, f"Error: {clean(why)}", failed=True)


def parse_arguments(call: Call) -> dict[str, Any]:
    """No arguments at all are an empty object. Nothing else is repaired."""
    try:
        arguments = decode_strictly(call.arguments.strip() or "{}")
    except ValueError as error:
        raise ToolError(f"the arguments are not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise ToolError("the arguments must be a JSON object")
    return arguments
