"""The tools of an MCP server. It runs in the sandbox, and the official SDK speaks to it."""

from __future__ import annotations

import base64
import binascii
import hashlib
import logging
import re
from contextlib import suppress
from typing import Any

import anyio
import trio
from mcp import ClientSession, MCPError, types
from mcp.shared.message import SessionMessage

from sandbox import Process, open_helpers
from workers.attachments import Attachment, media_type_of
from workers.errors import SessionFailed
from workers.gateway.secrets.cutting import Cutter, StreamTail
from workers.shell import Shell
from workers.tools.base import Tool, ToolContext
from workers.tools.results import Output, ToolError
from workers.wire.jsontext import clean, encode
from workers.wire.lines import LineSplitter
from workers.wire.messages import ToolSpec

_START_SECONDS = 120
_CALL_SECONDS = 300
_MAX_LINE = 16 * 2**20
_MAX_TOOLS = 120
_MAX_NAME = 64
_KEPT_STDERR = 2000

# What the SDK would print is reported as the session's or the call's failure.
for _logger in ("mcp", "client"):
    logging.getLogger(_logger).addHandler(logging.NullHandler())


async def serve(
    name: str,
    command: Shell,
    ctx: ToolContext,
    *,
    task_status: trio.TaskStatus[list[Tool]] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Start the server, hand over its tools, and keep it until cancelled."""
    argv, env = ["sh", "-c", command.script], {**ctx.env, **command.env}
    async with (
        ctx.box.spawn(argv, cwd=ctx.workdir, env=env) as process,
        open_helpers() as pumps,
    ):
        server = _Server(name, process, pumps, ctx.cutter)
        async with server.session:
            if (tools := await server.list_tools()) is not None:
                task_status.started(tools)
                await trio.sleep_forever()
    raise SessionFailed(
        "machine",
        f"the MCP server {name} did not start: {server.account()}; check its `command`, and name "
        "any files that it needs from outside the checkout in `sandbox.read`",
    )


class _Server:
    def __init__(self, name: str, process: Process, pumps: trio.Nursery, cutter: Cutter) -> None:
        self._name = name
        self._process = process
        self._cutter = cutter
        self._stderr = StreamTail(cutter, _KEPT_STDERR)
        self._stderr_ended = trio.Event()
        self._fault = f"it gave no answer in {_START_SECONDS}s"
        self._to_client, incoming = anyio.create_memory_object_stream[Any](0)
        outgoing, self._from_client = anyio.create_memory_object_stream[SessionMessage](0)
        self.session = ClientSession(incoming, outgoing, validate_tool_results=False)
        for pump in (self._read, self._write, self._keep_stderr):
            pumps.start_soon(pump)

    def account(self) -> str:
        said = " ".join(self._cutter.mask(str(self._stderr)).split())
        return f"{self._fault}{said and '; it printed: '}{said}"

    async def list_tools(self) -> list[Tool] | None:
        listed: list[types.Tool] = []
        with trio.move_on_after(_START_SECONDS):
            try:
                await self._shake_hands()
                cursor = None
                while len(listed) <= _MAX_TOOLS:
                    asked = types.PaginatedRequestParams(cursor=cursor) if cursor else None
                    page = await self.session.list_tools(params=asked)
                    listed += page.tools
                    if not (cursor := page.next_cursor):
                        return list(map(self._tool, listed))
                self._fault = f"it has over {_MAX_TOOLS} tools"
            except Exception as error:  # the SDK has many, for all that a server can get wrong
                await self._note(error)
        return None

    async def _shake_hands(self) -> None:
        """The older way first: a newer server refuses that at once, while an older one may ignore
        a request that it does not know, or exit.
        """
        try:
            await self.session.initialize()
        except MCPError as refusal:
            try:
                await self.session.discover()
            except MCPError:
                raise refusal from None

    def _tool(self, listed: types.Tool) -> Tool:
        async def run(ctx: ToolContext, arguments: dict[str, Any]) -> Output:
            try:
                result = await self.session.call_tool(listed.name, arguments, _CALL_SECONDS)
            except Exception as error:
                await self._note(error)
                raise ToolError(f"the MCP server {self._name} failed: {self.account()}") from None
            output = _output(result, ctx)
            if result.is_error:
                raise ToolError(output.text)
            return output

        name = _wire_name(f"{self._name}__{listed.name}")
        return Tool(ToolSpec(name, clean(listed.description or ""), listed.input_schema), run)

    async def _note(self, error: Exception) -> None:
        self._fault = self._cutter.clip(str(error) or type(error).__name__, 200)
        with trio.move_on_after(0.2):
            await self._stderr_ended.wait()

    async def _read(self) -> None:
        lines = LineSplitter(_MAX_LINE)
        with self._to_client, suppress(anyio.BrokenResourceError):
            async for chunk in self._process.stdout:
                for line in lines.feed(bytes(chunk)):
                    if line is None:
                        return  # no call could be told that its answer was lost
                    try:
                        text = line.decode(errors="replace")
                        message = types.jsonrpc_message_adapter.validate_json(text, by_name=False)
                    except ValueError:
                        continue  # servers do log to standard output
                    await self._to_client.send(SessionMessage(message))

    async def _write(self) -> None:
        with self._from_client:
            async for sent in self._from_client:
                line = sent.message.model_dump_json(by_alias=True, exclude_unset=True)
                with suppress(trio.BrokenResourceError):  # `_read` will see that it has gone
                    await self._process.stdin.send_all(line.encode() + b"\n")

    async def _keep_stderr(self) -> None:
        async for chunk in self._process.stderr:
            self._stderr.add(chunk)
        self._stderr_ended.set()


def _wire_name(name: str) -> str:
    """Providers take only short names, of a few kinds of character."""
    plain = re.sub(r"[^\w-]", "_", name, flags=re.ASCII)
    if plain == name and len(name) <= _MAX_NAME:
        return name
    return f"{plain[: _MAX_NAME - 7]}_{hashlib.sha256(encode(name)).hexdigest()[:6]}"


def _output(result: types.CallToolResult, ctx: ToolContext) -> Output:
    texts, media = [], []
    for block in result.content:
        if isinstance(block, types.TextContent):
            texts.append(block.text)
        elif isinstance(block, types.ResourceLink):
            texts.append(f"[A link to {block.uri}]")
        elif text := getattr(getattr(block, "resource", None), "text", None):
            texts.append(text)
        elif isinstance(block, types.ImageContent) and (image := _image(block, ctx)):
            if image.oversize:
                texts.append(f"[An image, which cannot be shown to you: {image.oversize}.]")
            else:
                texts.append("[An image, which is attached.]")
                media.append(image)
        else:
            texts.append(f"[Content of type {block.type}, which cannot be shown to you.]")
    if not texts and result.structured_content is not None:
        texts.append(encode(result.structured_content).decode())
    whole = "\n".join(texts) or "[No output.]"
    text = ctx.cutter.clip(whole, ctx.max_output // 4)
    return Output(text if text == whole else f"{text}\n[Ask for less at a time.]", tuple(media))


def _image(block: types.ImageContent, ctx: ToolContext) -> Attachment | None:
    with suppress(binascii.Error, ValueError):
        data = base64.b64decode(block.data)
        if kind := media_type_of(data):
            image = Attachment("image", kind, data)
            return image if image.is_image and ctx.caller.can_see(image) else None
    return None
