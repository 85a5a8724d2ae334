"""OpenAI's Chat Completions, which most other servers speak too."""

from __future__ import annotations

from typing import Any

from workers.models import Model
from workers.wire.base import MAX_CALLS, DraftCall, Reader, Request, Wire, count, members
from workers.wire.failures import Failure
from workers.wire.jsontext import encode
from workers.wire.messages import Assistant, Counts, Finish, Message, Result, Setting, User

_FINISHES: dict[str, Finish] = {
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
    "content_filter": "refusal",
}
_FAILED_FINISHES = ("error", "abort", "network_error", "insufficient_system_resource")


class ChatComposer:
    def __init__(self, model: Model, setting: Setting) -> None:
        self._model = model
        self._stream = setting.stream
        tools = [
            {
                "type": "function",
                "function": {"name": t.name, "description": t.description, "parameters": t.schema},
            }
            for t in setting.tools
        ]
        form = None
        if setting.answer and model.quirks.json_schema:
            schema = {"name": setting.answer.name, "schema": setting.answer.schema}
            form = {"type": "json_schema", "json_schema": schema}
        wants_usage = setting.stream and model.quirks.stream_usage
        self._head = b'{"model":%b%b,"messages":[' % (
            encode(model.name),
            members(
                stream=setting.stream,
                stream_options={"include_usage": True} if wants_usage else None,
                temperature=setting.temperature,
                reasoning_effort=setting.effort,
                response_format=form,
                tools=tools or None,
            ),
        )
        system = {"role": "system", "content": setting.system}
        self._messages = [encode(system)] if setting.system else []

    def add(self, message: Message) -> None:
        self._messages.append(encode(_on_the_wire(message)))

    def request(self) -> Request:
        messages = tuple(self._messages)

        def render(cap: int | None) -> bytes:
            tail = members(**{self._model.quirks.output_field: cap})
            return b"%b%b]%b}" % (self._head, b",".join(messages), tail)

        return Request(
            path="/chat/completions",
            parts=(self._head, *messages),
            render=render,
            max_output=self._model.max_output,
            stream=self._stream,
        )


def _on_the_wire(message: Message) -> dict[str, Any]:
    match message:
        case User(text):
            return {"role": "user", "content": text}
        case Result(call_id, _, output):
            return {"role": "tool", "tool_call_id": call_id, "content": output}
        case Assistant(text, calls) if calls:
            listed = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for call in calls
            ]
            return {"role": "assistant", "content": text or None, "tool_calls": listed}
        case _:
            return {"role": "assistant", "content": message.text}


class ChatReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._by_index: dict[int | None, DraftCall] = {}
        self._refused = False

    def read_event(self, event: dict[str, Any]) -> None:
        for choice in (event.get("choices") or ())[:1]:
            delta = choice.get("delta") or {}
            self._read_text(delta)
            for piece in delta.get("tool_calls") or ():
                self._read_call(piece)
            if reason := choice.get("finish_reason"):
                self._end(reason)
        self._read_usage(event)

    def read_document(self, document: dict[str, Any]) -> None:
        choice = document["choices"][0]
        self._read_text(choice["message"])
        for index, call in enumerate(choice["message"].get("tool_calls") or ()):
            self._read_call({**call, "index": index})
        self._end(choice.get("finish_reason") or "stop")
        self._read_usage(document)

    def _read_text(self, message: dict[str, Any]) -> None:
        if thought := message.get("reasoning_content") or message.get("reasoning"):
            self.add_text(thought, reasoning=True)
        if text := message.get("content"):
            self.add_text(text)
        if refusal := message.get("refusal"):
            self._refused = True
            self.add_text(refusal)

    def _read_call(self, piece: dict[str, Any]) -> None:
        index, function = piece.get("index"), piece.get("function") or {}
        if index is not None and not 0 <= index < MAX_CALLS:
            raise ValueError("not an index")
        call_id, name = piece.get("id") or "", function.get("name") or ""
        call = self._by_index.get(index)
        # Some servers give every call the index 0, or none, and tell them apart by id alone.
        if call is None or (
            name and call.name and (call_id or call.id, name) != (call.id, call.name)
        ):
            call = self._by_index[index] = self.add_call(call_id, name)
        elif name and not call.name:
            call.name = str(name)
        self.add_arguments(call, function.get("arguments"))

    def _end(self, reason: str) -> None:
        if reason in _FAILED_FINISHES:
            raise Failure("capacity", "the server gave up on its reply", code=reason)
        if self.finish in (None, "stop"):
            self.finish = "refusal" if self._refused else _FINISHES.get(reason, "stop")

    def _read_usage(self, event: dict[str, Any]) -> None:
        usage = event.get("usage")
        if not usage or not (given := count(usage.get("prompt_tokens"))):
            return
        details = usage.get("prompt_tokens_details") or {}
        cached = count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"))
        # Some servers leave reasoning out of completion_tokens, but not out of the total.
        output = max(
            count(usage.get("completion_tokens")), count(usage.get("total_tokens")) - given
        )
        self.counts = Counts(given, output, min(cached, given))
        self.counts_final = self.finish is not None


WIRE = Wire(
    headers=lambda key: {"authorization": f"Bearer {key}"} if key else {},
    reader=ChatReader,
    composer=ChatComposer,
)
