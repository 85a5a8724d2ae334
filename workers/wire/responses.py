"""OpenAI's Responses API, which xAI speaks too. Every request carries its whole history."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from workers.attachments import Attachment
from workers.models import Model
from workers.wire import openai
from workers.wire.base import Draft, Reader, Request, position
from workers.wire.composer import Composer, present
from workers.wire.failures import SendFailure, classify, identifier
from workers.wire.format import Wire
from workers.wire.jsontext import Json, encode
from workers.wire.media import data_url
from workers.wire.messages import Call, Finish, Piece, Result
from workers.wire.passthrough import Passthrough, relayed
from workers.wire.schemas import portable

_INCOMPLETE: dict[str, Finish] = {"max_output_tokens": "length", "content_filter": "refusal"}
_CALLS = ("function_call", "custom_tool_call")


class ResponsesComposer(Composer):
    list_name = "input"

    def path(self) -> str:
        return "/responses"

    def head(self) -> Json:
        setting, quirks = self.setting, self.quirks
        tools = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": portable(tool.schema),
                "strict": False,  # strict mode would make every optional parameter required
            }
            for tool in setting.tools
        ]
        text = reasoning = None
        if (answer := setting.answer) and quirks.json_schema:
            form = {"type": "json_schema", "name": answer.name, "schema": portable(answer.schema)}
            text = {"format": {**form, "strict": False}}
        if setting.effort:
            summary = "auto" if quirks.reasoning_summary and setting.effort != "none" else None
            reasoning = present({"effort": setting.effort, "summary": summary})
        return {
            "model": self.model.name,
            "stream": setting.stream,
            "store": False if quirks.stateless else None,
            "include": ["reasoning.encrypted_content"] if quirks.encrypted_reasoning else None,
            "temperature": setting.temperature,
            "reasoning": reasoning,
            "prompt_cache_key": setting.cache_key if quirks.cache_key else None,
            "text": text,
            "tools": tools or None,
            "instructions": setting.system or None,
        }

    def tail(self, cap: int | None) -> Json:
        return {"max_output_tokens": cap}

    def user(self, text: str, media: Sequence[Attachment]) -> Json:
        parts = [{"type": "input_text", "text": text}, *map(_file_part, media)]
        return {"role": "user", "content": parts if media else text}

    def assistant(self, pieces: Sequence[tuple[Piece, Call | None]]) -> list[Json]:
        sealed = [piece.fields for piece, _ in pieces if piece.kind == "sealed"]
        said = [(piece, call) for piece, call in pieces if call or piece.text]
        # Reasoning is refused without its payload or the item after it, and so are the ids of
        # the items that go with it.
        if sealed and (pieces[-1] not in said or not all(map(self._can_replay, sealed))):
            pieces = [(attrs.evolve(piece, fields={}), call) for piece, call in said]
        return [_item(piece, call) for piece, call in pieces]

    def _can_replay(self, item: Json) -> bool:
        plain = item.get("content") and not self.quirks.stateless
        return bool(item.get("encrypted_content") or plain)

    def results(self, results: Sequence[Result]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": result.call_id, "output": result.output}
            for result in results
        ]


def _item(piece: Piece, call: Call | None) -> Json:
    if call:
        named = {"call_id": call.id, "name": call.name, "arguments": call.arguments}
        return {"type": "function_call", **piece.fields, **named}
    if piece.kind == "sealed":
        return piece.fields
    if "id" not in piece.fields:
        return {"role": "assistant", "content": piece.text, **piece.fields}
    content = [{"type": "output_text", "text": piece.text, "annotations": []}]
    message = {"type": "message", "role": "assistant", "status": "completed", "content": content}
    return message | piece.fields


def _file_part(file: Attachment) -> Json:
    if file.is_image:
        return {"type": "input_image", "image_url": data_url(file), "detail": "auto"}
    return {"type": "input_file", "filename": file.name, "file_data": data_url(file)}


class ResponsesReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._items: dict[object, Draft] = {}  # by their place in the output, and by their ids
        self._done: list[Draft] = []
        self._reasoned = False
        self._refused = False

    def read_event(self, event: dict[str, Any]) -> None:
        match event.get("type", "").removeprefix("response."):
            case "output_text.delta":
                self.add_text(event["delta"], self._draft_for(event, {"type": "message"}))
            case "refusal.delta":
                self._refused = True
                self.add_text(event["delta"], self._draft_for(event, {"type": "message"}))
            case "function_call_arguments.delta":
                call = self._draft_for(event, {"type": "function_call"})
                self.add_arguments(call, event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                self._reasoned = True
                self.add_reasoning(event["delta"])
            case "reasoning_summary_part.done":
                self.add_reasoning("\n")
            case "output_item.added":
                self._draft_for(event, event["item"])
            case "output_item.done":
                self._complete(self._draft_for(event, event["item"]), event["item"])
            case "completed" | "incomplete" | "failed" as status:
                self._end(event["response"], event["response"].get("status") or status)
            case "error":
                raise classify(200, encode({"error": event}))
            case "keepalive" | "ping":
                self.data_events -= 1  # no more a sign of progress than a comment is

    def read_document(self, document: dict[str, Any]) -> None:
        self._end(document, document["status"])

    def _draft_for(self, event: dict[str, Any], item: dict[str, Any]) -> Draft:
        index = event.get("output_index")
        place = None if index is None else position(index)
        names = (item.get("id"), event.get("item_id"))
        known = [self._items.get(key) for key in (place, *names, None if any(names) else "latest")]
        kind = "call" if item["type"] in _CALLS else "text" if item["type"] == "message" else ""
        if place is not None and not known[0]:
            known = known[1:3] if event.get("type") != "response.output_item.added" else []
        draft = next((d for d in known if d and d.kind == (kind or "sealed")), None)
        call_id = item.get("call_id") or ""
        if draft is None or (call_id and draft.id not in ("", call_id)):
            if kind == "call":
                draft = self.add_call(call_id, item.get("name") or "")
            else:
                draft = self.begin("text" if kind else "sealed")
        self._items |= {key: draft for key in (place, *names[:1], "latest") if key is not None}
        return draft

    def _complete(self, draft: Draft, item: dict[str, Any]) -> None:
        if any(draft is done for done in self._done):
            return
        self._done.append(draft)
        if draft.kind == "sealed":
            self.keep(draft, present(item))
            if item["type"] == "reasoning" and not self._reasoned:
                for part in item.get("summary") or item.get("content") or ():
                    self.add_reasoning(part["text"])
            return
        self.keep(draft, {key: item[key] for key in ("id", "phase") if item.get(key)})
        if draft.kind == "call":
            draft.id, draft.name = str(item.get("call_id") or draft.id), str(item["name"])
            if arguments := item.get("arguments") or item.get("input"):
                draft.fragments.clear()
                self.add_arguments(draft, arguments)
        elif not draft.fragments:
            for part in item.get("content") or ():
                self._refused |= part["type"] == "refusal"
                self.add_text(part.get("text") or part.get("refusal") or "", draft)

    def _end(self, response: dict[str, Any], status: str) -> None:
        self.counts = openai.counts_in(response.get("usage"), "input_tokens", "output_tokens")
        self.counts_final = self.closed = True
        if response.get("error"):
            raise classify(200, encode({"error": response["error"]}))
        reason = (response.get("incomplete_details") or {}).get("reason") or ""
        if status != "completed" and not (status == "incomplete" and reason in _INCOMPLETE):
            raise SendFailure(
                "broken", "the response is not complete", code=identifier(reason, status)
            )
        output = response.get("output") or ()
        if len(output) > len(self._done):
            for index, item in enumerate(output):
                self._complete(self._draft_for({"output_index": index}, item), item)
        self.finish = "refusal" if self._refused else _INCOMPLETE.get(reason, "stop")


def _relayed(path: str, body: Json, headers: Mapping[str, str], model: Model) -> Request:
    if body.get("background"):
        raise ValueError("a response in the background could not be metered")
    return relayed(
        path,
        body,
        headers,
        model,
        conversation="input",
        asked=body.get("max_output_tokens"),
        stream=body.get("stream") is True,
        capped=lambda cap: body | present({"model": model.name, "max_output_tokens": cap}),
    )


WIRE = Wire(
    headers=openai.bearer,
    reader=ResponsesReader,
    composer=ResponsesComposer,
    passthrough=Passthrough(
        request=_relayed,
        path="/responses",
        count_path="/responses/input_tokens",
        counted=lambda tokens: encode({"object": "response.input_tokens", "input_tokens": tokens}),
        error=openai.error,
        overflow=openai.overflow,
    ),
)
