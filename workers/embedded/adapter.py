"""Shows an embedded model to the gateway as a Chat Completions server, with no socket."""

from __future__ import annotations

import json
from collections.abc import AsyncIterator

import httpx

from workers.embedded.jobs import job_for, message_for
from workers.embedded.runtime import Runtime
from workers.models import Model
from workers.wire.jsontext import Json, encode
from workers.wire.openai import error


class EmbeddedTransport(httpx.AsyncBaseTransport):
    """The model stays loaded while any transport of it is open."""

    def __init__(self, model: Model) -> None:
        self._runtime = Runtime.join(model.name)

    async def aclose(self) -> None:
        await self._runtime.leave()

    async def window(self) -> int:
        async with self._runtime.turn:
            return await self._runtime.window()

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            body = json.loads(request.content)
            job = job_for(body)
        except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
            said = "an embedded model takes only Chat Completions requests that hold text alone"
            return httpx.Response(400, content=error(400, said))
        await self._runtime.turn.acquire()
        reply = _Reply(self._runtime, body)
        try:
            await self._runtime.submit(job)
            first = await reply.advance()
        except BaseException:
            await reply.aclose()
            raise
        if "error" not in first:
            return httpx.Response(200, stream=reply)
        await reply.aclose()
        overflowed = "sequence length is greater" in first["error"]
        said = "the prompt is too long for the model" if overflowed else first["error"]
        return httpx.Response(400, content=error(400, said))


class _Reply(httpx.AsyncByteStream):
    """Holds the runtime's turn until it is closed."""

    def __init__(self, runtime: Runtime, request: Json) -> None:
        self._runtime = runtime
        self._request = request
        self._latest: Json = {"text": ""}
        self._closed = False

    async def advance(self) -> Json:
        self._latest = await self._runtime.receive()
        return self._latest

    async def __aiter__(self) -> AsyncIterator[bytes]:
        streams, text = self._request.get("stream"), ""
        while "text" in self._latest:
            text += self._latest["text"]
            if streams:
                yield b'data: {"choices":[]}\n\n'  # a sign of progress
            await self.advance()
        ending = self._ending(text, "delta" if streams else "message")
        yield b"data: %b\n\ndata: [DONE]\n\n" % ending if streams else ending

    def _ending(self, text: str, field: str) -> bytes:
        end = self._latest
        if "error" in end:
            return error(500, end["error"])
        finish = end["finish"] if end["finish"] in ("stop", "length") else "error"
        message = {"role": "assistant", **message_for(self._request, text)}
        choice = {"index": 0, field: message, "finish_reason": finish}
        usage = {"prompt_tokens": end["input"], "completion_tokens": end["output"]}
        return encode({"choices": [choice], "usage": usage})

    async def aclose(self) -> None:
        if not self._closed:
            self._closed = True
            if "text" in self._latest:
                await self._runtime.stop()
            self._runtime.turn.release()
