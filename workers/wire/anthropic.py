"""Anthropic's Messages API, as far as relaying and metering a CLI needs it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from workers.models import Model
from workers.wire.base import DraftCall, Passthrough, Reader, Request, Wire, count
from workers.wire.jsontext import encode
from workers.wire.messages import Counts, Finish

_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "refusal",
}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    404: "not_found_error",
    413: "request_too_large",
}
_RELAYED_HEADERS = ("anthropic-version", "anthropic-beta", "user-agent", "x-app")
_LEAST_THINKING = 1024


class AnthropicReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._by_index: dict[int, DraftCall] = {}
        self._usage: dict[str, Any] = {}
        self._stop_reason = ""

    def read_event(self, event: dict[str, Any]) -> None:
        match event.get("type"):
            case "ping":
                self.data_events -= 1  # no more a sign of progress than a comment is
            case "message_start":
                self._read_usage(event["message"])
            case "content_block_start":
                self._read_block(event["index"], event["content_block"])
            case "content_block_delta":
                self._read_block(event["index"], event["delta"])
            case "message_delta":
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
                self._read_usage(event)
            case "message_stop":
                self._end(self._stop_reason)

    def read_document(self, document: dict[str, Any]) -> None:
        for index, block in enumerate(document["content"]):
            self._read_block(index, block)
        self._read_usage(document)
        self._end(document["stop_reason"])

    def _read_block(self, index: int, block: dict[str, Any]) -> None:
        """A whole block, its start and its deltas all use the same field names."""
        if block.get("type") == "tool_use":
            self._by_index[index] = self.add_call(block["id"], block["name"])
        if index in self._by_index:
            piece = block.get("partial_json") or block.get("input") or None
            self.add_arguments(self._by_index[index], piece)
        elif text := block.get("text"):
            self.add_text(text)
        elif thought := block.get("thinking"):
            self.add_text(thought, reasoning=True)

    def _read_usage(self, holder: dict[str, Any]) -> None:
        self._usage |= {key: value for key, value in (holder.get("usage") or {}).items() if value}
        cached = count(self._usage.get("cache_read_input_tokens"))
        written = count(self._usage.get("cache_creation_input_tokens"))
        if given := count(self._usage.get("input_tokens")) + cached + written:
            self.counts = Counts(given, count(self._usage.get("output_tokens")), cached, written)

    def _end(self, reason: str) -> None:
        if reason:
            self.finish = _FINISHES.get(reason, "stop")
            self.counts_final = True
        self.closed = True


def _relayed(path: str, body: dict[str, Any], headers: Mapping[str, str], model: Model) -> Request:
    asked = count(body["max_tokens"]) if "max_tokens" in body else None
    fixed = [encode(value) for key, value in body.items() if key != "messages"]

    def render(cap: int | None) -> bytes:
        sent = {**body, "model": model.name}
        if cap is not None:
            sent["max_tokens"] = cap
            _fit_thinking(sent, cap)
        return encode(sent)

    return Request(
        path=path,
        parts=(*fixed, *map(encode, body["messages"])),
        render=render,
        max_output=min(filter(None, (asked, model.max_output)), default=None),
        stream=body.get("stream") is True,
        headers={name: headers[name] for name in _RELAYED_HEADERS if name in headers},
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


WIRE = Wire(
    headers=lambda key: {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {}),
    reader=AnthropicReader,
    passthrough=Passthrough(
        request=_relayed,
        path="/messages",
        count_path="/messages/count_tokens",
        error=_error,
        overflow=lambda tokens, limit: f"prompt is too long: {tokens} tokens > {limit} maximum",
    ),
)
