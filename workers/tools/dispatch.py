"""The one path from a model's call to its result: rules, hooks, the tool, and hooks again."""

import importlib
import importlib.util
import posixpath
import re
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

import attrs
import trio

from sandbox import open_helpers
from workers.agent import Agent
from workers.arguments import conform
from workers.errors import SetupError
from workers.gateway.secrets.restoring import Withheld
from workers.session import SessionSpec
from workers.tools import hooks
from workers.tools.ask import ASK, acknowledge
from workers.tools.base import Tool, ToolCaller, ToolContext
from workers.tools.confined import ConfinedFolder
from workers.tools.dependencies import update_dependencies
from workers.tools.editing import edit_file, write_file
from workers.tools.files import list_files, read_file
from workers.tools.results import ToolError, failed
from workers.tools.rules import Rules
from workers.tools.search import search
from workers.tools.shell import run
from workers.tools.temporary import KeptOutputs
from workers.wire.jsontext import TooDeep, clean, decode_strictly
from workers.wire.messages import Call, Result

_BUILT_IN = (read_file, write_file, edit_file, list_files, search, run)
_TAKES_A_PATH = (read_file, write_file, edit_file, search)


class Toolbox:
    """The tools of one session."""

    def __init__(self, spec: SessionSpec, ctx: ToolContext, tools: Iterable[Tool]) -> None:
        self.commands = 0  # that were run, and not refused
        self._spec = spec
        self._ctx = ctx
        self._rules = Rules(spec.agent.allow, spec.agent.deny)
        self._tools = {tool.spec.name: tool for tool in tools if spec.writes or not tool.writes}
        self.specs = tuple(t.spec for name, t in self._tools.items() if self._rules.offers(name))
        if spec.answer:
            self.specs += (spec.answer.tool,)
        if spec.may_ask:
            self.specs += (ASK,)

    async def call(self, call: Call) -> Result:
        await trio.lowlevel.checkpoint_if_cancelled()
        if self._spec.may_ask and call.name == ASK.name:
            return acknowledge(call)
        try:
            tool = self._find(call.name)
            meant = conform(parse_arguments(call), tool.spec.schema)
            arguments = self._ctx.caller.unmask(meant)
            if self._rules.has_patterns(call.name):
                self._rules.check(call.name, self._matched_by_rules(tool, arguments))
        except (ToolError, Withheld) as error:
            return failed(call, str(error))
        spec, ctx = self._spec, self._ctx
        told = {"tool": call.name, "arguments": arguments, "id": call.id, "role": spec.role}
        if why := await hooks.objection(spec.agent.before_tool, ctx, told):
            return failed(call, f"a before_tool hook refused this call: {why}")
        try:
            output = await tool.run(ctx, arguments)
            if tool is run:
                self.commands += 1
            result = Result(
                call.id, call.name, clean(output.text), media=output.media, failed=output.failed
            )
        except ToolError as error:
            result = failed(call, str(error))
        outcome = {"output": result.output, "failed": result.failed}
        if why := await hooks.objection(spec.agent.after_tool, ctx, told | outcome):
            remark = f"\n[The call was made. Then an after_tool hook failed: {why}]"
            return attrs.evolve(result, output=result.output + remark)
        return result

    def _find(self, name: str) -> Tool:
        if name in self._tools and self._rules.offers(name):
            return self._tools[name]
        names = ", ".join(spec.name for spec in self.specs) or "none"
        state = "is not allowed" if name in self._tools else "does not exist"
        raise ToolError(f"the tool `{name}` {state} here; the tools are {names}")

    def _matched_by_rules(self, tool: Tool, arguments: dict[str, Any]) -> list[str]:
        if tool is run:
            return [str(arguments.get("command"))]
        if tool not in _TAKES_A_PATH:
            return [value for value in arguments.values() if isinstance(value, str)]
        checkout, path = self._ctx.checkout, str(arguments.get("path") or ".")
        as_given = posixpath.relpath(checkout.inside / path, checkout.inside)
        return [as_given, checkout.resolve(path)]


def may_run_commands(agent: Agent) -> bool:
    """Return whether the agent's `tools` leave it a shell."""
    return Rules(agent.allow, agent.deny).offers(run.spec.name)


def check_tool_settings(agent: Agent) -> None:
    """Raise SetupError for rules or servers that no session could use."""
    for name in agent.mcp:
        if not re.fullmatch(r"[A-Za-z][\w-]{0,31}", name, re.ASCII):
            raise SetupError(
                f"the MCP server name {name!r} must be a letter, and then at most 31 letters, "
                "digits, - or _",
                key="mcp",
            )
    if agent.mcp and importlib.util.find_spec("mcp") is None:
        raise SetupError("`mcp` needs an extra: install mission-engine with [mcp]", key="mcp")
    names = [tool.spec.name for tool in (*_BUILT_IN, update_dependencies)]
    Rules(agent.allow, agent.deny).check_names(names, agent.mcp)


@asynccontextmanager
async def open_toolbox(spec: SessionSpec, caller: ToolCaller) -> AsyncIterator[Toolbox]:
    """Its MCP servers last as long as the block."""
    assert spec.box is not None
    ctx = ToolContext(
        box=spec.box,
        checkout=ConfinedFolder.of(spec.box),
        workdir=spec.workdir,
        env=spec.env,
        caller=caller,
        cutter=spec.gateway.cutter,
        outputs=KeptOutputs(spec.box),
    )
    tools = list(_BUILT_IN)
    if spec.updates_dependencies:
        tools.append(update_dependencies)
    async with open_helpers() as servers:
        for name, command in spec.agent.mcp.items():
            # The SDK takes most of a second to import, which other sessions must not wait for.
            mcp = await trio.to_thread.run_sync(importlib.import_module, "workers.tools.mcp")
            tools += await servers.start(mcp.serve, name, command, ctx)
        yield Toolbox(spec, ctx, tools)


def parse_arguments(call: Call) -> dict[str, Any]:
    """No arguments at all are an empty object. Nothing is repaired."""
    try:
        arguments = decode_strictly(call.arguments.strip() or "{}")
    except TooDeep as error:
        raise ToolError(f"the arguments are refused: {error}") from None
    except ValueError as error:
        raise ToolError(f"the arguments are not valid JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise ToolError("the arguments must be a JSON object")
    return arguments


def straightened(call: Call) -> Call:
    """Undo what servers are known to do to a call, where only one reading is possible."""
    name = call.name.strip().removeprefix("functions.").removeprefix("default_api.")
    arguments = call.arguments
    with suppress(ValueError):
        if arguments.strip() == "null":
            arguments = ""
        elif arguments.lstrip().startswith('"'):  # encoded twice
            arguments = decode_strictly(arguments)
    return Call(call.id, name, arguments)
