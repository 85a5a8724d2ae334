"""Google's Gemini API: generateContent."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote

from workers.attachments import Attachment
from workers.models import Model
from workers.wire.base import Reader, Request, count
from workers.wire.composer import FOREIGN_SIGNATURE, Composer, present, thinking_budget
from workers.wire.failures import SendFailure, identifier
from workers.wire.format import Wire
from workers.wire.jsontext import Json, encode
from workers.wire.media import in_base64
from workers.wire.messages import Call, Counts, Finish, Piece, Result, Setting
from workers.wire.passthrough import Passthrough, relayed, require_one_reply
from workers.wire.schemas import portable

_REFUSALS = (
    "SAFETY RECITATION LANGUAGE BLOCKLIST PROHIBITED_CONTENT SPII MODEL_ARMOR IMAGE_SAFETY "
    "IMAGE_PROHIBITED_CONTENT"
)
_FINISHES: dict[str, Finish] = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_FINISHES |= dict.fromkeys(_REFUSALS.split(), "refusal")
_STATUSES = {
    401: "UNAUTHENTICATED",
    402: "FAILED_PRECONDITION",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
}
_ROUTE = re.compile(r"/models/([^?]+):(\w+)(?:\?(.*))?")
_SIGNATURE = "thoughtSignature"


class GeminiComposer(Composer):
    list_name = "contents"

    def __init__(self, model: Model, setting: Setting) -> None:
        super().__init__(model, setting)
        self._named_calls: set[str] = set()  # older models give calls no id, and take none

    def path(self) -> str:
        return _path(self.model, self.setting.stream)

    def head(self) -> Json:
        setting = self.setting
        functions = [
            {
                "name": t.name,
                "description": t.description,
                "parametersJsonSchema": portable(t.schema),
            }
            for t in setting.tools
        ]
        return {
            "tools": [{"functionDeclarations": functions}] if functions else None,
            "systemInstruction": {"parts": [{"text": setting.system}]} if setting.system else None,
        }

    def tail(self, cap: int | None) -> Json:
        setting = self.setting
        config: Json = {"temperature": setting.temperature, "maxOutputTokens": cap}
        if effort := setting.effort:
            depth: Json = {"thinkingLevel": effort.upper()}
            if self.quirks.thinking_budget:
                depth = {"thinkingBudget": thinking_budget(effort)}
            config["thinkingConfig"] = {**depth, "includeThoughts": effort != "none"}
        elif self.quirks.thinks:  # which is silent unless a summary is asked for
            config["thinkingConfig"] = {"includeThoughts": True}
        if setting.answer and self.quirks.json_schema:
            config["responseMimeType"] = "application/json"
            config["responseJsonSchema"] = portable(setting.answer.schema)
        return {"generationConfig": present(config) or None}

    def user(self, text: str, media: Sequence[Attachment]) -> Json:
        files = [{"inlineData": {"mimeType": f.media_type, "data": in_base64(f)}} for f in media]
        return {"role": "user", "parts": [{"text": text}, *files]}

    def assistant(self, pieces: Sequence[tuple[Piece, Call | None]]) -> list[Json]:
        parts: list[Json] = []
        self._named_calls.clear()
        for piece, call in pieces:
            part = dict(piece.fields)
            if call:
                part["functionCall"] = {"name": call.name, "args": json.loads(call.arguments)}
                if part.pop("id", None):
                    part["functionCall"]["id"] = call.id
                    self._named_calls.add(call.id)
                if self.quirks.signed_calls and not any("functionCall" in p for p in parts):
                    part.setdefault(_SIGNATURE, FOREIGN_SIGNATURE)
            elif piece.kind == "text":
                part["text"] = piece.text
            parts.append(part)
        return [{"role": "model", "parts": parts or [{"text": "[No reply.]"}]}]

    def results(self, results: Sequence[Result]) -> list[Json]:
        responses = [
            {
                "id": result.call_id if result.call_id in self._named_calls else None,
                "name": result.name,
                "response": {"error" if result.failed else "output": result.output},
            }
            for result in results
        ]
        return [{"role": "user", "parts": [{"functionResponse": present(r)} for r in responses]}]


class GeminiReader(Reader):
    def read_event(self, event: dict[str, Any]) -> None:
        self._read_usage(event.get("usageMetadata") or {})
        for candidate in (event.get("candidates") or ())[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._read_part(part)
            if reason := candidate.get("finishReason"):
                self._end(reason)
        if (event.get("promptFeedback") or {}).get("blockReason"):
            self.finish = "refusal"
        self.counts_final |= self.finish is not None and "usageMetadata" in event

    def read_document(self, document: dict[str, Any]) -> None:
        self.read_event(document)

    def _read_part(self, part: dict[str, Any]) -> None:
        signed = {_SIGNATURE: part[_SIGNATURE]} if part.get(_SIGNATURE) else {}
        if function := part.get("functionCall"):
            call = self.add_call(function.get("id") or "", function["name"])
            self.add_arguments(call, function.get("args"))
            self.keep(call, signed | ({"id": call.id} if call.id else {}))
            return
        if text := part.get("text"):
            if part.get("thought"):
                self.add_reasoning(text)
            elif signed:  # a signed part must not be joined to its neighbours
                self.keep(self.add_text(text, self.begin("text")), signed)
                return
            else:
                self.add_text(text)
        if signed:
            self.keep(self.begin("sealed"), part)

    def _read_usage(self, usage: dict[str, Any]) -> None:
        given = count(usage.get("promptTokenCount")) + count(usage.get("toolUsePromptTokenCount"))
        if given:
            output = count(usage.get("candidatesTokenCount")) + count(
                usage.get("thoughtsTokenCount")
            )
            cached = min(given, count(usage.get("cachedContentTokenCount")))
            self.counts = Counts(given, output, cached)

    def _end(self, reason: str) -> None:
        if reason in _FINISHES:
            self.finish = _FINISHES[reason] if self.finish in (None, "stop") else self.finish
        elif reason != "FINISH_REASON_UNSPECIFIED":
            raise SendFailure("broken", "the model gave up on its reply", code=identifier(reason))


def _path(model: Model, stream: bool) -> str:
    method = "streamGenerateContent?alt=sse" if stream else "generateContent"
    return f"/models/{quote(model.name.removeprefix('models/'), safe='')}:{method}"


def _plain_path(path: str) -> str:
    """A stream is relayed only as server-sent events, which every SDK asks for."""
    if not (route := _ROUTE.fullmatch(path)):
        return ""
    if route[2] == "streamGenerateContent" and "alt=sse" in (route[3] or "").split("&"):
        return ":generateContent"
    return f":{route[2]}"


def _picked(path: str, body: Json) -> str:
    if not (route := _ROUTE.fullmatch(path)):
        raise ValueError("not a route of this API")
    return unquote(route[1])


def _relayed(path: str, body: Json, headers: Mapping[str, str], model: Model) -> Request:
    body = {("generationConfig" if k == "generation_config" else k): v for k, v in body.items()}
    config = dict(body.get("generationConfig") or {})
    require_one_reply(config.get("candidateCount") or config.get("candidate_count"))
    asked = config.pop("max_output_tokens", None) or config.get("maxOutputTokens")
    stream = ":streamGenerateContent" in path
    return relayed(
        _path(model, stream),  # never the client's query, which may hold its token
        body,
        headers,
        model,
        conversation="contents",
        asked=asked,
        stream=stream,
        capped=lambda cap: (
            body if cap is None else body | {"generationConfig": config | {"maxOutputTokens": cap}}
        ),
    )


def _error(status: int, message: str) -> bytes:
    name = _STATUSES.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
    return encode({"error": {"code": status, "message": message, "status": name}})


WIRE = Wire(
    headers=lambda key: {"x-goog-api-key": key} if key else {},
    reader=GeminiReader,
    composer=GeminiComposer,
    passthrough=Passthrough(
        request=_relayed,
        path=":generateContent",
        count_path=":countTokens",
        plain_path=_plain_path,
        picked=_picked,
        counted=lambda tokens: encode({"totalTokens": tokens}),
        error=_error,
        overflow=lambda tokens, limit: (
            f"The input token count ({tokens}) exceeds the maximum number of tokens allowed "
            f"({limit})."
        ),
    ),
)
