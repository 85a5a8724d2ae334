"""OpenAI's Chat Completions, which most other servers speak too."""

from collections.abc import Mapping, Sequence
from typing import Any

from workers.attachments import Attachment
from workers.models import Model
from workers.wire import openai
from workers.wire.base import Draft, Reader, Request, position
from workers.wire.composer import FOREIGN_SIGNATURE, Composer
from workers.wire.failures import SendFailure
from workers.wire.format import Wire
from workers.wire.jsontext import Json, decode_object
from workers.wire.media import data_url
from workers.wire.messages import Call, Finish, Piece, Reply, Result
from workers.wire.passthrough import Passthrough, relayed, require_one_reply
from workers.wire.schemas import portable

_FINISHES: dict[str, Finish] = {
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
    "content_filter": "refusal",
}
_FAILED_FINISHES = ("error", "abort", "network_error", "insufficient_system_resource")
_CAPS = ("max_tokens", "max_completion_tokens")
_FRAGMENTED = ("text", "summary")  # the fields of a reasoning detail that come in pieces


class ChatComposer(Composer):
    def path(self) -> str:
        return "/chat/completions"

    def head(self) -> Json:
        setting, quirks = self.setting, self.quirks
        functions = [
            {
                "name": tool.name,
                "description": tool.description,
                "parameters": portable(tool.schema),
            }
            for tool in setting.tools
        ]
        form = None
        if setting.answer and quirks.json_schema:
            schema = {"name": setting.answer.name, "schema": setting.answer.schema}
            form = {"type": "json_schema", "json_schema": schema}
        wants_usage = setting.stream and quirks.stream_usage
        return {
            "model": self.model.name,
            "stream": setting.stream,
            "stream_options": {"include_usage": True} if wants_usage else None,
            "temperature": setting.temperature,
            "reasoning_effort": setting.effort,
            "prompt_cache_key": setting.cache_key if quirks.cache_key else None,
            "cache_control": {"type": "ephemeral"} if quirks.cache_breakpoints else None,
            "response_format": form,
            "tools": [{"type": "function", "function": f} for f in functions] or None,
        }

    def tail(self, cap: int | None) -> Json:
        return {self.quirks.output_field: cap}

    def opening(self) -> list[Json]:
        return [{"role": "system", "content": self.setting.system}] if self.setting.system else []

    def user(self, text: str, media: Sequence[Attachment]) -> Json:
        parts = [{"type": "text", "text": text}, *map(_file_part, media)]
        return {"role": "user", "content": parts if media else text}

    def assistant(self, pieces: Sequence[tuple[Piece, Call | None]]) -> list[Json]:
        message: Json = {"role": "assistant", "content": "".join(p.text for p, _ in pieces)}
        calls = []
        for piece, call in pieces:
            if call:
                function = {"name": call.name, "arguments": call.arguments}
                calls.append(
                    {"id": call.id, "type": "function", "function": function} | piece.fields
                )
            elif "type" in piece.fields:
                message.setdefault("reasoning_details", []).append(piece.fields)
            else:
                message |= piece.fields
        if calls:
            if self.quirks.signed_calls:
                signature = {"google": {"thought_signature": FOREIGN_SIGNATURE}}
                calls[0].setdefault("extra_content", signature)
            message |= {"content": message["content"] or None, "tool_calls": calls}
        return [message]

    def results(self, results: Sequence[Result]) -> list[Json]:
        return [{"role": "tool", "tool_call_id": r.call_id, "content": r.output} for r in results]


def _file_part(file: Attachment) -> Json:
    if file.is_image:
        return {"type": "image_url", "image_url": {"url": data_url(file)}}
    return {"type": "file", "file": {"filename": file.name, "file_data": data_url(file)}}


class ChatReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._by_index: dict[int | None, Draft] = {}
        self._by_id: dict[str, Draft] = {}
        self._extras: Draft | None = None  # the message's own fields
        self._detail: Draft | None = None  # the latest of OpenRouter's reasoning details
        self._refused = False
        self._promised_calls = False

    def reply(self) -> Reply:
        reply = super().reply()
        is_empty = not reply.message.calls and not reply.message.text.strip()
        if self._promised_calls and is_empty:  # the server lost the call; the model was not silent
            raise SendFailure("broken", "the reply ends in a tool call, but holds none")
        return reply

    def read_event(self, event: dict[str, Any]) -> None:
        self._read_usage(event)  # first, since a reply that fails has been paid for too
        for choice in (event.get("choices") or ())[:1]:
            if "delta" in choice or not self.output_estimate():  # else it repeats the deltas
                self._read_message(choice.get("delta", choice.get("message")) or {})
            if reason := choice.get("finish_reason"):
                self._end(choice, reason)
                self._read_usage(event)

    def read_document(self, document: dict[str, Any]) -> None:
        choice = document["choices"][0]
        calls = [{**c, "index": n} for n, c in enumerate(choice["message"].get("tool_calls") or ())]
        self._read_message({**choice["message"], "tool_calls": calls})
        self._end(choice, choice.get("finish_reason") or "stop")
        self._read_usage(document)

    def _read_message(self, message: dict[str, Any]) -> None:
        self._read_reasoning(message)
        content = message.get("content")
        if isinstance(content, list):
            self._read_parts(content)
        elif content:
            self.add_text(content)
        if refusal := message.get("refusal"):
            self._refused = True
            self.add_text(refusal)
        for fragment in message.get("tool_calls") or ():
            self._read_call(fragment)
        if (function := message.get("function_call")) and not message.get("tool_calls"):
            self._read_call({"function": function})

    def _read_parts(self, parts: list[dict[str, Any]]) -> None:
        for part in parts:
            if part["type"] == "text":
                self.add_text(part["text"])
            elif part["type"] == "thinking":
                for inner in part["thinking"]:
                    self.add_reasoning(inner.get("text", ""))

    def _read_reasoning(self, message: dict[str, Any]) -> None:
        field = "reasoning_content" if message.get("reasoning_content") else "reasoning"
        if thought := message.get(field):
            self._extras = self._extras or self.begin("sealed")
            self.add_reasoning(thought)
            self.grow(self._extras, field, thought)
        if extra := message.get("extra_content"):
            self._extras = self._extras or self.begin("sealed")
            self.keep(self._extras, {"extra_content": extra})
        for detail in message.get("reasoning_details") or ():
            last = self._detail
            same = last and all(last.fields.get(k) == detail.get(k) for k in ("type", "index"))
            if last is None or not same or "data" in detail:
                last = self._detail = self.begin("sealed")
            given = {key: value for key, value in detail.items() if value not in (None, "")}
            for key in _FRAGMENTED:
                if key in given:
                    self.grow(last, key, given.pop(key))
            self.keep(last, {"type": detail["type"], **given})

    def _read_call(self, fragment: dict[str, Any]) -> None:
        index = None if fragment.get("index") is None else position(fragment["index"])
        function = fragment.get("function") or fragment
        call_id, name = str(fragment.get("id") or ""), function.get("name") or ""
        arguments = function.get("arguments")
        call = self._by_index.get(index)
        if call is not None and not name and call.id != call_id:
            call = self._by_id.get(call_id, call)
        if call is None or _is_another(call, call_id, name, arguments):
            call = self._by_index[index] = self.add_call(call_id, name)
        elif name != call.name:
            call.name += name[:256]
        call.id = call.id or call_id
        if call_id:
            self._by_id[call_id] = call
        if _starts_again(call, arguments):
            call.fragments.clear()
        self.add_arguments(call, arguments)
        if extra := fragment.get("extra_content"):
            self.keep(call, {"extra_content": extra})

    def _end(self, choice: dict[str, Any], reason: str) -> None:
        if reason in _FAILED_FINISHES or choice.get("error"):
            raise SendFailure("capacity", "the server gave up on its reply")
        self._promised_calls |= reason == "tool_calls"
        if self.finish in (None, "stop"):
            self.finish = "refusal" if self._refused else _FINISHES.get(reason, "stop")

    def _read_usage(self, event: dict[str, Any]) -> None:
        if counts := openai.counts_in(event.get("usage"), "prompt_tokens", "completion_tokens"):
            self.counts, self.counts_final = counts, self.finish is not None


def _is_another(call: Draft, call_id: str, name: str, arguments: object) -> bool:
    """Some servers give every call one index, or none, and some give no ids either."""
    if not name or not call.name:
        return False
    if call_id and call.id and call_id != call.id:
        return True
    if name != call.name:
        return bool(call.fragments or arguments or call_id)  # else the name comes in pieces
    if call_id and _starts_again(call, arguments):
        return False
    return _is_whole(call) and arguments not in (None, "")


def _starts_again(call: Draft, arguments: object) -> bool:
    """Some begin with `{}`, and some end by sending all the arguments once more."""
    if isinstance(arguments, dict):
        return decode_object(call.text.encode()) in ({}, arguments)
    if not isinstance(arguments, str) or not arguments.startswith("{"):
        return False
    return _is_whole(call) and call.text in ("{}", arguments)


def _is_whole(call: Draft) -> bool:
    ends_well = bool(call.fragments) and call.fragments[-1].rstrip().endswith("}")
    return ends_well and decode_object(call.text.encode()) is not None


def _relayed(path: str, body: Json, headers: Mapping[str, str], model: Model) -> Request:
    require_one_reply(body.get("n"))
    if body.get("models"):
        raise ValueError("a router could turn to a model that has another price")
    stream = body.get("stream") is True
    sent = {**body, "model": model.name}
    if stream and model.quirks.stream_usage:
        sent["stream_options"] = {**(body.get("stream_options") or {}), "include_usage": True}
    # Ollama ignores the newer field, so a local server is sent the one that it is known to obey.
    field = _CAPS[1] if _CAPS[1] in body and model.hosted else model.quirks.output_field

    def capped(cap: int | None) -> Json:
        if cap is None:
            return sent
        return {key: sent[key] for key in sent if key == field or key not in _CAPS} | {field: cap}

    return relayed(
        path,
        body,
        headers,
        model,
        conversation="messages",
        asked=body.get(_CAPS[1]) or body.get(_CAPS[0]),
        stream=stream,
        capped=capped,
    )


WIRE = Wire(
    headers=openai.bearer,
    reader=ChatReader,
    composer=ChatComposer,
    passthrough=Passthrough(
        request=_relayed, path="/chat/completions", error=openai.error, overflow=openai.overflow
    ),
)
