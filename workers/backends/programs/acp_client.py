"""The client's side of the Agent Client Protocol, for one prompt."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import trio

from workers.backends.programs.recipe import FinalReport, Translator, text_of
from workers.events import Event, Notice
from workers.wire.jsontext import encode

_VERSION = 1
_INITIALIZE, _NEW_SESSION, _PROMPT = 1, 2, 3  # the ids of our requests
_METHOD_NOT_FOUND = -32601
_WRITING_KINDS = ("edit", "delete", "move")
_BACKLOG = 1024


class AcpClient(Translator):
    """It offers no files and no terminal: the agent has its own, inside the sandbox."""

    shell_tool = "execute"

    def __init__(self, cwd: str, prompt: str, *, writes: bool) -> None:
        super().__init__()
        self._cwd = cwd
        self._prompt = prompt
        self._writes = writes
        self._awaited = 0
        self._calls: dict[str, dict[str, Any]] = {}  # what is known so far of each that is open
        self._outbox, self._outgoing = trio.open_memory_channel[bytes](_BACKLOG)
        self._request(_INITIALIZE, "initialize", protocolVersion=_VERSION, clientCapabilities={})

    async def write_messages(self, stdin: trio.abc.SendStream) -> None:
        """Ends when the prompt has been answered. An agent exits when its input closes."""
        async for line in self._outgoing:
            await stdin.send_all(line)

    def read(self, event: dict[str, Any]) -> Iterator[Event | FinalReport]:
        match event:
            case {"method": "session/update", "params": {"update": dict(update)}}:
                yield from self._update(update)
            case {"method": "session/request_permission", "id": asked, "params": dict(params)}:
                self._send(id=asked, result={"outcome": self._permission(params)})
            case {"method": _, "id": asked}:
                self._send(id=asked, error={"code": _METHOD_NOT_FOUND, "message": "not offered"})
            case {"id": self._awaited, "error": error} if error:
                yield from self._finish(FinalReport(text_of(error), failed=True))
            case {"id": self._awaited, "result": result}:
                yield from self._answered(result)

    def _answered(self, result: object) -> Iterator[Event | FinalReport]:
        step = self._awaited
        match result:
            case {"protocolVersion": version} if step == _INITIALIZE and version == _VERSION:
                self._request(_NEW_SESSION, "session/new", cwd=self._cwd, mcpServers=[])
            case {"sessionId": str(session)} if step == _NEW_SESSION:
                prompt = [{"type": "text", "text": self._prompt}]
                self._request(_PROMPT, "session/prompt", sessionId=session, prompt=prompt)
            case {"stopReason": "end_turn" | "refusal" as reason} if step == _PROMPT:
                if refused := reason == "refusal":
                    yield Notice("the agent declined to go on")
                yield from self._finish(FinalReport(self.said, refused=refused))
            case {"stopReason": reason}:
                yield from self._finish(FinalReport(f"it stopped with `{reason}`", failed=True))
            case _:
                fault = f"it does not speak version {_VERSION} of the protocol"
                yield from self._finish(FinalReport(fault, failed=True))

    def _update(self, update: dict[str, Any]) -> Iterator[Event]:
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": content}:
                yield from self.delta(text_of(content))
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": str(key)}:
                call = self._calls.setdefault(key, {})
                call |= {name: value for name, value in update.items() if value}
                done = call.get("status") in ("completed", "failed")
                if done or call.get("rawInput"):  # the input often follows in an update
                    name = call.get("kind") or call.get("title") or "tool"
                    given = call.get("rawInput") or {"title": call.get("title", "")}
                    yield from self.call(key, name, given)
                if done:
                    del self._calls[key]
                    output = call.get("content") or call.get("rawOutput")
                    yield from self.result(key, output, failed=call["status"] == "failed")

    def _permission(self, params: dict[str, Any]) -> dict[str, object]:
        """The sandbox is the guard, so all is allowed, but for a judge's edits."""
        call = params.get("toolCall") or {}
        kind = call.get("kind") or self._calls.get(str(call.get("toolCallId")), {}).get("kind")
        verb = "reject" if kind in _WRITING_KINDS and not self._writes else "allow"
        options = {option.get("kind"): option.get("optionId") for option in params["options"]}
        for wanted in (f"{verb}_once", f"{verb}_always"):
            if wanted in options:
                return {"outcome": "selected", "optionId": options[wanted]}
        return {"outcome": "cancelled"}

    def _finish(self, report: FinalReport) -> Iterator[Event | FinalReport]:
        self._awaited = -1
        self._outbox.close()
        yield from self.end_line()
        yield report

    def _request(self, number: int, method: str, **params: object) -> None:
        self._awaited = number
        self._send(id=number, method=method, params=params)

    def _send(self, **message: object) -> None:
        with suppress(trio.ClosedResourceError, trio.WouldBlock):  # it is not reading
            self._outbox.send_nowait(encode({"jsonrpc": "2.0", **message}) + b"\n")
