"""Anthropic's Messages API."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from workers.attachments import Attachment
from workers.models import USUAL_OUTPUT, Model
from workers.wire.base import Draft, Reader, Request, count, position
from workers.wire.composer import Composer, present, thinking_budget
from workers.wire.failures import SendFailure
from workers.wire.format import Wire
from workers.wire.jsontext import Json, encode
from workers.wire.media import in_base64
from workers.wire.messages import Call, Counts, Finish, Piece, Result
from workers.wire.passthrough import Passthrough, relayed
from workers.wire.schemas import portable

_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    404: "not_found_error",
    413: "request_too_large",
}
_LEAST_THINKING = 1024


class AnthropicComposer(Composer):
    media_in_results = True
    needs_cap = True

    def path(self) -> str:
        return "/messages"

    def head(self) -> Json:
        setting, quirks = self.setting, self.quirks
        # Without this, the stream is silent for as long as the model takes to write a long file.
        eager = (
            {"eager_input_streaming": True} if quirks.eager_tool_input and setting.stream else {}
        )
        tools = [
            {"name": t.name, "description": t.description, "input_schema": portable(t.schema)}
            | eager
            for t in setting.tools
        ]
        output: Json = {}
        if setting.effort not in (None, "none") and not quirks.thinking_budget:
            output["effort"] = setting.effort
        if setting.answer and quirks.json_schema:
            schema = portable(setting.answer.schema, closed=True)
            output["format"] = {"type": "json_schema", "schema": schema}
        # One breakpoint ends the system text. The API itself moves the other to the last block,
        # so that no earlier byte of ours has to change.
        cache = {"type": "ephemeral"} if quirks.cache_breakpoints else None
        system = present({"type": "text", "text": setting.system, "cache_control": cache})
        return {
            "model": self.model.name,
            "stream": setting.stream,
            "temperature": setting.temperature,
            "output_config": output or None,
            "cache_control": cache if setting.stream else None,  # a lone request is never extended
            "tools": tools or None,
            "system": [system] if setting.system else None,
        }

    def tail(self, cap: int | None) -> Json:
        fields: Json = {"max_tokens": cap or USUAL_OUTPUT}  # the API wants one
        if (effort := self.setting.effort) == "none":
            fields["thinking"] = {
                "type": "between_tools" if self.quirks.between_tools else "disabled"
            }
        elif effort and self.quirks.thinking_budget:
            fields["thinking"] = {"type": "enabled", "budget_tokens": thinking_budget(effort)}
            fields["max_tokens"] = cap or USUAL_OUTPUT // 2 + thinking_budget(effort)
            _fit_thinking(fields, fields["max_tokens"])
        elif self.quirks.thinks_at(effort):  # which is silent unless a summary is asked for
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        return fields

    def user(self, text: str, media: Sequence[Attachment]) -> Json:
        return {"role": "user", "content": _content(text, media)}

    def assistant(self, pieces: Sequence[tuple[Piece, Call | None]]) -> list[Json]:
        blocks: list[Json] = []
        for piece, call in pieces:
            if call:
                given = json.loads(call.arguments)
                blocks.append(
                    {"type": "tool_use", "id": call.id, "name": call.name, "input": given}
                )
            elif piece.kind == "sealed":
                blocks.append(piece.fields)
            elif piece.text.strip():  # the API refuses blank text
                blocks.append({"type": "text", "text": piece.text})
        while blocks and "thinking" in blocks[-1]["type"]:  # and a turn that ends mid-thought
            blocks.pop()
        return [{"role": "assistant", "content": blocks or "[No reply.]"}]

    def results(self, results: Sequence[Result]) -> list[Json]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": result.call_id,
                "content": _content(result.output, result.media),
                "is_error": result.failed or None,
            }
            for result in results
        ]
        return [{"role": "user", "content": list(map(present, blocks))}]


def _content(text: str, media: Sequence[Attachment]) -> str | list[Json]:
    files = [
        {
            "type": "image" if file.is_image else "document",
            "source": {"type": "base64", "media_type": file.media_type, "data": in_base64(file)},
        }
        for file in media
    ]
    return [*files, {"type": "text", "text": text}] if files else text


class AnthropicReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._by_index: dict[int, Draft] = {}
        self._usage: dict[str, Any] = {}
        self._stop_reason = ""

    def read_event(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "ping":
                self.data_events -= 1  # no more a sign of progress than a comment is
            case "message_start":
                self._read_usage(event["message"])
            case "content_block_start":
                self._begin_block(position(event["index"]), event["content_block"])
            case "content_block_delta":
                self._add_to_block(self._by_index[event["index"]], event["delta"])
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._read_usage(event)
            case "message_stop":
                self._end(self._stop_reason)

    def read_document(self, document: dict[str, Any]) -> None:
        for index, block in enumerate(document["content"]):
            self._begin_block(index, block)
        self._read_usage(document)
        self._end(document["stop_reason"])

    def _begin_block(self, index: int, block: dict[str, Any]) -> None:
        if block["type"] == "tool_use":
            draft = self.add_call(block.get("id") or "", block["name"])
        elif block["type"] in ("thinking", "redacted_thinking"):
            draft = self.begin("sealed")
            self.keep(draft, block)
        else:
            draft = self.begin("text")
        self._by_index[index] = draft
        self._add_to_block(draft, block)

    def _add_to_block(self, draft: Draft, block: dict[str, Any]) -> None:
        """A whole block, its start and its deltas all use the same field names."""
        if draft.kind == "call":
            self.add_arguments(draft, block.get("partial_json") or block.get("input") or None)
        elif draft.kind == "text":
            self.add_text(block.get("text") or "", draft)
        else:
            if thought := block.get("thinking"):
                self.add_reasoning(thought)
                self.grow(draft, "thinking", thought)
            if signature := block.get("signature"):
                self.grow(draft, "signature", signature)

    def _read_usage(self, holder: dict[str, Any]) -> None:
        self._usage |= {key: value for key, value in (holder.get("usage") or {}).items() if value}
        cached = count(self._usage.get("cache_read_input_tokens"))
        written = count(self._usage.get("cache_creation_input_tokens"))
        if given := count(self._usage.get("input_tokens")) + cached + written:
            self.counts = Counts(given, count(self._usage.get("output_tokens")), cached, written)

    def _end(self, reason: str) -> None:
        if reason in ("schema_enforcement_failed", "error"):
            raise SendFailure("broken", "the model gave up on its reply", code=reason)
        if reason:
            self.finish = _FINISHES.get(reason, "stop")
            self.counts_final = True
        self.closed = True


def _relayed(path: str, body: dict[str, Any], headers: Mapping[str, str], model: Model) -> Request:
    def capped(cap: int | None) -> Json:
        sent = {**body, "model": model.name}
        if cap is not None:
            sent["max_tokens"] = cap
            _fit_thinking(sent, cap)
        return sent

    return relayed(
        path,
        body,
        headers,
        model,
        conversation="messages",
        asked=body.get("max_tokens"),
        stream=body.get("stream") is True,
        capped=capped,
    )


def _fit_thinking(body: dict[str, Any], cap: int) -> None:
    """The API wants a thinking budget that is below the output cap."""
    thinking = body.get("thinking")
    budget = thinking.get("budget_tokens") if isinstance(thinking, dict) else None
    if isinstance(budget, int) and budget >= cap:
        if cap > _LEAST_THINKING:
            body["thinking"] = {**body["thinking"], "budget_tokens": max(_LEAST_THINKING, cap // 2)}
        else:
            del body["thinking"]


def _error(status: int, message: str) -> bytes:
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return encode({"type": "error", "error": {"type": kind, "message": message}})


# The later version of the API takes no `temperature`, and Bedrock lacks it for older models.
WIRE = Wire(
    headers=lambda key: {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {}),
    reader=AnthropicReader,
    composer=AnthropicComposer,
    passthrough=Passthrough(
        request=_relayed,
        path="/messages",
        count_path="/messages/count_tokens",
        error=_error,
        overflow=lambda tokens, limit: f"prompt is too long: {tokens} tokens > {limit} maximum",
    ),
)
